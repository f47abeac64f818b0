/* Lays out the parts of a workspace. */
#ifndef MG_KERNELS_ARENA_H
#define MG_KERNELS_ARENA_H

#include <stdint.h>

enum { MG_PART_ALIGNMENT_BYTES = 256 };

/* Adds a part after the `*bytes` that are laid out, and returns its offset. */
static inline int64_t mg_append_part(int64_t *bytes, int64_t count, int64_t element_bytes) {
  const int64_t offset = *bytes;
  const int64_t lines =
      (count * element_bytes + MG_PART_ALIGNMENT_BYTES - 1) / MG_PART_ALIGNMENT_BYTES;
  *bytes += lines * MG_PART_ALIGNMENT_BYTES;
  return offset;
}

#endif

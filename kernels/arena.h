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

/* A line that L2 discards falls back to some older value, and hosts hand a workspace's memory out
 * again. So lines at multiples of this address are never discarded: they keep their last write. */
enum { MG_KEPT_LINE_STRIDE = 4096 };

/* The first such line from `part` on, which is less than MG_KEPT_LINE_STRIDE away. */
static inline char *mg_kept_line(char *part) {
  return part + -(uintptr_t)part % MG_KEPT_LINE_STRIDE;
}

#endif

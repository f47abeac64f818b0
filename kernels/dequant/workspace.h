/* What the dequantizing kernels keep in the host's workspace. */
#ifndef MG_KERNELS_DEQUANT_WORKSPACE_H
#define MG_KERNELS_DEQUANT_WORKSPACE_H

#include "kernels/dequant/family.h"
#include "kernels/schedule/segment_table.h"

/* Offsets are in bytes. */
typedef struct {
  mg_table_parts table;
  int64_t lines_offset; /* Kept lines follow: the table's latch, and the counters of split tiles. */
  int64_t partials_offset;
  int32_t partial_floats; /* Of each partial sum. */
  int64_t bytes;
} mg_dequant_workspace;

static inline mg_dequant_workspace mg_lay_out_dequant(const mg_launch *launch) {
  const int32_t splitting = launch->config.split == 1 ? 0 : launch->workers;
  mg_dequant_workspace parts = {.partial_floats = mg_kernels[launch->config.kernel].tile_n *
                                                  mg_dequant_height(launch->capacity.rows)};
  parts.table = mg_append_table(&parts.bytes, &launch->capacity, MG_DEQUANT_SEGMENTS);
  if (splitting || parts.table.segments)
    parts.lines_offset = mg_append_part(
        &parts.bytes, 2 + mg_ceil_div(splitting, MG_DEQUANT_LINE_COUNTERS), MG_KEPT_LINE_STRIDE);
  parts.partials_offset =
      mg_append_part(&parts.bytes, (int64_t)2 * splitting * parts.partial_floats, sizeof(float));
  return parts;
}

#endif

/* Segments that one CTA lists in the workspace for all, where they are too many or too irregular
 * for each to find them itself. */
#ifndef MG_KERNELS_SCHEDULE_SEGMENT_TABLE_H
#define MG_KERNELS_SCHEDULE_SEGMENT_TABLE_H

#include "kernels/arena.h"
#include "kernels/schedule/tiles.h"

/* Row ids may start a segment on every row. To bound their table, a launch takes this many. */
enum { MG_WINDOW_ROWS = 1 << 17 };

/* All NULL if there is none. */
typedef struct {
  uint64_t *latch;
  int32_t *count;
  mg_segment *segments;
  int32_t *tiles_before; /* One more than the segments: the last is the total. */
} mg_segment_table;

/* Offsets in bytes. */
typedef struct {
  int32_t segments; /* 0 if there is no table. */
  int64_t count_offset;
  int64_t segments_offset;
  int64_t tiles_before_offset;
} mg_table_parts;

/* Adds to a workspace the table of a kernel whose CTAs can number `resident` segments themselves.
 */
static inline mg_table_parts mg_append_table(int64_t *bytes, const mg_routing *capacity,
                                             int32_t resident) {
  mg_table_parts parts = {0, 0, 0, 0};
  if (capacity->layout == MG_ROW_IDS)
    parts.segments = mg_min(capacity->rows, MG_WINDOW_ROWS);
  else if (capacity->experts > resident)
    parts.segments = capacity->experts;
  if (parts.segments) {
    parts.count_offset = mg_append_part(bytes, 1, sizeof(int32_t));
    parts.segments_offset = mg_append_part(bytes, parts.segments, sizeof(mg_segment));
    parts.tiles_before_offset = mg_append_part(bytes, parts.segments + 1, sizeof(int32_t));
  }
  return parts;
}

static inline mg_segment_table mg_bind_table(const mg_table_parts *parts, char *workspace,
                                             uint64_t *latch) {
  mg_segment_table table = {0, 0, 0, 0};
  if (parts->segments) {
    table.latch = latch;
    table.count = (int32_t *)(workspace + parts->count_offset);
    table.segments = (mg_segment *)(workspace + parts->segments_offset);
    table.tiles_before = (int32_t *)(workspace + parts->tiles_before_offset);
  }
  return table;
}

/* As mg_max_blocks, for one launch. */
static inline int32_t mg_launch_blocks(const mg_tiling *tiling, const mg_routing *routing) {
  return mg_max_blocks(tiling, mg_total_rows(routing),
                       routing->layout == MG_ROW_IDS ? MG_WINDOW_ROWS : routing->experts);
}

/* Where the launch that starts at row `begin` ends. Only row ids may need more than one. */
static inline int32_t mg_window_end(const mg_routing *routing, int32_t begin) {
  return routing->layout == MG_ROW_IDS ? mg_min(begin + MG_WINDOW_ROWS, routing->rows)
                                       : routing->rows;
}

#endif

/* Reduces every expert layout to segments. Nothing past this file knows which layout it was given.
 *
 * The index lives on the device, where the host cannot check it. Whatever it holds, a segment lies
 * within the rows of the problem. */
#ifndef MG_KERNELS_SCHEDULE_SEGMENTS_H
#define MG_KERNELS_SCHEDULE_SEGMENTS_H

#include "scales/portable.h"

typedef enum { MG_OFFSETS, MG_ROW_IDS, MG_PREFIX_SUMS, MG_MASKED } mg_layout;

typedef struct {
  const int32_t *index;
  mg_layout layout;
  int32_t experts;
  int32_t rows; /* All rows, or each expert's capacity if masked. */
  int32_t alignment;
} mg_routing;

/* The rows [begin, end) belong to `expert`. Masked slabs count as one long matrix. */
typedef struct {
  int32_t expert;
  int32_t begin;
  int32_t end;
  bool clamped;
} mg_segment;

MG_PORTABLE int32_t mg_total_rows(const mg_routing *routing) {
  return routing->layout == MG_MASKED ? routing->experts * routing->rows : routing->rows;
}

/* The one segment of `expert`, in any layout but MG_ROW_IDS. */
MG_PORTABLE mg_segment mg_expert_segment(const mg_routing *routing, int32_t expert) {
  const int32_t *entry = routing->index + expert;
  int32_t slab = 0;
  int32_t begin = 0;
  int32_t end = entry[routing->layout == MG_OFFSETS];
  if (routing->layout == MG_OFFSETS) {
    begin = entry[0];
  } else if (routing->layout == MG_MASKED) {
    slab = expert * routing->rows;
  } else if (expert > 0) {
    const int32_t last_end = mg_clamp(entry[-1], 0, routing->rows);
    begin = mg_round_up(last_end, routing->alignment);
    if (end == last_end || end == begin) /* It is empty, and may start past the last row. */
      begin = end = last_end;
  }
  const int32_t safe_begin = mg_clamp(begin, 0, routing->rows);
  const int32_t safe_end = mg_clamp(end, safe_begin, routing->rows);
  const mg_segment segment = {expert, slab + safe_begin, slab + safe_end,
                              safe_begin != begin || safe_end != end};
  return segment;
}

MG_PORTABLE bool mg_row_is_owned(const mg_routing *routing, int32_t row) {
  return (uint32_t)routing->index[row] < (uint32_t)routing->experts;
}

/* These two walk the segments of any layout in order, from a cursor of 0. Some may be empty. */
MG_PORTABLE int32_t mg_cursor_end(const mg_routing *routing) {
  return routing->layout == MG_ROW_IDS ? routing->rows : routing->experts;
}

MG_PORTABLE_WARP mg_segment mg_next_segment(const mg_routing *routing, int32_t *cursor) {
  const int32_t first = (*cursor)++;
  if (routing->layout != MG_ROW_IDS)
    return mg_expert_segment(routing, first);
  const int32_t id = routing->index[first];
  for (int32_t alike = 32; alike == 32; *cursor += alike) {
    uint32_t others = 0;
    MG_FOR_EACH_LANE (lane) {
      const int32_t row = *cursor + lane;
      others |= MG_MARK_LANES(lane, row >= routing->rows || routing->index[row] != id);
    }
    alike = others ? MG_LOWEST_BIT(others) : 32;
  }
  const mg_segment run = {id, first, mg_row_is_owned(routing, first) ? *cursor : first, false};
  return run;
}

#endif

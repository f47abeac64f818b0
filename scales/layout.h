/* Which elements of a quantized tensor share a scale, and where the scales lie. */
#ifndef MG_SCALES_LAYOUT_H
#define MG_SCALES_LAYOUT_H

#include "scales/numbers.h"

enum {
  MG_GROUP_K = 128,   /* Elements along k that usually share a scale. */
  MG_BLOCK_N = 128,   /* Weight rows that usually do. */
  MG_GROUP_STEP = 16, /* Every group along k is a multiple of this. */
  MG_WHOLE = 1 << 30  /* A size that covers any axis. */
};

/* A scale of `type` for each block of `rows` by `cols` elements. */
typedef struct {
  mg_type type;
  int32_t rows;
  int32_t cols;
} mg_grouping;

typedef struct {
  mg_type input;
  mg_type weights;
  mg_grouping input_scales;
  mg_grouping weight_scales; /* Of packed weights, those of the rows. */
} mg_formats;

/* Along an axis that has one scale, the stride is 0. */
typedef struct {
  const void *data;
  int64_t expert_stride;
  int64_t row_stride;
  int64_t group_stride;
  mg_grouping grouping;
} mg_scales;

/* One weight of experts that are each n by k. */
typedef struct {
  const uint8_t *weights;
  int32_t n;
  int32_t k;
  int32_t expert;
  int32_t row;
  int32_t col;
} mg_element;

/* Between a checkpoint's values and scales, and packed weights. */
typedef struct {
  mg_type type;
  int32_t experts;
  int32_t n;
  int32_t k;
  uint8_t *values;
  uint8_t *scales;
  uint8_t *packed;
  uint32_t *status; /* May be NULL. */
} mg_packing;

MG_PORTABLE bool mg_is_per_channel(mg_grouping grouping) {
  return grouping.rows == 1 && grouping.cols == MG_WHOLE;
}

MG_PORTABLE int64_t mg_scale_index(const mg_scales *scales, int32_t expert, int32_t block,
                                   int32_t group) {
  return expert * scales->expert_stride + block * scales->row_stride + group * scales->group_stride;
}

/* The scale of one element. */
MG_PORTABLE_INLINE float mg_scale_of(const mg_scales *scales, int32_t expert, int32_t row,
                                     int32_t col) {
  const mg_grouping *by = &scales->grouping;
  return mg_scale_value(
      scales->data, by->type,
      mg_scale_index(scales, expert, mg_div(row, by->rows), mg_div(col, by->cols)));
}

#endif

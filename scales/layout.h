/* Which elements of a quantized tensor share a scale, and where the scales lie. */
#ifndef MG_SCALES_LAYOUT_H
#define MG_SCALES_LAYOUT_H

#include "scales/numbers.h"

enum {
  MG_GROUP_K = 128,      /* Elements along k that usually share a scale. */
  MG_BLOCK_N = 128,      /* Weight rows that usually do. */
  MG_GROUP_STEP = 16,    /* Every group along k is a multiple of this. */
  MG_SHELF_ROWS = 64,    /* Rows of packed weights that lie together, */
  MG_PACKED_K_STEP = 32, /* and what their k is a multiple of. */
  MG_WHOLE = 1 << 30     /* A size that covers any axis. */
};

/* A scale of `type` for each block of `rows` by `cols` elements. */
typedef struct {
  mg_type type;
  int32_t rows;
  int32_t cols;
} mg_grouping;

#define MG_NO_SCALES ((mg_grouping){MG_FP32, MG_WHOLE, MG_WHOLE}) /* Of 16-bit inputs. */

typedef struct {
  mg_type input;
  mg_type weights;
  mg_grouping input_scales;
  mg_grouping weight_scales; /* Of MXFP4, those of the rows. */
} mg_formats;

/* Along an axis that has one scale, the stride is 0. */
typedef struct {
  const void *data;
  int64_t expert_stride;
  int64_t row_stride;
  int64_t group_stride;
  mg_grouping grouping;
} mg_scales;

/* The weights of an expert are n by k. */
typedef struct {
  mg_type type;
  int32_t n;
  int32_t k;
  mg_grouping scales;
} mg_weight_shape;

/* One weight. */
typedef struct {
  const uint8_t *weights;
  mg_weight_shape shape;
  int32_t expert;
  int32_t row;
  int32_t col;
} mg_element;

/* Between a checkpoint's tensors, which are as in moegemm_pack_args, and packed weights. */
typedef struct {
  mg_weight_shape shape;
  int32_t experts;
  uint8_t *values;
  uint8_t *scales;
  float *global_scales;
  uint8_t *zero_points;
  uint8_t *packed;
  uint32_t *status; /* May be NULL. */
} mg_packing;

MG_PORTABLE mg_weight_shape mg_shape_of(const mg_formats *formats, int32_t n, int32_t k) {
  const mg_weight_shape shape = {formats->weights, n, k, formats->weight_scales};
  return shape;
}

/* Of a row within its shelf. In an operand of the tensor cores, a quad of threads has two rows. */
MG_PORTABLE uint32_t mg_quad_of_row(uint32_t row) {
  return row / 16 * 8 + row % 8;
}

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

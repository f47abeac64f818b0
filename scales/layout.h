/* Where the scales of a quantized tensor lie. */
#ifndef MG_SCALES_LAYOUT_H
#define MG_SCALES_LAYOUT_H

#include "scales/portable.h"

enum {
  MG_GROUP_K = 128, /* Elements along k that share a scale. */
  MG_BLOCK_N = 128  /* Weight rows that share a scale. */
};

typedef struct {
  const float *data;
  int64_t expert_stride;
  int64_t row_stride;
  int64_t group_stride;
} mg_scales;

MG_PORTABLE const float *mg_scale_at(const mg_scales *scales, int32_t expert, int32_t row,
                                     int32_t group) {
  return scales->data +
         (expert * scales->expert_stride + row * scales->row_stride + group * scales->group_stride);
}

#endif

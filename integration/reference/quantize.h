/* How a block's largest magnitude becomes its scale. */
#ifndef REFERENCE_QUANTIZE_H
#define REFERENCE_QUANTIZE_H

#include "reference/numbers.h"

#define SMALLEST_BLOCK_MAXIMUM 1e-4f

/* 4-bit checkpoints have no smallest scale but that of the scales' type. */
PORTABLE float scale_for(moegemm_type type, float maximum) {
  if (has_4_bits(type))
    return maximum / (has_e2m1_codes(type) ? E2M1_MAX : (float)(LARGEST_NIBBLE - INT4_ZERO_POINT));
  return fmaxf(maximum, SMALLEST_BLOCK_MAXIMUM) /
         (type == MOEGEMM_TYPE_INT8 ? (float)INT8_MAX : E4M3_MAX);
}

/* As the library's quantizer makes it. */
PORTABLE float quantizer_scale(double maximum, moegemm_type type, moegemm_scale_rounding rounding) {
  const float scale = scale_for(type, (float)maximum);
  return rounding == MOEGEMM_SCALES_POWER_OF_TWO ? power_of_two_above(scale) : scale;
}

#endif

/* How a block's largest magnitude becomes its scale, and a scaled value its code. */
#ifndef CLI_JOBS_QUANTIZE_H
#define CLI_JOBS_QUANTIZE_H

#include "jobs/tensor.h"

#define SMALLEST_BLOCK_MAXIMUM 1e-4f

/* MXFP4 checkpoints have no smallest scale but that of E8M0. */
PORTABLE float scale_for(moegemm_type type, float maximum) {
  if (type == MOEGEMM_TYPE_MXFP4)
    return maximum / E2M1_MAX;
  return fmaxf(maximum, SMALLEST_BLOCK_MAXIMUM) /
         (type == MOEGEMM_TYPE_INT8 ? (float)INT8_MAX : E4M3_MAX);
}

/* A word that holds this value at `position`, and zeros elsewhere. */
PORTABLE uint64_t word_with(moegemm_type type, float value, int position) {
  uint64_t code;
  if (type == MOEGEMM_TYPE_MXFP4)
    code = e2m1_from_float(value);
  else
    code = type == MOEGEMM_TYPE_INT8 ? int8_from_float(value) : e4m3_from_float(value);
  return code << code_bits(type) * position;
}

#endif

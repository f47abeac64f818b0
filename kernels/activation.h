/* What turns w13's gate and up columns into w2's quantized input. */
#ifndef MG_KERNELS_ACTIVATION_H
#define MG_KERNELS_ACTIVATION_H

#include "scales/quantize.h"

/* Every activation is g * sigmoid(alpha * g) * (u + up_offset), with g = min(gate, limit) and
 * u = clamp(up, -limit, limit). */
typedef struct {
  int32_t width; /* Of the output: half of w13's columns. */
  bool alternating;
  float limit; /* May be infinite. */
  float alpha;
  float up_offset;
  mg_matrix bias;           /* A row for each expert. Its data may be NULL. */
  const float *row_weights; /* Multiply the result. May be NULL. */
  mg_quantized output;
} mg_activation;

#endif

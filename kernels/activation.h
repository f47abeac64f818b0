/* What turns w13's gate and up columns into w2's quantized input. */
#ifndef MG_KERNELS_ACTIVATION_H
#define MG_KERNELS_ACTIVATION_H

#include "scales/quantize.h"

/* With g and u for gate and up, s for the sigmoid, and clamp to within `limit` either way: */
typedef enum {
  MG_SILU,         /* m * s(alpha * m) * (clamp(u) + up_offset), with m = min(g, limit) */
  MG_CAPPED_SILU,  /* min(g * s(g), limit) * clamp(u) */
  MG_GELU,         /* g * (1 + erf(g / sqrt(2))) / 2 * u */
  MG_GELU_TANH,    /* g * s(g * (MG_GELU_LINEAR + MG_GELU_CUBIC * g * g)) * u */
  MG_SQUARED_RELU, /* max(g, 0)^2 * u */
  MG_SITU          /* limit * tanh(g / limit) * s(g) * up_limit * tanh(u / up_limit) */
} mg_curve;

#define MG_GELU_LINEAR 1.5957691216057308 /* 2 * sqrt(2 / pi) */
#define MG_GELU_CUBIC (0.044715 * MG_GELU_LINEAR)

/* Where w13 has the up columns. Without them, the factor that u makes is left out. */
typedef enum { MG_STACKED, MG_ALTERNATING, MG_UNGATED } mg_gating;

typedef struct {
  int32_t width; /* Of the output. */
  mg_gating gating;
  mg_curve curve;
  float limit; /* Either limit may be infinite. */
  float up_limit;
  float alpha;
  float up_offset;
  mg_matrix bias;           /* A row for each expert. Its data may be NULL. */
  const float *row_weights; /* Multiply the result. May be NULL. */
  mg_quantized output;
} mg_activation;

/* w13's columns, for `width` activations. */
MG_PORTABLE int32_t mg_w13_cols(mg_gating gating, int32_t width) {
  return gating == MG_UNGATED ? width : 2 * width;
}

/* Most models have it, so kernels have code for it alone, beside code that takes any activation. */
MG_PORTABLE bool mg_is_swiglu(const mg_activation *how) {
  return how->curve == MG_SILU && how->gating != MG_UNGATED;
}

#endif

/* A layer's activation in FP64, by the formulas of the public header. */
#ifndef REFERENCE_ACTIVATION_H
#define REFERENCE_ACTIVATION_H

#include <moegemm.h>

#include "reference/portable.h"

PORTABLE int64_t layer_w13_rows(const moegemm_layer_desc *desc) {
  return desc->gate_order == MOEGEMM_GATE_NONE ? desc->intermediate : 2 * desc->intermediate;
}

/* The rows of w13 that make activation `col`. With no gate they are the same. */
PORTABLE int64_t gate_row(const moegemm_layer_desc *desc, int64_t col) {
  return desc->gate_order == MOEGEMM_GATE_ALTERNATING ? 2 * col : col;
}
PORTABLE int64_t up_row(const moegemm_layer_desc *desc, int64_t col) {
  const int64_t first_up = layer_w13_rows(desc) - desc->intermediate;
  return desc->gate_order == MOEGEMM_GATE_ALTERNATING ? 2 * col + 1 : first_up + col;
}

PORTABLE double or_default(float given, double usual) {
  return given != 0 ? given : usual;
}

/* Infinite if the activation has none. */
PORTABLE double limit_of(const moegemm_layer_desc *desc) {
  const moegemm_activation kind = desc->activation;
  if (kind == MOEGEMM_ACTIVATION_GPT_OSS || kind == MOEGEMM_ACTIVATION_CAPPED_SILU)
    return or_default(desc->activation_limit, 7);
  if (kind == MOEGEMM_ACTIVATION_CLAMPED_SILU)
    return or_default(desc->activation_limit, 10);
  return kind == MOEGEMM_ACTIVATION_SITU ? or_default(desc->activation_limit, 1) : INFINITY;
}

PORTABLE double sigmoid(double x) {
  return 1 / (1 + exp(-x));
}

PORTABLE double soft_cap(double x, double limit) {
  return isinf(limit) ? x : limit * tanh(x / limit);
}

PORTABLE double gate_factor(const moegemm_layer_desc *desc, double gate) {
  const double limit = limit_of(desc), clamped = fmin(gate, limit);
  switch (desc->activation) {
  case MOEGEMM_ACTIVATION_GPT_OSS:
    return clamped * sigmoid(or_default(desc->activation_alpha, 1.702) * clamped);
  case MOEGEMM_ACTIVATION_CLAMPED_SILU:
    return clamped * sigmoid(or_default(desc->activation_alpha, 1) * clamped);
  case MOEGEMM_ACTIVATION_GELU:
    return gate * (1 + erf(gate / sqrt(2.0))) / 2;
  case MOEGEMM_ACTIVATION_GELU_TANH:
    return gate * (1 + tanh(sqrt(2 / M_PI) * (gate + 0.044715 * gate * gate * gate))) / 2;
  case MOEGEMM_ACTIVATION_SQUARED_RELU:
    return gate * fmax(gate, 0.0);
  case MOEGEMM_ACTIVATION_SITU:
    return soft_cap(gate, limit) * sigmoid(gate);
  default: /* SiLU, capped or not. */
    return fmin(gate * sigmoid(gate), limit);
  }
}

PORTABLE double up_factor(const moegemm_layer_desc *desc, double up) {
  if (desc->activation == MOEGEMM_ACTIVATION_SITU)
    return soft_cap(up, or_default(desc->activation_up_limit, INFINITY));
  const double offset =
      desc->activation == MOEGEMM_ACTIVATION_GPT_OSS ? 1 : desc->activation_offset;
  return fmax(fmin(up, limit_of(desc)), -limit_of(desc)) + offset;
}

PORTABLE double activation_of(const moegemm_layer_desc *desc, double gate, double up) {
  return gate_factor(desc, gate) *
         (desc->gate_order == MOEGEMM_GATE_NONE ? 1 : up_factor(desc, up));
}

#endif

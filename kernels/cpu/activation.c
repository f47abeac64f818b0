#include "kernels/cpu/activation.h"

#include <math.h>

/* Unlike fmin, it keeps a NaN. */
static double at_most(double value, double limit) {
  return value > limit ? limit : value;
}

static double sigmoid(double x) {
  return 1 / (1 + exp(-x));
}

static double softly_capped(double value, double limit) {
  return isinf(limit) ? value : limit * tanh(value / limit);
}

static double gate_factor(const mg_activation *how, double g) {
  switch (how->curve) {
  case MG_SILU:
    return at_most(g, how->limit) * sigmoid(how->alpha * at_most(g, how->limit));
  case MG_CAPPED_SILU:
    return at_most(g * sigmoid(g), how->limit);
  case MG_GELU:
    return g * erfc(-g * M_SQRT1_2) / 2;
  case MG_GELU_TANH:
    return g * sigmoid(g * (MG_GELU_LINEAR + MG_GELU_CUBIC * g * g));
  case MG_SQUARED_RELU:
    return g < 0 ? 0 : g * g;
  case MG_SITU:
    return softly_capped(g, how->limit) * sigmoid(g);
  }
  return NAN;
}

static double up_factor(const mg_activation *how, double u) {
  if (how->curve == MG_SITU)
    return softly_capped(u, how->up_limit);
  return how->up_offset - at_most(-at_most(u, how->limit), how->limit);
}

double mg_cpu_activate(const mg_activation *how, mg_w13_reader *read, const void *source,
                       int32_t col) {
  const bool alternating = how->gating == MG_ALTERNATING;
  const double factor = gate_factor(how, read(source, alternating ? 2 * col : col));
  if (how->gating == MG_UNGATED)
    return factor;
  return factor * up_factor(how, read(source, alternating ? 2 * col + 1 : how->width + col));
}

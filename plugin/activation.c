#include "plugin/activation.h"

#include "plugin/check_fields.h"
#include "plugin/error.h"

#include <math.h>

enum { LIMIT = 1, ALPHA = 2, OFFSET = 4, UP_LIMIT = 8 };

static const struct {
  mg_curve curve;
  int settable;
  float limit;
  float alpha;
  float offset;
} activations[] = {[MOEGEMM_ACTIVATION_SILU] = {MG_SILU, 0, INFINITY, 1, 0},
                   [MOEGEMM_ACTIVATION_CLAMPED_SILU] = {MG_SILU, LIMIT | ALPHA | OFFSET, 10, 1, 0},
                   [MOEGEMM_ACTIVATION_GPT_OSS] = {MG_SILU, LIMIT | ALPHA, 7, 1.702F, 1},
                   [MOEGEMM_ACTIVATION_CAPPED_SILU] = {MG_CAPPED_SILU, LIMIT, 7, 1, 0},
                   [MOEGEMM_ACTIVATION_GELU] = {MG_GELU, 0, INFINITY, 1, 0},
                   [MOEGEMM_ACTIVATION_GELU_TANH] = {MG_GELU_TANH, 0, INFINITY, 1, 0},
                   [MOEGEMM_ACTIVATION_SQUARED_RELU] = {MG_SQUARED_RELU, 0, INFINITY, 1, 0},
                   [MOEGEMM_ACTIVATION_SITU] = {MG_SITU, LIMIT | UP_LIMIT, 1, 1, 0}};

/* `value` comes with the default. */
static moegemm_status read_parameter(const char *field, int which, float given, int settable,
                                     float *value, moegemm_error *error) {
  if (given == 0 || !(which & settable))
    return mg_check_unused(field, given, "this activation", error);
  *value = given;
  const bool positive = which != OFFSET;
  const bool finite = which == OFFSET || which == ALPHA;
  if ((positive && !(given > 0)) || (finite && !isfinite(given)))
    return mg_fail(error, MOEGEMM_INVALID, "%s is %g; allowed: %s numbers", field, given,
                   !finite    ? "positive"
                   : positive ? "positive, finite"
                              : "finite");
  return MOEGEMM_OK;
}

moegemm_status mg_check_activation(const moegemm_layer_desc *desc, mg_activation *activation,
                                   moegemm_error *error) {
  MG_TRY(mg_check_range("activation", desc->activation, 0, MOEGEMM_ACTIVATION_SITU, error));
  MG_TRY(mg_check_range("gate_order", desc->gate_order, 0, MOEGEMM_GATE_NONE, error));
  *activation = (mg_activation){.gating = (mg_gating)desc->gate_order,
                                .curve = activations[desc->activation].curve,
                                .limit = activations[desc->activation].limit,
                                .up_limit = INFINITY,
                                .alpha = activations[desc->activation].alpha,
                                .up_offset = activations[desc->activation].offset};
  const int settable = activations[desc->activation].settable &
                       (activation->gating == MG_UNGATED ? LIMIT | ALPHA : ~0);
#define READ(field, which, value) read_parameter(#field, which, desc->field, settable, value, error)
  MG_TRY(READ(activation_limit, LIMIT, &activation->limit));
  MG_TRY(READ(activation_alpha, ALPHA, &activation->alpha));
  MG_TRY(READ(activation_offset, OFFSET, &activation->up_offset));
  return READ(activation_up_limit, UP_LIMIT, &activation->up_limit);
#undef READ
}

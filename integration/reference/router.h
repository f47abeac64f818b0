/* A layer's router in FP64, by the rules of the public header. */
#ifndef REFERENCE_ROUTER_H
#define REFERENCE_ROUTER_H

#include <float.h>

#include "reference/activation.h"

static inline double finite_logit(double logit) {
  return isnan(logit) ? -FLT_MAX : fmin(fmax(logit, -FLT_MAX), FLT_MAX);
}

static inline void score_logits(const moegemm_layer_desc *desc, const double *logits,
                                double *scores) {
  double largest = -INFINITY, sum = 0;
  for (int id = 0; id < desc->router_experts; id++)
    largest = fmax(largest, finite_logit(logits[id]));
  for (int id = 0; id < desc->router_experts; id++)
    sum += exp(finite_logit(logits[id]) - largest);
  for (int id = 0; id < desc->router_experts; id++) {
    const double x = finite_logit(logits[id]);
    scores[id] = desc->scoring == MOEGEMM_SCORING_SOFTMAX   ? exp(x - largest) / sum
                 : desc->scoring == MOEGEMM_SCORING_SIGMOID ? sigmoid(x)
                                                            : sqrt(x > 50 ? x : log1p(exp(x)));
  }
}

/* How many of the keys come ahead of this one. */
static inline int place_among(const double *keys, int count, int which) {
  int ahead = 0;
  for (int i = 0; i < count; i++)
    ahead += keys[i] > keys[which] || (keys[i] == keys[which] && i < which);
  return ahead;
}

static inline void leave_out_groups(const moegemm_layer_desc *desc, bool biased, double *keys) {
  const int size = desc->router_experts / desc->router_groups;
  double merits[MOEGEMM_MAX_ROUTER_GROUPS] = {0};
  for (int id = 0; id < desc->router_experts; id++)
    if (place_among(&keys[id - id % size], size, id % size) < 1 + biased)
      merits[id / size] += keys[id];
  for (int id = 0; id < desc->router_experts; id++)
    if (place_among(merits, desc->router_groups, id / size) >= desc->router_top_groups)
      keys[id] = -INFINITY;
}

/* Fills in one token's top_k ids and weights. `bias` may be NULL. */
static inline void route_logits(const moegemm_layer_desc *desc, const double *logits,
                                const float *bias, int32_t *ids, double *weights) {
  const int chosen = (int)desc->top_k - desc->shared_slots;
  double scores[MOEGEMM_MAX_ROUTER_EXPERTS] = {0}, keys[MOEGEMM_MAX_ROUTER_EXPERTS] = {0},
         sum = 1e-20;
  score_logits(desc, logits, scores);
  for (int id = 0; id < desc->router_experts; id++)
    keys[id] = bias ? scores[id] + bias[id] : finite_logit(logits[id]);
  if (desc->router_groups)
    leave_out_groups(desc, bias != NULL, keys);
  for (int slot = 0; slot < desc->top_k; slot++) {
    ids[slot] = desc->router_experts + slot - chosen;
    weights[slot] = or_default(desc->shared_weight, 1);
  }
  for (int slot = 0; slot < chosen; slot++) {
    ids[slot] = 0;
    for (int id = 1; id < desc->router_experts; id++)
      ids[slot] = keys[id] > keys[ids[slot]] ? id : ids[slot];
    keys[ids[slot]] = -INFINITY;
    sum += weights[slot] = scores[ids[slot]];
  }
  for (int slot = 0; slot < chosen; slot++)
    weights[slot] *= or_default(desc->routed_scale, 1) / (desc->renormalize ? sum : 1);
}

#endif

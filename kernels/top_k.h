/* How a layer chooses each token's experts from its logits. moegemm.h gives the rules. */
#ifndef MG_KERNELS_TOP_K_H
#define MG_KERNELS_TOP_K_H

#include "kernels/schedule/divisor.h"
#include "scales/quantize.h"

#include <float.h>
#include <math.h>

enum { MG_MAX_ROUTER_EXPERTS = 1024, MG_MAX_ROUTER_GROUPS = 32, MG_ROUTER_KEY_STEP = 256 };

/* The shared memory in which a warp routes a token: a key and a bias for each expert. */
MG_PORTABLE int32_t mg_router_floats(int32_t experts) {
  return 2 * mg_round_up(experts, MG_ROUTER_KEY_STEP);
}

typedef enum { MG_NO_SCORING, MG_SOFTMAX, MG_SIGMOID, MG_SQRT_SOFTPLUS } mg_scoring;

typedef struct {
  mg_scoring scoring;
  int32_t experts;
  int32_t groups; /* At least 1, as is the next. */
  int32_t top_groups;
  mg_divisor group_size;
  int32_t chosen; /* Slots. Those after them are shared. */
  int32_t slots;
  bool renormalize;
  float scale;
  float shared_weight;
  mg_type id_type;
  mg_matrix logits;
  const float *bias; /* May be NULL, and so may the rest. */
  const uint8_t *is_padding;
  void *ids;
  float *weights;
} mg_top_k;

/* Keeps NaN and the infinities out of comparisons, so that -INFINITY can stand for "out". */
MG_PORTABLE_INLINE float mg_finite(float value) {
  return fminf(fmaxf(value, -FLT_MAX), FLT_MAX);
}

/* What a softmax needs to know of all of a token's logits. */
typedef struct {
  float largest;
  float sum; /* Of the exponentials, after `largest` is taken off. */
} mg_softmax;

MG_PORTABLE_INLINE float mg_score(mg_scoring scoring, mg_softmax all, float logit) {
  if (scoring == MG_SOFTMAX)
    return expf(logit - all.largest) / all.sum;
  if (scoring == MG_SIGMOID)
    return 1 / (1 + expf(-logit));
  return sqrtf(fmaxf(logit, 0) + log1pf(expf(-fabsf(logit))));
}

/* Of a group's `size` keys. It reads them from `start` on, and round. */
MG_PORTABLE_INLINE float mg_group_merit(const mg_top_k *rule, const float *keys, int32_t size,
                                        int32_t start) {
  float best = -INFINITY;
  float second = -INFINITY;
#ifdef __CUDA_ARCH__
#pragma unroll 4
#endif
  for (int32_t i = 0; i < size; i++) {
    const float key = keys[start + i < size ? start + i : start + i - size];
    second = fmaxf(second, fminf(best, key));
    best = fmaxf(best, key);
  }
  return rule->bias && size > 1 ? best + second : best;
}

MG_PORTABLE bool mg_comes_first(float key, int32_t id, float other_key, int32_t other_id) {
  return key > other_key || (key == other_key && id < other_id);
}

typedef struct {
  int32_t id;
  float weight;
} mg_choice;

/* Both are of a token's slot. `id` is -1 for padding. Otherwise a shared slot ignores it. */
MG_PORTABLE int32_t mg_choice_id(const mg_top_k *rule, int32_t slot, int32_t id) {
  return slot < rule->chosen || id < 0 ? id : rule->experts + slot - rule->chosen;
}

MG_PORTABLE_INLINE mg_choice mg_make_choice(const mg_top_k *rule, int32_t slot, int32_t id,
                                            float score, float chosen_sum) {
  const float weight = rule->scale * (rule->renormalize ? score / (chosen_sum + 1e-20F) : score);
  const mg_choice choice = {mg_choice_id(rule, slot, id), id < 0 ? 0
                                                          : slot < rule->chosen
                                                              ? weight
                                                              : rule->shared_weight};
  return choice;
}

MG_PORTABLE_INLINE void mg_record_choice(const mg_top_k *rule, int32_t token, int32_t slot,
                                         mg_choice choice) {
  const int32_t at = token * rule->slots + slot;
  if (rule->ids && rule->id_type == MG_INT64)
    ((int64_t *)rule->ids)[at] = choice.id;
  else if (rule->ids)
    ((int32_t *)rule->ids)[at] = choice.id;
  if (rule->weights)
    rule->weights[at] = choice.weight;
}

#endif

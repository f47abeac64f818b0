/* How a layer chooses each token's experts from its logits. moegemm.h gives the rules. */
#ifndef MG_KERNELS_TOP_K_H
#define MG_KERNELS_TOP_K_H

#include "scales/quantize.h"

#include <float.h>
#include <math.h>

enum { MG_MAX_ROUTER_EXPERTS = 1024, MG_MAX_ROUTER_GROUPS = 32 };

typedef enum { MG_NO_SCORING, MG_SOFTMAX, MG_SIGMOID, MG_SQRT_SOFTPLUS } mg_scoring;

typedef struct {
  mg_scoring scoring;
  int32_t experts;
  int32_t groups; /* At least 1, as is the next. */
  int32_t top_groups;
  int32_t chosen; /* Slots. Those after them are shared. */
  int32_t slots;
  bool renormalize;
  float scale;
  float shared_weight;
  mg_type id_type;
  mg_matrix logits;
  const float *bias; /* May be NULL, and so may the two outputs. */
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
  for (int32_t i = start; i < start + size; i++) {
    const float key = keys[i < size ? i : i - size];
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

/* Of a token's slot. `id` and `score` count unless it is shared. */
MG_PORTABLE_INLINE mg_choice mg_make_choice(const mg_top_k *rule, int32_t slot, int32_t id,
                                            float score, float chosen_sum) {
  const mg_choice shared = {rule->experts + slot - rule->chosen, rule->shared_weight};
  const mg_choice routed = {id, rule->scale *
                                    (rule->renormalize ? score / (chosen_sum + 1e-20F) : score)};
  return slot < rule->chosen ? routed : shared;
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

#include "kernels/cpu/stages.h"

static float logit_at(const mg_top_k *rule, int32_t token, int32_t id) {
  return mg_finite(mg_value_at(&rule->logits, token, id));
}

static mg_softmax measure(const mg_top_k *rule, int32_t token) {
  mg_softmax all = {-FLT_MAX, 0};
  for (int32_t id = 0; id < rule->experts; id++)
    all.largest = fmaxf(all.largest, logit_at(rule, token, id));
  for (int32_t id = 0; id < rule->experts; id++)
    all.sum += expf(logit_at(rule, token, id) - all.largest);
  return all;
}

static void strike_out_groups(const mg_top_k *rule, float *keys) {
  const int32_t size = rule->group_size.value;
  float merits[MG_MAX_ROUTER_GROUPS];
  for (int32_t group = 0, first = 0; group < rule->groups; group++, first += size)
    merits[group] = mg_group_merit(rule, &keys[first], size, 0);
  for (int32_t group = 0; group < rule->groups; group++) {
    int32_t ahead = 0;
    for (int32_t other = 0; other < rule->groups; other++)
      ahead += mg_comes_first(merits[other], other, merits[group], group);
    for (int32_t i = 0; ahead >= rule->top_groups && i < size; i++)
      keys[group * size + i] = -INFINITY;
  }
}

void mg_cpu_route(const mg_top_k *rule, int32_t token, mg_choice choices[MG_MAX_TOP_K]) {
  const mg_softmax all = measure(rule, token);
  float keys[MG_MAX_ROUTER_EXPERTS] = {0};
  for (int32_t id = 0; id < rule->experts; id++) {
    const float logit = logit_at(rule, token, id);
    keys[id] = rule->bias ? mg_finite(mg_score(rule->scoring, all, logit) + rule->bias[id]) : logit;
  }
  strike_out_groups(rule, keys);

  int32_t ids[MG_MAX_TOP_K] = {0};
  float scores[MG_MAX_TOP_K] = {0};
  float sum = 0;
  for (int32_t slot = 0; slot < rule->chosen; slot++) {
    for (int32_t id = 1; id < rule->experts; id++)
      if (keys[id] > keys[ids[slot]])
        ids[slot] = id;
    keys[ids[slot]] = -INFINITY;
    sum += scores[slot] = mg_score(rule->scoring, all, logit_at(rule, token, ids[slot]));
  }
  for (int32_t slot = 0; slot < rule->slots; slot++) {
    const int32_t id = rule->is_padding && rule->is_padding[token] ? -1 : ids[slot];
    choices[slot] = mg_make_choice(rule, slot, id, scores[slot], sum);
    mg_record_choice(rule, token, slot, choices[slot]);
  }
}

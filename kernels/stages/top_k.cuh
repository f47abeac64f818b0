// One warp chooses a token's experts. Lane l looks after the experts l, l + 32 and so on.
#ifndef MG_KERNELS_STAGES_TOP_K_CUH
#define MG_KERNELS_STAGES_TOP_K_CUH

#include "kernels/cuda/threads.cuh"
#include "kernels/top_k.h"

// Integers in the order of the floats, which are not NaN. Both zeros are equal.
MG_DEVICE uint32_t ordered_bits(float value) {
  const uint32_t bits = __float_as_uint(value + 0.0F);
  return bits >> 31 ? ~bits : bits | 1U << 31;
}

MG_DEVICE float load_logit(const mg_top_k &rule, int32_t token, int32_t id) {
  return mg_finite(
      mg_scale_value(rule.logits.data, rule.logits.type, token * rule.logits.stride + id));
}

// Calls visit(id) for this lane's experts. Unrolled, their loads are in flight together.
template <class Visit>
MG_DEVICE void for_my_experts(const mg_top_k &rule, Visit visit) {
#pragma unroll 4
  for (int32_t id = (int32_t)lane_id(); id < rule.experts; id += 32)
    visit(id);
}

template <mg_type TYPE>
MG_DEVICE void load_logits(mg_top_k rule, int32_t token, float *logits) {
  rule.logits.type = TYPE; // A constant type makes a loop without branches.
  for_my_experts(rule, [&](int32_t id) { logits[id] = load_logit(rule, token, id); });
}

MG_DEVICE mg_softmax measure_logits(const mg_top_k &rule, const float *logits) {
  mg_softmax all = {-FLT_MAX, 0};
  for_my_experts(rule, [&](int32_t id) { all.largest = fmaxf(all.largest, logits[id]); });
  all.largest = across_warp(all.largest, [](float a, float b) { return fmaxf(a, b); });
  for_my_experts(rule, [&](int32_t id) { all.sum += expf(logits[id] - all.largest); });
  all.sum = across_warp(all.sum, [](float a, float b) { return a + b; });
  return all;
}

// Lane g judges group g. Each starts at another place, so as to meet no bank conflict.
MG_DEVICE void strike_out_groups(const mg_top_k &rule, float *keys) {
  const int32_t size = mg_div(rule.experts, rule.groups);
  const int32_t group = mg_min((int32_t)lane_id(), rule.groups - 1);
  const int32_t first = group * size;
  __syncwarp();
  const float merit = mg_group_merit(&rule, &keys[first], size, mg_min(group, size - 1));
  int32_t ahead = 0;
  for (int32_t other = 0; other < rule.groups; other++)
    ahead += mg_comes_first(__shfl_sync(ALL_LANES, merit, other), other, merit, group);
  const uint32_t kept = __ballot_sync(ALL_LANES, ahead < rule.top_groups);
  __syncwarp();
  for_my_experts(rule, [&](int32_t id) {
    if (!(kept >> mg_div(id, size) & 1))
      keys[id] = -INFINITY;
  });
}

// Returns the best expert that is left, and strikes it out.
MG_DEVICE int32_t take_best(const mg_top_k &rule, float *keys) {
  float best = -INFINITY;
  int32_t best_id = 0;
  for_my_experts(rule, [&](int32_t id) {
    best_id = keys[id] > best ? id : best_id;
    best = fmaxf(best, keys[id]);
  });
  const bool leads = ordered_bits(best) == warp_max(ordered_bits(best));
  const int32_t id = (int32_t)~warp_max(leads ? ~(uint32_t)best_id : 0);
  if (id % 32 == (int32_t)lane_id())
    keys[id] = -INFINITY;
  return id;
}

// Lane s gets the choice for slot s. `keys` is shared memory of the warp's own, a float an expert.
MG_DEVICE mg_choice choose_experts(const mg_top_k &rule, int32_t token, float *keys) {
  if (rule.bias)
    for_my_experts(rule, [&](int32_t id) { prefetch_to_l2(&rule.bias[id]); });
  if (rule.logits.type == MG_FP32)
    load_logits<MG_FP32>(rule, token, keys);
  else if (rule.logits.type == MG_BF16)
    load_logits<MG_BF16>(rule, token, keys);
  else
    load_logits<MG_FP16>(rule, token, keys);
  const mg_softmax all = rule.scoring == MG_SOFTMAX ? measure_logits(rule, keys) : mg_softmax{};
  if (rule.bias)
    for_my_experts(rule, [&](int32_t id) {
      keys[id] = mg_finite(mg_score(rule.scoring, all, keys[id]) + rule.bias[id]);
    });
  if (rule.top_groups < rule.groups)
    strike_out_groups(rule, keys);

  const int32_t slot = (int32_t)lane_id();
  int32_t mine = 0;
#pragma unroll 1
  for (int32_t turn = 0; turn < rule.chosen; turn++) {
    const int32_t id = take_best(rule, keys);
    mine = turn == slot ? id : mine;
  }
  const float score =
      slot < rule.chosen ? mg_score(rule.scoring, all, load_logit(rule, token, mine)) : 0;
  return mg_make_choice(&rule, slot, mine, score,
                        across_warp(score, [](float a, float b) { return a + b; }));
}

#endif

// One warp chooses a token's experts. Lane l looks after the experts l, l + 32 and so on.
//
// This code is mostly fetched from DRAM just before it runs, so it loops rather than unrolls: an
// instance for each number of experts ran 4 us slower on an H100.
#ifndef MG_KERNELS_STAGES_TOP_K_CUH
#define MG_KERNELS_STAGES_TOP_K_CUH

#include "kernels/stages/activate.cuh"
#include "kernels/top_k.h"

// Shared memory of the warp's own. Experts that are out, and places after them, have -INFINITY.
struct Keys {
  float *at;
  int32_t experts;

  // Calls visit(key, id), also for a few places after the experts.
  template <int UNROLLED = 4, class Visit>
  MG_DEVICE void for_mine(Visit visit) const {
    static_assert(MG_ROUTER_KEY_STEP % (32 * UNROLLED) == 0);
    int32_t first = 0;
#pragma unroll 1
    do {
#pragma unroll
      for (int32_t i = 0, id = first + (int32_t)lane_id(); i < UNROLLED; i++, id += 32)
        visit(at[id], id);
    } while ((first += 32 * UNROLLED) < experts);
  }
};

using KeyMemory = float[2 * MG_MAX_ROUTER_EXPERTS]; // The most that mg_router_floats gives.

// Integers in the order of the floats, which are not NaN. Both zeros are equal.
MG_DEVICE uint32_t ordered_bits(float value) {
  const uint32_t bits = __float_as_uint(value + 0.0F);
  return bits >> 31 ? ~bits : bits | 1U << 31;
}

MG_DEVICE float sum_of_lanes(float value) {
  return across_warp(value, [](float a, float b) { return a + b; });
}

// These two are within about 1e-6.
MG_DEVICE float quick_exp(float x) {
  return approximate_exp2((float)M_LOG2E * x);
}

MG_DEVICE float quick_sqrt_softplus(float logit) {
  const float tail = quick_exp(-fabsf(logit));
  const float series = tail * (1 - tail * (0.5F - tail * (1.0F / 3 - tail / 4)));
  const float logarithm = (float)M_LN2 * approximate_log2(1 + tail);
  return approximate_sqrt(fmaxf(logit, 0) + (tail < 0x1p-4F ? series : logarithm));
}

// A lane's values for MG_ROUTER_KEY_STEP experts. Their loads are in flight together.
struct Block {
  uint32_t bits[MG_ROUTER_KEY_STEP / 32];

  // Zero from `left` experts on.
  template <class T>
  static MG_DEVICE Block load(const T *mine, int32_t left) {
    Block block = {};
#pragma unroll
    for (int i = 0; i < MG_ROUTER_KEY_STEP / 32; i++)
      if (32 * i < left)
        block.bits[i] = mine[32L * i];
    return block;
  }
};

MG_DEVICE void load_logits(const mg_top_k &rule, int32_t token, Keys keys, float *biases) {
  const mg_type type = rule.logits.type;
#pragma unroll 1
  for (int32_t first = 0; first < rule.experts; first += MG_ROUTER_KEY_STEP) {
    const int32_t id = first + (int32_t)lane_id();
    const int32_t left = rule.experts - id;
    const int64_t index = token * rule.logits.stride + id;
    const Block bias = Block::load((const uint32_t *)rule.bias + id, rule.bias ? left : 0);
    const Block logits = type == MG_FP32
                             ? Block::load((const uint32_t *)rule.logits.data + index, left)
                             : Block::load((const uint16_t *)rule.logits.data + index, left);
#pragma unroll
    for (int i = 0; i < MG_ROUTER_KEY_STEP / 32; i++) {
      const float logit = type == MG_FP16
                              ? unpack_pair<MG_FP16>(logits.bits[i]).x
                              : __uint_as_float(logits.bits[i] << (type == MG_BF16 ? 16 : 0));
      (keys.at + id)[32L * i] = 32 * i < left ? mg_finite(logit) : -INFINITY;
      (biases + id)[32L * i] = __uint_as_float(bias.bits[i]);
    }
  }
}

MG_DEVICE mg_softmax measure_logits(Keys logits) {
  mg_softmax all = {-FLT_MAX, 0};
  logits.for_mine([&](float logit, int32_t) { all.largest = fmaxf(all.largest, logit); });
  all.largest = across_warp(all.largest, [](float a, float b) { return fmaxf(a, b); });
  logits.for_mine([&](float logit, int32_t) { all.sum += quick_exp(logit - all.largest); });
  all.sum = sum_of_lanes(all.sum);
  return all;
}

MG_DEVICE float quick_score(mg_scoring scoring, mg_softmax all, float logit) {
  if (scoring == MG_SQRT_SOFTPLUS)
    return quick_sqrt_softplus(logit);
  return scoring == MG_SIGMOID ? sigmoid(1, logit)
                               : quick_exp(logit - all.largest) * approximate_reciprocal(all.sum);
}

// Lane g judges group g. Each starts at another place, so as to meet no bank conflict.
MG_DEVICE void strike_out_groups(const mg_top_k &rule, Keys keys) {
  const int32_t size = rule.group_size.value;
  const int32_t group = mg_min((int32_t)lane_id(), rule.groups - 1);
  __syncwarp();
  const float merit =
      mg_group_merit(&rule, &keys.at[(uint32_t)(group * size)], size, group < size ? group : 0);
  int32_t ahead = 0;
#pragma unroll 1
  for (int32_t other = 0; other < rule.groups; other++)
    ahead += mg_comes_first(__shfl_sync(ALL_LANES, merit, other), other, merit, group);
  const uint32_t kept = __ballot_sync(ALL_LANES, ahead < rule.top_groups);
  __syncwarp();
  keys.for_mine([&](float &key, int32_t id) {
    key = kept >> mg_quotient(id, rule.group_size) % 32 & 1 ? key : -INFINITY;
  });
}

// A lane's two best experts that are left. Most tokens then need only one or two looks at the keys.
struct Favourites {
  uint32_t keys[2]; // As ordered_bits, or 0 once the lane no longer knows.
  int32_t ids[2];

  MG_DEVICE void look(Keys all) {
    float first = -INFINITY, second = -INFINITY;
    all.for_mine([&](float key, int32_t id) {
      ids[1] = key > second ? id : ids[1];
      ids[1] = key > first ? ids[0] : ids[1];
      ids[0] = key > first ? id : ids[0];
      second = fmaxf(second, fminf(first, key));
      first = fmaxf(first, key);
    });
    keys[0] = ordered_bits(first);
    keys[1] = ordered_bits(second);
  }

  // Returns the best of all lanes', and strikes it out.
  MG_DEVICE int32_t take_best(Keys all) {
    if (__any_sync(ALL_LANES, keys[0] == 0))
      look(all);
    const bool leads = keys[0] == warp_max(keys[0]);
    const int32_t id = (int32_t)~warp_max(leads ? ~(uint32_t)ids[0] : 0);
    if (leads && id == ids[0]) {
      all.at[id] = -INFINITY;
      *this = {{keys[1], 0}, {ids[1], 0}};
    }
    return id;
  }
};

struct Ranking {
  int32_t id;     // For this lane's slot, or -1 for padding.
  mg_softmax all; // Zero where it is not needed.
};

// `memory` is the warp's own, and has mg_router_floats.
MG_DEVICE Ranking rank_experts(const mg_top_k &rule, int32_t token, float *memory) {
  const Keys keys = {memory, rule.experts};
  float *biases = memory + mg_router_floats(rule.experts) / 2;
  const uint32_t is_padding = rule.is_padding ? rule.is_padding[token] : 0;
  load_logits(rule, token, keys, biases);
  Ranking ranking = {};
  if (rule.scoring == MG_SOFTMAX && (rule.bias || !rule.renormalize))
    ranking.all = measure_logits(keys);
  if (rule.bias)
    keys.for_mine<2>([&](float &key, int32_t id) {
      const float biased = mg_finite(quick_score(rule.scoring, ranking.all, key) + biases[id]);
      key = id < rule.experts ? biased : key;
    });
  if (rule.top_groups < rule.groups)
    strike_out_groups(rule, keys);
  Favourites favourites = {};
#pragma unroll 1
  for (int32_t slot = 0; slot < rule.chosen; slot++) {
    const int32_t id = favourites.take_best(keys);
    ranking.id = slot == (int32_t)lane_id() ? id : ranking.id;
  }
  ranking.id = is_padding ? -1 : ranking.id;
  return ranking;
}

MG_DEVICE mg_choice weigh_choice(const mg_top_k &rule, int32_t token, Ranking ranking) {
  const int32_t slot = (int32_t)lane_id();
  const float logit = mg_finite(mg_value_at(&rule.logits, token, mg_max(ranking.id, 0)));
  if (ranking.all.sum == 0) // Renormalising cancels it, and the first slot has the largest logit.
    ranking.all = {__shfl_sync(ALL_LANES, logit, 0), 1};
  const float score = slot < rule.chosen ? quick_score(rule.scoring, ranking.all, logit) : 0;
  return mg_make_choice(&rule, slot, ranking.id, score, sum_of_lanes(score));
}

// Lane s gets the choice for slot s.
MG_DEVICE mg_choice choose_experts(const mg_top_k &rule, int32_t token, float *memory) {
  return weigh_choice(rule, token, rank_experts(rule, token, memory));
}

#endif

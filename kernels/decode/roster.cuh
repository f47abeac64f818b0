// The experts that this call's tokens chose. Every CTA makes the list for itself.
//
// Only the list comes before the first load of weights. The rest is made while those are on their
// way, or while the CTAs wait for one another.
#ifndef MG_KERNELS_DECODE_ROSTER_CUH
#define MG_KERNELS_DECODE_ROSTER_CUH

#include "kernels/cuda/ampere.cuh"
#include "kernels/decode/params.h"
#include "kernels/stages/top_k.cuh"

constexpr int SLOTS = MG_ONE_LAUNCH_SLOTS;
constexpr int WARPS = MG_ONE_LAUNCH_WARPS;
constexpr int THREADS = 32 * WARPS;
constexpr int CLERK = WARPS - 1; // This warp also keeps the ledger.

// The tokens that chose an expert, in any order. Past the count there are zeros, which name a row.
struct Choosers {
  int32_t count;
  uint8_t rows[MG_ONE_LAUNCH_TOKENS][2]; // Of the inputs, by phase: the token, and its slot.
};

struct Roster {
  __align__(16) Choosers choosers[SLOTS];      // Of each live expert.
  uint32_t chosen[MG_ONE_LAUNCH_EXPERTS / 32]; // A bit for each local expert.
  uint16_t live[SLOTS];                        // Those experts, in their order.

  // Of the slots. If a token names an expert more than once, the first serves, with all the weight.
  int16_t ids[SLOTS];     // As the router ranked them.
  int16_t named[SLOTS];   // The local expert, or -1.
  int16_t experts[SLOTS]; // The same, if the slot serves.
  float weights[SLOTS];
  mg_softmax softmaxes[MG_ONE_LAUNCH_TOKENS];

  // Of the chosen expert. For a whole warp.
  MG_DEVICE int32_t place_of(int32_t expert) const {
    const uint32_t mine = chosen[lane_id()];
    int32_t through = __popc(mine);
#pragma unroll
    for (uint32_t distance = 1; distance < 32; distance *= 2) {
      const int32_t earlier = __shfl_up_sync(ALL_LANES, through, distance);
      through += lane_id() >= distance ? earlier : 0;
    }
    return __shfl_sync(ALL_LANES, through, expert / 32) -
           __popc(chosen[expert / 32] >> expert % 32);
  }
};
static_assert(MG_ONE_LAUNCH_EXPERTS == 32 * 32 && MG_ONE_LAUNCH_TOKENS <= WARPS);

// For the whole CTA.
MG_DEVICE void clear_roster(Roster &roster) {
  if (threadIdx.x < 32)
    roster.chosen[threadIdx.x] = 0;
  for (uint32_t i = threadIdx.x; i < SLOTS * sizeof(Choosers) / sizeof(uint4); i += THREADS)
    ((uint4 *)roster.choosers)[i] = {};
  __syncthreads();
}

// For the whole CTA, once the tokens have chosen. Returns their number.
MG_DEVICE int32_t list_experts(Roster &roster, int32_t experts, int32_t warp) {
  const int32_t count = __popc(roster.chosen[lane_id()]);
#pragma unroll 1
  for (int32_t word = warp; 32 * word < experts; word += WARPS) {
    const uint32_t bits = roster.chosen[word];
    const int32_t before = warp_sum((int32_t)lane_id() < word ? count : 0);
    if (bits >> lane_id() & 1)
      roster.live[before + __popc(bits & ((1U << lane_id()) - 1))] =
          (uint16_t)(32 * word + lane_id());
  }
  return warp_sum(count);
}

// A warp looks after a token, and each of its lanes after a slot.
struct Voter {
  const mg_layer &layer;
  Roster &roster;
  int32_t token;
  int32_t lane = (int32_t)lane_id_here();
  int32_t slot = token * layer.router.top_k + lane;
  bool has_slot = lane < layer.router.top_k;

  MG_DEVICE void choose(float *memory) const {
    const mg_top_k &rule = layer.top_k;
    Ranking ranking = {};
    if (rule.scoring) {
      const int32_t floats_before = token * mg_router_floats(rule.experts);
      ranking = rank_experts(rule, token, memory + floats_before);
    }
    if (!has_slot)
      return;
    const int64_t id =
        rule.scoring ? mg_choice_id(&rule, lane, ranking.id) : mg_slot_id(&layer.router, slot);
    const int32_t expert = mg_local_expert(&layer.router, layer.experts, id);
    if (expert >= 0)
      atomicOr(&roster.chosen[expert / 32], 1U << expert % 32);
    roster.ids[slot] = (int16_t)ranking.id;
    roster.named[slot] = (int16_t)expert;
    if (lane == 0)
      roster.softmaxes[token] = ranking.all;
  }

  MG_DEVICE void take_slots() const {
    const int32_t expert = has_slot ? roster.named[slot] : -1;
    const uint32_t twins = __match_any_sync(ALL_LANES, expert);
    const bool serves = expert >= 0 && __ffs((int32_t)twins) - 1 == lane;
    const int32_t place = roster.place_of(serves ? expert : 0);
    if (Choosers &choosers = roster.choosers[place]; serves) {
      uint8_t *rows = choosers.rows[atomicAdd(&choosers.count, 1)];
      rows[MG_UP_PHASE] = (uint8_t)token;
      rows[MG_DOWN_PHASE] = (uint8_t)slot;
    }
    if (has_slot)
      roster.experts[slot] = (int16_t)(serves ? expert : -1);
  }

  MG_DEVICE void weigh() const {
    const mg_router &router = layer.router;
    const int32_t expert = has_slot ? roster.named[slot] : -1;
    mg_choice choice = {};
    if (layer.top_k.scoring)
      choice = weigh_choice(layer.top_k, token,
                            {has_slot ? roster.ids[slot] : 0, roster.softmaxes[token]});
    else if (has_slot)
      choice.weight = mg_scale_value(router.weights, router.weight_type, slot);
    if (has_slot && layer.top_k.scoring && blockIdx.x == 0)
      mg_record_choice(&layer.top_k, token, lane, choice);
    float sum = 0;
#pragma unroll 1
    for (int32_t other = 0; other < router.top_k; other++) {
      const float weight = __shfl_sync(ALL_LANES, choice.weight, other);
      sum += __shfl_sync(ALL_LANES, expert, other) == expert ? weight : 0;
    }
    if (has_slot)
      roster.weights[slot] = sum;
  }
};

#endif

// The experts that this call's tokens chose. Every CTA makes the list for itself.
//
// Only the list comes before the first load of weights. The rest is made while those are on their
// way, or while the CTAs wait for one another.
#ifndef MG_KERNELS_DECODE_ROSTER_CUH
#define MG_KERNELS_DECODE_ROSTER_CUH

#include "kernels/decode/params.h"
#include "kernels/decode/ptx.cuh"
#include "kernels/stages/top_k.cuh"

constexpr int SLOTS = MG_ONE_LAUNCH_SLOTS;
constexpr int WARPS = MG_DECODE_WARPS;
constexpr int THREADS = 32 * WARPS;
constexpr int CLERK = WARPS - 1; // This warp also keeps the ledger.
constexpr int16_t NO_SLOT = -1;

struct Roster {
  uint32_t chosen[MG_ONE_LAUNCH_EXPERTS / 32]; // A bit for each local expert.
  int32_t live_count;
  uint16_t live[SLOTS]; // Those experts, in their order.
  __align__(16) int16_t
      slots[SLOTS][MG_ONE_LAUNCH_TOKENS]; // The one that serves each of them and each token.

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
  static_assert(sizeof roster.slots == THREADS * sizeof(uint4));
  if (threadIdx.x < 32)
    roster.chosen[threadIdx.x] = 0;
  ((uint4 *)roster.slots)[threadIdx.x] = {~0U, ~0U, ~0U, ~0U};
  __syncthreads();
}

// For the whole CTA, once the tokens have chosen.
MG_DEVICE void list_experts(Roster &roster, int32_t experts, int32_t warp) {
  const int32_t count = __popc(roster.chosen[lane_id()]);
#pragma unroll 1
  for (int32_t word = warp; 32 * word < experts; word += WARPS) {
    const uint32_t bits = roster.chosen[word];
    const int32_t before = warp_sum((int32_t)lane_id() < word ? count : 0);
    if (bits >> lane_id() & 1)
      roster.live[before + __popc(bits & ((1U << lane_id()) - 1))] =
          (uint16_t)(32 * word + lane_id());
  }
  if (warp == WARPS - 1)
    roster.live_count = warp_sum(count);
}

// Keeps memory busy between the phases. Between them, the CTAs ask L2 for a part of each live
// expert's weights that is spread over all its rows. For a whole warp.
MG_DEVICE void prefetch_experts(const Roster &roster, const mg_tiling &of) {
  constexpr float CTA_PIECES = 256; // Of 256 bytes.
  const auto pieces = (uint32_t)__fdividef(CTA_PIECES, (float)roster.live_count);
  const uint32_t bytes = min(pieces * 256, of.slice_bytes);
  const uint32_t before = blockIdx.x * of.slice_bytes;
  const uint8_t *slices = of.weights + before;
#pragma unroll 1
  for (int32_t i = (int32_t)lane_id_here(); bytes && i < roster.live_count; i += 32)
    prefetch_bytes(slices + (uint64_t)roster.live[i] * of.expert_bytes, bytes);
  __syncwarp();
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
    if (serves)
      roster.slots[place][token] = (int16_t)slot;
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

// The experts that this call's tokens chose. Every CTA makes the list for itself.
#ifndef MG_KERNELS_DECODE_ROSTER_CUH
#define MG_KERNELS_DECODE_ROSTER_CUH

#include "kernels/one_launch.h"
#include "kernels/stages/top_k.cuh"

constexpr int WARPS = 15; // Of workers. With the clerk they have 128 registers each.
constexpr int THREADS = 32 * WARPS;
constexpr int SLOTS = MG_ONE_LAUNCH_SLOTS;

enum NamedBarrier { WORKERS = 1, SHARE_SETTLED };

MG_DEVICE void sync_workers() {
  named_sync<WORKERS, THREADS>();
}

struct LiveExpert {
  int16_t expert;
  uint8_t leader;  // The first slot that names it.
  uint32_t tokens; // A bit for each.
};

struct Roster {
  int16_t slot_experts[SLOTS]; // Local, or -1.
  float slot_weights[SLOTS];
  // A token that names an expert more than once is served in the first such slot,
  uint8_t serving[SLOTS][MG_ONE_LAUNCH_TOKENS]; // by leader and token,
  float total_weights[SLOTS];                   // with the sum of those weights.
  LiveExpert live[SLOTS];                       // In the order of their leaders.
  uint8_t warp_leaders[WARPS];
  uint8_t warp_most_rows[WARPS];
};

struct Crowd {
  int32_t live;      // Experts.
  int32_t most_rows; // Of one of them, and at least 1.
};

// `scratch` is the warp's own.
MG_DEVICE void route_token(const mg_layer &layer, int32_t token, Roster &roster, float *scratch) {
  const mg_router &router = layer.router;
  const int32_t lane = (int32_t)lane_id();
  const int32_t slot = token * router.top_k + lane;
  const bool routes = layer.top_k.scoring;
  const mg_choice choice = routes ? choose_experts(layer.top_k, token, scratch) : mg_choice{};
  if (lane >= router.top_k)
    return;
  if (routes && blockIdx.x == 0)
    mg_record_choice(&layer.top_k, token, lane, choice);
  roster.slot_weights[slot] =
      routes ? choice.weight : mg_scale_value(router.weights, router.weight_type, slot);
  roster.slot_experts[slot] = (int16_t)mg_local_expert(
      &router, layer.experts, routes ? choice.id : mg_slot_id(&router, slot));
}

// Finds the other slots that name this one's expert.
MG_DEVICE LiveExpert meet_slots(const mg_layer &layer, int32_t slot, Roster &roster) {
  const int32_t top_k = layer.router.top_k;
  const int32_t my_token = mg_div(slot, top_k);
  LiveExpert mine = {roster.slot_experts[slot], (uint8_t)slot, 0};
  int32_t serving = slot;
  float weight = 0;
  for (int32_t token = 0, other = 0; token < layer.tokens; token++)
    for (const int32_t end = other + top_k; other < end; other++) {
      if (roster.slot_experts[other] != mine.expert)
        continue;
      mine.leader = (uint8_t)mg_min(mine.leader, other);
      mine.tokens |= 1U << token;
      serving = token == my_token ? mg_min(serving, other) : serving;
      weight += token == my_token ? roster.slot_weights[other] : 0;
    }
  roster.total_weights[slot] = weight;
  if (serving == slot)
    roster.serving[mine.leader][my_token] = (uint8_t)slot;
  return mine;
}

// For all workers.
MG_DEVICE Crowd take_roster(const mg_layer &layer, Roster &roster, float *scratch) {
  const int32_t warp = (int32_t)threadIdx.x / 32;
  const int32_t slot = (int32_t)threadIdx.x;
#pragma unroll 1
  for (int32_t token = warp; token < layer.tokens; token += WARPS)
    route_token(layer, token, roster, scratch);
  sync_workers();

  const bool is_local = slot < layer.tokens * layer.router.top_k && roster.slot_experts[slot] >= 0;
  const LiveExpert mine = is_local ? meet_slots(layer, slot, roster) : LiveExpert{};
  const bool leads = is_local && mine.leader == slot;
  const uint32_t leaders = __ballot_sync(ALL_LANES, leads);
  const uint32_t most_rows = warp_max(__popc(mine.tokens));
  if (lane_id() == 0) {
    roster.warp_leaders[warp] = (uint8_t)__popc(leaders);
    roster.warp_most_rows[warp] = (uint8_t)most_rows;
  }
  sync_workers();

  const int32_t other = (int32_t)lane_id();
  const int32_t its_leaders = other < WARPS ? roster.warp_leaders[other] : 0;
  const int32_t before = warp_sum(other < warp ? its_leaders : 0);
  if (leads)
    roster.live[before + __popc(leaders & ((1U << lane_id()) - 1))] = mine;
  const Crowd crowd = {warp_sum(its_leaders),
                       (int32_t)warp_max(other < WARPS ? roster.warp_most_rows[other] : 1)};
  sync_workers();
  return crowd;
}

#endif

// Gives each slot its packed row, with no communication between CTAs.
//
// A CTA places the slots of a span of tokens. It counts the experts of all slots itself, those
// before its span apart, which tells it where its own rows start. Reading every id once in each CTA
// takes less time than the launch or grid-wide barrier that sharing the counts would need.
#ifndef MG_KERNELS_SIMT_ROUTING_CUH
#define MG_KERNELS_SIMT_ROUTING_CUH

#include "kernels/cuda/scan.cuh"
#include "kernels/layer.h"
#include "kernels/simt/pieces.cuh"

constexpr int DISPATCH_THREADS = 1024;

struct Tally {
  int32_t next_row[MG_MAX_LAYER_EXPERTS]; // At first, the slots before the CTA's.
  int32_t later[MG_MAX_LAYER_EXPERTS];    // The other slots.
  int32_t rows[DISPATCH_THREADS];         // Of the slots that were placed last.
  int32_t warp_totals[DISPATCH_THREADS / 32];
};

MG_DEVICE void clear_tally(Tally &tally, int32_t experts) {
  for (int32_t expert = (int32_t)threadIdx.x; expert < experts; expert += DISPATCH_THREADS)
    tally.next_row[expert] = tally.later[expert] = 0;
  __syncthreads();
}

MG_DEVICE void count_slots(const mg_layer &layer, int32_t my_first_slot, Tally &tally) {
  constexpr int BATCH = 8; // Loads in flight.
  const int32_t slots = layer.tokens * layer.router.top_k;
  for (int32_t first = (int32_t)threadIdx.x; first < slots; first += BATCH * DISPATCH_THREADS) {
    int64_t ids[BATCH];
    int32_t experts[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      ids[i] = mg_slot_id(&layer.router, mg_min(first + i * DISPATCH_THREADS, slots - 1));
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      experts[i] = mg_local_expert(&layer, ids[i]);
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      const int32_t slot = first + i * DISPATCH_THREADS;
      if (slot < slots && experts[i] >= 0)
        atomicAdd((slot < my_first_slot ? tally.next_row : tally.later) + experts[i], 1);
    }
  }
  __syncthreads();
}

MG_DEVICE void find_first_rows(const mg_layer &layer, Tally &tally) {
  const Span experts = my_span<DISPATCH_THREADS>(layer.experts);
  int32_t rows = 0;
#pragma unroll 1
  for (int32_t expert = experts.begin; expert < experts.end; expert++)
    rows += tally.next_row[expert] + tally.later[expert];
  int32_t row = sum_before<DISPATCH_THREADS>(rows, layer.max_rows, tally.warp_totals);
#pragma unroll 1
  for (int32_t expert = experts.begin; expert < experts.end; expert++) {
    if (blockIdx.x == 0)
      layer.tables.offsets[expert] = row;
    row = (tally.next_row[expert] += row) + tally.later[expert];
  }
  if (blockIdx.x == 0 && threadIdx.x == DISPATCH_THREADS - 1)
    layer.tables.offsets[layer.experts] = row;
  __syncthreads();
}

// The next row of `expert` for each of the first `warps` warps' threads, in their order, so that a
// row's place never depends on timing.
MG_DEVICE int32_t take_row(Tally &tally, int32_t expert, int32_t warps) {
  const uint32_t alike = __match_any_sync(ALL_LANES, expert);
  const int32_t rank = __popc(alike & ((1U << lane_id()) - 1));
  int32_t first = 0;
  for (int32_t turn = 0; turn < warps; turn++) {
    if (turn == threadIdx.x / 32 && expert >= 0 && rank == 0) {
      first = tally.next_row[expert];
      tally.next_row[expert] += __popc(alike);
    }
    __syncthreads();
  }
  first = __shfl_sync(ALL_LANES, first, __ffs((int32_t)alike) - 1);
  return expert < 0 ? -1 : first + rank;
}

MG_DEVICE float load_router_weight(const mg_router &router, int32_t slot) {
  if (router.weight_type == MG_FP32)
    return ((const float *)router.weights)[slot];
  const uint16_t bits = ((const uint16_t *)router.weights)[slot];
  return router.weight_type == MG_FP16 ? unpack_pair<MG_FP16>(bits).x
                                       : unpack_pair<MG_BF16>(bits).x;
}

// For a whole CTA, and at most a slot for each thread. Their rows are left in the tally too.
MG_DEVICE void place_tokens(const mg_layer &layer, Span tokens, Tally &tally) {
  const int32_t top_k = layer.router.top_k;
  const int32_t slots = (tokens.end - tokens.begin) * top_k;
  const int32_t slot = tokens.begin * top_k + (int32_t)threadIdx.x;
  const bool mine = (int32_t)threadIdx.x < slots;
  const float weight = mine ? load_router_weight(layer.router, slot) : 0;
  const int32_t row =
      take_row(tally, mine ? mg_slot_expert(&layer, slot) : -1, mg_ceil_div(slots, 32));
  tally.rows[threadIdx.x] = row; // take_row's barriers come after the last use of the old one.
  __syncthreads();
  if (mine)
    layer.tables.slots[slot] = {row, weight};
  if (row >= 0) {
    layer.tables.row_tokens[row] = mg_div(slot, top_k);
    layer.tables.row_weights[row] = weight;
  }
}

#endif

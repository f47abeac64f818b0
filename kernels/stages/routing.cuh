// Gives each slot its packed row, with no communication between CTAs.
//
// A CTA places the slots of a span of tokens. It counts the experts of all slots itself, those
// before its span apart, which tells it where its own rows start. Reading every id once in each CTA
// takes less time than the launch or grid-wide barrier that sharing the counts would need.
#ifndef MG_KERNELS_STAGES_ROUTING_CUH
#define MG_KERNELS_STAGES_ROUTING_CUH

#include "kernels/cuda/scan.cuh"
#include "kernels/cuda/vectors.cuh"
#include "kernels/layer.h"

template <int THREADS>
struct Histogram {
  int32_t next_row[MG_MAX_LAYER_EXPERTS]; // At first, the slots before the CTA's.
  int32_t later[MG_MAX_LAYER_EXPERTS];    // The other slots.
  int32_t rows[THREADS];                  // Of the slots that were placed last.
  int32_t warp_totals[THREADS / 32];
};

// The last CTA has the fewest tokens, so it writes the tables that go by expert.
MG_DEVICE bool writes_index() {
  return blockIdx.x == gridDim.x - 1;
}

// For a whole CTA, after a barrier. w13 reads the index as soon as it starts.
MG_DEVICE void let_w13_start() {
  if (writes_index() && threadIdx.x == blockDim.x - 1) {
    __threadfence();
    let_next_kernel_start();
  }
}

template <int THREADS>
MG_DEVICE void clear_histogram(Histogram<THREADS> &histogram, int32_t experts) {
#pragma unroll 1
  for (int32_t expert = (int32_t)threadIdx.x; expert < experts; expert += THREADS)
    histogram.next_row[expert] = histogram.later[expert] = 0;
  __syncthreads();
}

// Calls visit(slot, expert) for those of every STEP-th slot that have a local expert, with BATCH
// loads in flight.
template <int BATCH, int STEP, class Visit>
MG_DEVICE void for_each_local_slot(const mg_layer &layer, const mg_router &router, Span slots,
                                   Visit visit) {
#pragma unroll 1
  for (int32_t first = slots.begin; first < slots.end; first += BATCH * STEP) {
    int64_t ids[BATCH];
    int32_t experts[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      ids[i] = mg_slot_id(&router, mg_min(first + i * STEP, slots.end - 1));
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      experts[i] = mg_local_expert(&router, layer.experts, ids[i]);
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      if (first + i * STEP < slots.end && experts[i] >= 0)
        visit(first + i * STEP, experts[i]);
  }
}

template <int THREADS>
MG_DEVICE void count_ids(const mg_layer &layer, const mg_router &router, Span slots,
                         int32_t my_first_slot, Histogram<THREADS> &histogram) {
  constexpr int BATCH = THREADS > 256 ? 8 : 2;
  for_each_local_slot<BATCH, THREADS>(
      layer, router, {slots.begin + (int32_t)threadIdx.x, slots.end},
      [&](int32_t slot, int32_t expert) {
        atomicAdd((slot < my_first_slot ? histogram.next_row : histogram.later) + expert, 1);
      });
}

// A router with constant fields makes a loop without branches.
template <int THREADS>
MG_DEVICE void count_slots(const mg_layer &layer, const mg_router &router, Span slots,
                           int32_t my_first_slot, Histogram<THREADS> &histogram) {
  const auto unmapped = [&](mg_type ids) {
    return mg_router{router.top_k,       ids, router.weight_type, router.ids, router.weights,
                     router.first_expert};
  };
  if (router.map)
    count_ids(layer, router, slots, my_first_slot, histogram);
  else if (router.id_type == MG_INT64)
    count_ids(layer, unmapped(MG_INT64), slots, my_first_slot, histogram);
  else
    count_ids(layer, unmapped(MG_INT32), slots, my_first_slot, histogram);
  __syncthreads();
}

// Of this thread's `experts`, and of all before them.
template <int THREADS>
MG_DEVICE Span count_rows(const mg_layer &layer, Span experts, Histogram<THREADS> &histogram) {
  int32_t rows = 0;
#pragma unroll 1
  for (int32_t expert = experts.begin; expert < experts.end; expert++)
    rows += histogram.next_row[expert] + histogram.later[expert];
  const int32_t slots = layer.tokens * layer.router.top_k;
  const int32_t before = sum_before<THREADS>(rows, slots, histogram.warp_totals);
  return {before, before + rows};
}

// These two are for a whole CTA.
template <int THREADS>
MG_DEVICE bool has_counted_too_many(const mg_layer &layer, Histogram<THREADS> &histogram) {
  const Span rows = count_rows(layer, my_span<THREADS>(layer.experts), histogram);
  return __syncthreads_or(rows.end > layer.max_rows);
}

// Each warp counts the rows of a span of the tokens from `begin` on, and the lot takes those that
// fit.
template <int THREADS>
MG_DEVICE int32_t find_lot_end(const mg_layer &layer, int32_t begin,
                               Histogram<THREADS> &histogram) {
  const int32_t top_k = layer.router.top_k;
  const int32_t span = mg_ceil_div(layer.tokens - begin, THREADS / 32);
  const int32_t first = begin + (int32_t)threadIdx.x / 32 * span;
  const int32_t end_slot = mg_min(first + span, layer.tokens) * top_k;
  int32_t rows = 0;
  for_each_local_slot<8, 32>(layer, layer.router, {first * top_k + (int32_t)lane_id(), end_slot},
                             [&](int32_t, int32_t) { rows++; });
  __syncwarp();
  rows += sum_before<THREADS>(rows, layer.tokens * top_k, histogram.warp_totals);
  const int32_t spans = __syncthreads_count(lane_id() == 31 && rows <= layer.max_rows);
  return mg_min(begin + mg_max(spans * span, layer.lot_tokens), layer.tokens);
}

template <int THREADS>
MG_DEVICE void find_first_rows(const mg_layer &layer, Histogram<THREADS> &histogram) {
  const Span experts = my_span<THREADS>(layer.experts);
  int32_t row = count_rows(layer, experts, histogram).begin;
#pragma unroll 1
  for (int32_t expert = experts.begin; expert < experts.end; expert++) {
    if (writes_index())
      layer.tables.offsets[expert] = mg_min(row, layer.max_rows);
    row = (histogram.next_row[expert] += row) + histogram.later[expert];
  }
  if (writes_index() && threadIdx.x == THREADS - 1) {
    layer.tables.offsets[layer.experts] = mg_min(row, layer.max_rows);
    if (row > layer.max_rows && layer.status)
      atomicOr(layer.status, MG_STATUS_CLAMPED);
  }
  __syncthreads();
}

// The next row of `expert` for each of the first `warps` warps' threads, in their order, so that a
// row's place never depends on timing.
MG_DEVICE int32_t take_row(int32_t *next_row, int32_t expert, int32_t warps) {
  const uint32_t alike = __match_any_sync(ALL_LANES, expert);
  const int32_t rank = __popc(alike & ((1U << lane_id()) - 1));
  int32_t first = 0;
#pragma unroll 1
  for (int32_t turn = 0; turn < warps; turn++) {
    if (turn == threadIdx.x / 32 && expert >= 0 && rank == 0) {
      first = next_row[expert];
      next_row[expert] += __popc(alike);
    }
    __syncthreads();
  }
  first = __shfl_sync(ALL_LANES, first, __ffs((int32_t)alike) - 1);
  return expert < 0 ? MG_SKIPPED : first + rank;
}

MG_DEVICE float load_router_weight(const mg_router &router, int32_t slot) {
  if (router.weight_type == MG_FP32)
    return ((const float *)router.weights)[slot];
  const uint16_t bits = ((const uint16_t *)router.weights)[slot];
  return router.weight_type == MG_FP16 ? unpack_pair<MG_FP16>(bits).x
                                       : unpack_pair<MG_BF16>(bits).x;
}

// For a whole CTA, and at most a slot for each thread. Their rows are left in the histogram, and
// written to the tables by the CTA that `records` them.
template <int THREADS>
MG_DEVICE void place_tokens(const mg_layer &layer, const mg_router &router, Span tokens,
                            bool records, Histogram<THREADS> &histogram) {
  const int32_t top_k = router.top_k;
  const int32_t slots = (tokens.end - tokens.begin) * top_k;
  const int32_t slot = tokens.begin * top_k + (int32_t)threadIdx.x;
  const bool mine = (int32_t)threadIdx.x < slots;
  const float weight = mine ? load_router_weight(router, slot) : 0;
  const int32_t expert =
      mine ? mg_local_expert(&router, layer.experts, mg_slot_id(&router, slot)) : -1;
  const int32_t row =
      mg_row_or_dropped(&layer, take_row(histogram.next_row, expert, mg_ceil_div(slots, 32)));
  histogram.rows[threadIdx.x] = row; // take_row's barriers come after the last use of the old one.
  __syncthreads();
  if (records && mine)
    layer.tables.slots[slot] = {row, weight};
  if (records && row >= 0) {
    layer.tables.row_tokens[row] = mg_div(slot, top_k);
    layer.tables.row_weights[row] = weight;
  }
}

#endif

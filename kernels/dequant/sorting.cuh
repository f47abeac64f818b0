// Orders the segments by the height of their tiles, for schedule/balance.h.
#ifndef MG_KERNELS_DEQUANT_SORTING_CUH
#define MG_KERNELS_DEQUANT_SORTING_CUH

#include "kernels/dequant/pipeline.cuh"
#include "kernels/schedule/balance.h"

// It takes the upper half of Shared's tiles_before.
template <class S>
MG_DEVICE auto *segment_order(S &shared) {
  static_assert(2 * MG_SORTED_SEGMENTS <= MG_DEALT_SEGMENTS);
  return shared.tiles_before + MG_SORTED_SEGMENTS + 1;
}

// For all consumers. It is a stable counting sort, in which a warp counts runs of 32 segments.
template <class K>
MG_DEVICE void sort_segments(Shared<K> &shared, const TileSource &source) {
  constexpr int32_t RUNS = MG_SORTED_SEGMENTS / 32, MINE = RUNS / K::CONSUMER_WARPS;
  constexpr int32_t EMPTY = K::ROWS / MG_DEQUANT_HEIGHT_STEP; // The last key. The tallest have 0.
  static_assert((EMPTY + 1) * RUNS <= K::CONSUMER_THREADS);
  const mg_tiling tiling = tiling_of<K>(source);
  const auto thread = (int32_t)threadIdx.x, last = source.routing.experts - 1;
  int32_t *order = segment_order(shared), *counts = shared.tiles_before; // By key and run.
  int32_t keys[MINE];
#pragma unroll
  for (int32_t i = 0, number = thread; i < MINE; i++, number += K::CONSUMER_THREADS) {
    const mg_segment segment = mg_expert_segment(&source.routing, mg_min(number, last));
    keys[i] = EMPTY - mg_tallest_units(&tiling, number <= last ? segment.end - segment.begin : 0);
  }
  counts[thread] = 0;
  K::sync();

  int32_t *places[MINE], ranks[MINE];
#pragma unroll
  for (int32_t i = 0; i < MINE; i++) {
    const uint32_t alike = __match_any_sync(ALL_LANES, keys[i]);
    places[i] = counts + (keys[i] * RUNS + i * K::CONSUMER_WARPS + thread / 32);
    ranks[i] = __popc(alike & ((1U << lane_id()) - 1));
    if (ranks[i] == 0)
      *places[i] = __popc(alike);
  }
  K::sync();
  counts[thread] =
      sum_before<K::CONSUMER_THREADS>(counts[thread], MG_SORTED_SEGMENTS, shared.warp_totals);
  K::sync();
#pragma unroll
  for (int32_t i = 0; i < MINE; i++)
    order[*places[i] + ranks[i]] = thread + i * K::CONSUMER_THREADS;
  K::sync();
}

// Inlined, it would move the consumers' cursors out of uniform registers.
template <class K>
__device__ __noinline__ void number_by_height(TileSource source) {
  Shared<K> &shared = Pipeline<K>::control();
  sort_segments(shared, source);
  number_tiles(Pipeline<K>{}, source, source.routing.experts, shared.tiles_before,
               segment_order(shared));
}

#endif

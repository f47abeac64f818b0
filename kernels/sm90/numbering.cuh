// Numbers the tiles of all segments, with the first THREADS threads of a CTA.
#ifndef MG_KERNELS_SM90_NUMBERING_CUH
#define MG_KERNELS_SM90_NUMBERING_CUH

#include "kernels/sm90/params.h"
#include "kernels/sm90/ptx.cuh"

struct Span {
  int32_t begin;
  int32_t end;
};

// This thread's part of [0, count). Parts follow each other in the order of the threads.
template <int THREADS>
MG_DEVICE Span my_span(int32_t count) {
  const int32_t length = mg_ceil_div(count, THREADS);
  const int32_t first = mg_min((int32_t)threadIdx.x * length, count);
  return {first, mg_min(first + length, count)};
}

// The sum of `value` over the threads before this one, saturated at `limit` (below 2^26).
template <int THREADS>
MG_DEVICE int32_t sum_before(int32_t value, int32_t limit, int32_t *warp_totals) {
  const uint32_t lane = lane_id();
  const uint32_t warp = threadIdx.x / 32;
  const int32_t warp_total = warp_sum(value);
  if (lane == 0)
    warp_totals[warp] = mg_min(warp_total, limit);
  int32_t through = value;
#pragma unroll
  for (uint32_t distance = 1; distance < 32; distance *= 2) {
    const int32_t earlier = __shfl_up_sync(ALL_LANES, through, distance);
    through += lane >= distance ? earlier : 0;
  }
  named_sync<1, THREADS>();
  const int32_t earlier_warps = warp_sum(lane < warp ? warp_totals[lane] : 0);
  return mg_min(mg_min(earlier_warps, limit) + mg_min(through - value, limit), limit);
}

MG_DEVICE mg_segment segment_at(const mg_sm90_params &params, int32_t index) {
  return params.table.segments ? params.table.segments[index]
                               : mg_expert_segment(&params.gemm.routing, index);
}

// Fills tiles_before[0] to tiles_before[segments], and reports a corrupt index.
template <int THREADS>
MG_DEVICE void number_tiles(const mg_sm90_params &params, const mg_tiling &tiling, int32_t segments,
                            int32_t *tiles_before, int32_t *warp_totals) {
  const Span span = my_span<THREADS>(segments);
  int32_t blocks = 0;
  bool clamped = false;
#pragma unroll 1
  for (int32_t i = span.begin; i < span.end; i++) {
    const mg_segment segment = segment_at(params, i);
    blocks =
        mg_min(blocks + mg_block_count(&tiling, segment.end - segment.begin), params.max_blocks);
    tiles_before[i + 1] = blocks;
    clamped |= segment.clamped;
  }
  const int32_t earlier = sum_before<THREADS>(blocks, params.max_blocks, warp_totals);
#pragma unroll 1
  for (int32_t i = span.begin; i < span.end; i++)
    tiles_before[i + 1] =
        mg_min(tiles_before[i + 1] + earlier, params.max_blocks) * tiling.col_tiles;
  if (threadIdx.x == 0)
    tiles_before[0] = 0;
  if (clamped && params.gemm.status && blockIdx.x == 0)
    atomicOr(params.gemm.status, MG_STATUS_CLAMPED);
}

#endif

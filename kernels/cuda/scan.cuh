// Prefix sums by the first THREADS threads of a CTA. They meet at named barrier 1.
#ifndef MG_KERNELS_CUDA_SCAN_CUH
#define MG_KERNELS_CUDA_SCAN_CUH

#include "kernels/cuda/threads.cuh"
#include "scales/portable.h"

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

// The sum of `value` over the threads before this one, saturated at `limit`. Either that is
// below 2^26, or no sum passes it.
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

#endif

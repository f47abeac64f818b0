// Zeroes the counters of the queue and of split tiles, from within the kernel that uses them.
#ifndef MG_KERNELS_SM90_COUNTERS_CUH
#define MG_KERNELS_SM90_COUNTERS_CUH

#include "kernels/cuda/latch.cuh"
#include "kernels/sm90/pipeline.cuh"

// For one whole warp of every CTA.
template <class K>
MG_DEVICE void open_counters(const Pipeline<K> &pipe, const mg_sm90_params &params) {
  if (!params.counter_count)
    return;
  const bool first = __any_sync(ALL_LANES, lane_id() == 0 && claim_latch(params.latch));
  if (first)
    for (int32_t i = (int32_t)lane_id(); i < params.counter_count; i += 32)
      params.counters[i] = 0;
  __syncwarp();
  if (lane_id() == 0) {
    pass_latch(params.latch, first, gridDim.x);
    barrier_arrive(pipe.zeroed());
  }
  __syncwarp();
}

#endif

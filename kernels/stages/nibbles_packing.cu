// Packs and unpacks NVFP4, INT4 and UINT4 weights.
#include "kernels/cuda/threads.cuh"
#include "kernels/stages/entries.h"
#include "scales/formats/nibbles_packing.h"

constexpr int THREADS = 256;
constexpr int CTAS = 4;

template <bool UNPACKS>
static __global__ __launch_bounds__(THREADS) void convert(const __grid_constant__ mg_packing job) {
  const int64_t threads = (int64_t)gridDim.x * THREADS;
  for (int64_t item = (int64_t)blockIdx.x * THREADS + threadIdx.x; item < mg_nibble_items(&job);
       item += threads)
    if constexpr (!UNPACKS)
      mg_pack_item(&job, item);
    else if (!mg_unpack_item(&job, item) && job.status)
      atomicOr(job.status, MG_STATUS_NOT_PACKED);
}

mg_stage_entry mg_nibbles_packing_entry(bool unpacks) {
  return {(const void *)(unpacks ? convert<true> : convert<false>), THREADS, CTAS, 0};
}

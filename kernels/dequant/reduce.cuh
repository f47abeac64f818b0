// Adds up the slices of a tile that stream-K has split. Every slice stores its sums, and the last
// to arrive adds them all in the order of k, so that none waits for a CTA that may not be running.
#ifndef MG_KERNELS_DEQUANT_REDUCE_CUH
#define MG_KERNELS_DEQUANT_REDUCE_CUH

#include "kernels/cuda/latch.cuh"
#include "kernels/dequant/mainloop.cuh"

// The barriers on either side extend one thread's release and acquire to the whole CTA.
template <class K>
MG_DEVICE bool arrive_last(const mg_dequant_params &params, const mg_slice &slice) {
  uint64_t *counter = counter_of(params, slice);
  sync_consumers<K>();
  const bool is_last =
      threadIdx.x == 0 && count_arrival(counter) == latch_tag(counter) + slice.peers - 1;
  if (is_last)
    *counter = 0;
  __syncwarp();
  return warp_uniform(named_any<CONSUMERS, K::CONSUMER_THREADS>(is_last));
}

// Calls visit(four sums, where a partial sum has them).
template <class K, int HEIGHT, class Visit>
MG_DEVICE void for_each_four(const mg_dequant_params &params, int32_t partial,
                             Sums<K, HEIGHT> &sums, Visit visit) {
  float4 *mine =
      (float4 *)(params.partials + (int64_t)partial * params.partial_floats) + thread_id_here();
#pragma unroll
  for (int i = 0; i < Sums<K, HEIGHT>::COUNT / 4; i++)
    visit(sums.of[0] + 4 * i, mine + i * K::CONSUMER_THREADS);
}

// Returns whether `sums` now holds the whole tile.
template <class K, int HEIGHT>
MG_DEVICE bool add_slices(const mg_dequant_params &params, const mg_slice &slice,
                          Sums<K, HEIGHT> &sums) {
  for_each_four(params, slice.partial, sums, [](float *four, float4 *place) {
    __stcg(place, {four[0], four[1], four[2], four[3]});
    four[0] = four[1] = four[2] = four[3] = 0;
  });
  if (!arrive_last<K>(params, slice))
    return false;

  constexpr int32_t IN_FLIGHT = mg_clamp(64 / Sums<K, HEIGHT>::COUNT, 1, 8);
  const int32_t end = slice.first_partial + slice.peers;
#pragma unroll 1
  for (int32_t first = slice.first_partial; first < end; first += IN_FLIGHT)
#pragma unroll
    for (int32_t i = 0; i < IN_FLIGHT; i++)
      for_each_four(params, first + i, sums, [&](float *four, const float4 *place) {
        const float4 theirs = i == 0 || first + i < end ? __ldcg(place) : float4{};
        four[0] += theirs.x, four[1] += theirs.y, four[2] += theirs.z, four[3] += theirs.w;
      });
  return true;
}

#endif

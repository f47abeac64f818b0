// Adds up the slices of a tile that stream-K has split. Every slice stores its sums, and the last
// to arrive adds them all in the order of k, so that none waits for a CTA that may not be running.
//
// The Team is the CTA's first threads, which hold the sums. It has a barrier for them, and one
// that tells whether `any` of them votes. Each has SPARE_REGISTERS for loads in flight.
#ifndef MG_KERNELS_CUDA_SLICES_CUH
#define MG_KERNELS_CUDA_SLICES_CUH

#include "kernels/cuda/ampere.cuh"
#include "kernels/cuda/latch.cuh"
#include "kernels/dealing.h"

// One slice of one tile.
struct Job {
  mg_tile tile;
  mg_slice slice;
};

// Counts the slices of a split tile. It is a latch, which each job claims before it adds.
MG_DEVICE uint64_t *counter_of(const mg_deal &deal, const mg_slice &slice) {
  const uint32_t line = (uint32_t)slice.counter / MG_LINE_COUNTERS;
  const uint32_t offset = line * MG_KEPT_LINE_STRIDE;
  return (uint64_t *)(deal.counter_lines + offset) + (uint32_t)slice.counter % MG_LINE_COUNTERS;
}

// The barriers on either side extend one thread's release and acquire to the whole team.
template <class Team>
MG_DEVICE bool arrive_last(const mg_deal &deal, const mg_slice &slice) {
  uint64_t *counter = counter_of(deal, slice);
  Team::sync();
  const bool is_last =
      threadIdx.x == 0 && count_arrival(counter) == latch_tag(counter) + slice.peers - 1;
  if (is_last)
    *counter = 0;
  __syncwarp();
  return warp_uniform(Team::any(is_last));
}

// Calls visit(four sums, where a partial sum has them).
template <int COUNT, class Visit>
MG_DEVICE void for_each_four(const mg_deal &deal, int32_t partial, float *sums, Visit visit) {
  const uint32_t thread = thread_id_here();
  float4 *mine = (float4 *)(deal.partials + (int64_t)partial * deal.partial_floats) +
                 (thread / 32 * 8 * COUNT + thread % 32);
#pragma unroll
  for (int i = 0; i < COUNT; i += 4, mine += 32)
    visit(sums + i, mine);
}

// Returns whether each thread's COUNT `sums` are now those of the whole tile.
template <class Team, int COUNT>
MG_DEVICE bool add_slices(const mg_deal &deal, const mg_slice &slice, float *sums) {
  for_each_four<COUNT>(deal, slice.partial, sums, [](float *four, float4 *place) {
    __stcg(place, {four[0], four[1], four[2], four[3]});
    four[0] = four[1] = four[2] = four[3] = 0;
  });
  if (!arrive_last<Team>(deal, slice))
    return false;

  constexpr int32_t IN_FLIGHT = mg_clamp(Team::SPARE_REGISTERS / COUNT, 1, 8);
  const int32_t end = slice.first_partial + slice.peers;
#pragma unroll 1
  for (int32_t first = slice.first_partial; first < end; first += IN_FLIGHT)
#pragma unroll
    for (int32_t i = 0; i < IN_FLIGHT; i++)
      for_each_four<COUNT>(deal, first + i, sums, [&](float *four, const float4 *place) {
        const float4 theirs = i == 0 || first + i < end ? __ldcg(place) : float4{};
        four[0] += theirs.x, four[1] += theirs.y, four[2] += theirs.z, four[3] += theirs.w;
      });
  return true;
}

#endif

// Adds up the partial sums of a tile: those of a CTA's K groups, and those of stream-K's slices.
// Both keep each value in the thread that computed it, and add in a fixed order.
#ifndef MG_KERNELS_SM90_REDUCE_CUH
#define MG_KERNELS_SM90_REDUCE_CUH

#include "kernels/sm90/pipeline.cuh"

// The threads of the first K group, which end up with the tile's sums.
template <class K>
constexpr int OWNER_THREADS = K::N_GROUPS * MG_GROUP_THREADS;

template <class K>
MG_DEVICE bool owns_sums(uint32_t group) {
  return K::K_GROUPS == 1 || group < K::N_GROUPS;
}

template <class K>
MG_DEVICE void sync_owners() {
  named_sync<OWNERS, OWNER_THREADS<K>>();
}

template <class K, int VALUES>
MG_DEVICE void add_k_groups(Control<K> &control, uint32_t group, float (&sums)[VALUES]) {
  static_assert(K::K_GROUPS == 2);
  float *exchange = control.k_group_sums + threadIdx.x % OWNER_THREADS<K>;
  if (!owns_sums<K>(group)) {
#pragma unroll
    for (int i = 0; i < VALUES; i++)
      exchange[i * OWNER_THREADS<K>] = sums[i];
  }
  sync_consumers<K>();
  if (owns_sums<K>(group)) {
#pragma unroll
    for (int i = 0; i < VALUES; i++)
      sums[i] += exchange[i * OWNER_THREADS<K>];
  }
  sync_consumers<K>();
}

MG_DEVICE float4 *my_partial(const mg_sm90_params &params, int32_t partial) {
  return (float4 *)(params.partials + (int64_t)partial * params.partial_floats) + thread_id_here();
}

// Counts this CTA's slice, and tells whether all the others came before it.
template <class K>
MG_DEVICE bool arrive_last(const Pipeline<K> &pipe, const mg_sm90_params &params,
                           const mg_slice &slice) {
  int32_t &last = pipe.job_slot().arrived_last;
  sync_owners<K>();
  // The barriers on either side extend this thread's release and acquire to the whole CTA.
  if (threadIdx.x == 0) {
    barrier_wait(pipe.zeroed(), 0);
    last = count_arrival(params.counters + 1 + slice.counter) == slice.peers - 1;
  }
  sync_owners<K>();
  return warp_uniform(last);
}

// Every slice stores its sums, and the last to arrive adds them all, so that none ever waits for a
// CTA that may not be running. Returns whether `sums` now holds the whole tile.
//
// The tile lacks the last `absent` rows of `sums`, at most MOST_ABSENT.
template <int MOST_ABSENT, class K, int VALUES>
MG_DEVICE bool add_slices(const Pipeline<K> &pipe, const mg_sm90_params &params,
                          const mg_slice &slice, int32_t absent, float (&sums)[VALUES]) {
  const auto present = [&](int i) {
    return 2 * (VALUES - i) > MOST_ABSENT || 2 * (VALUES - i) > absent;
  };
  // A vector store fixes which registers hold the sums. With the pairs swapped, each sum is in the
  // other register bank from the product that promotion adds to it.
  float4 *mine = my_partial(params, slice.partial);
#pragma unroll
  for (int i = 0; i < VALUES; i += 4) {
    if (present(i))
      __stcg(mine + i / 4 * OWNER_THREADS<K>, {sums[i + 1], sums[i], sums[i + 3], sums[i + 2]});
    sums[i] = sums[i + 1] = sums[i + 2] = sums[i + 3] = 0;
  }
  if (!arrive_last(pipe, params, slice))
    return false;

  constexpr int PEERS_IN_FLIGHT = VALUES <= 16 ? 4 : 1;
  const int32_t end = slice.first_partial + slice.peers;
#pragma unroll PEERS_IN_FLIGHT
  for (int32_t partial = slice.first_partial; partial < end; partial++) {
    const float4 *theirs = my_partial(params, partial);
#pragma unroll
    for (int i = 0; i < VALUES; i += 4) {
      const float4 four = present(i) ? __ldcg(theirs + i / 4 * OWNER_THREADS<K>) : float4{};
      sums[i] += four.y;
      sums[i + 1] += four.x;
      sums[i + 2] += four.w;
      sums[i + 3] += four.z;
    }
  }
  return true;
}

#endif

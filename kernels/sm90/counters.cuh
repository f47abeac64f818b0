// Zeroes the counters in a dirty workspace, from within the kernel that uses them. A memset would
// break the chain of dependent launches, and a kernel of its own costs the host 4 us.
//
// The first word of the workspace is a gate. It holds garbage until the first CTA to come claims it
// with a 54-bit tag, and from then on counts the CTAs that have passed. That CTA zeroes the
// counters and passes first, so the others wait only for one that is running. The last takes the
// tag away. Garbage could be taken for the tag once in 2^54 runs.
#ifndef MG_KERNELS_SM90_COUNTERS_CUH
#define MG_KERNELS_SM90_COUNTERS_CUH

#include "kernels/sm90/pipeline.cuh"

constexpr int GATE_COUNT_BITS = 10;
static_assert(MG_MAX_WORKERS < 1 << GATE_COUNT_BITS);

// It depends on the address, so that a copy of a workspace in use is garbage anywhere else.
MG_DEVICE uint64_t gate_tag(const uint64_t *gate) {
  constexpr uint64_t SCRAMBLED = 0x9E3779B97F4A7C15;
  return (SCRAMBLED ^ (uintptr_t)gate) << GATE_COUNT_BITS;
}

MG_DEVICE bool claim_gate(uint64_t *gate) {
  const uint64_t seen = load_relaxed(gate);
  const bool tagged = (seen ^ gate_tag(gate)) >> GATE_COUNT_BITS == 0;
  return !tagged && compare_and_swap(gate, seen, gate_tag(gate)) == seen;
}

// For one whole warp of every CTA.
template <class K>
MG_DEVICE void open_counters(const Pipeline<K> &pipe, const mg_sm90_params &params) {
  if (!params.counter_count)
    return;
  uint64_t *gate = params.gate;
  const bool first = __any_sync(ALL_LANES, lane_id() == 0 && claim_gate(gate));
  if (first)
    for (int32_t i = (int32_t)lane_id(); i < params.counter_count; i += 32)
      params.counters[i] = 0;
  __syncwarp();
  if (lane_id() == 0) {
    while (!first && load_relaxed(gate) == gate_tag(gate)) {
    }
    if (count_arrival(gate) == gate_tag(gate) + gridDim.x - 1)
      *gate = 0;
    barrier_arrive(pipe.zeroed());
  }
  __syncwarp();
}

#endif

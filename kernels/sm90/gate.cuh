// Lets the first CTA to come prepare a part of a dirty workspace for the others. A memset would
// break the chain of dependent launches, and a kernel of its own costs the host 4 us.
//
// A gate is a word of the workspace. It holds garbage until that CTA claims it with a 54-bit tag,
// and from then on counts the CTAs that have passed. That CTA does the work and passes first, so
// the others wait only for one that is running. The last takes the tag away. Garbage could be taken
// for the tag once in 2^54 runs. An old tag cannot come back, since a gate is in a kept line: see
// arena.h.
#ifndef MG_KERNELS_SM90_GATE_CUH
#define MG_KERNELS_SM90_GATE_CUH

#include "kernels/sm90/ptx.cuh"
#include "kernels/schedule/stream_k.h"

constexpr int GATE_COUNT_BITS = 10;
static_assert(MG_MAX_WORKERS < 1 << GATE_COUNT_BITS);

// It depends on the address, so that a copy of a workspace in use is garbage anywhere else.
MG_DEVICE uint64_t gate_tag(const uint64_t *gate) {
  constexpr uint64_t SCRAMBLED = 0x9E3779B97F4A7C15;
  return (SCRAMBLED ^ (uintptr_t)gate) << GATE_COUNT_BITS;
}

// One thread of each CTA that takes part calls this, which tells whether it came first, and then
// pass_gate with the number of those CTAs.
MG_DEVICE bool claim_gate(uint64_t *gate) {
  // Other code may have discarded it. It can then read differently each time, with no winner.
  for (uint64_t seen = load_relaxed(gate); (seen ^ gate_tag(gate)) >> GATE_COUNT_BITS;) {
    const uint64_t expected = seen;
    seen = compare_and_swap(gate, expected, gate_tag(gate));
    if (seen == expected)
      return true;
  }
  return false;
}

MG_DEVICE void pass_gate(uint64_t *gate, bool first, uint32_t ctas) {
  while (!first && load_relaxed(gate) == gate_tag(gate)) {
  }
  if (count_arrival(gate) == gate_tag(gate) + ctas - 1)
    *gate = 0;
}

#endif

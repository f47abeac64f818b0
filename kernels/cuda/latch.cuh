// Lets the first CTA to come prepare a part of a dirty workspace for the others. A memset would
// break the chain of dependent launches, and a kernel of its own costs the host 4 us.
//
// A latch is a word of the workspace. It holds garbage until that CTA claims it with a 54-bit tag,
// and from then on counts the CTAs that have passed. That CTA does the work and passes first, so
// the others wait only for one that is running. The last takes the tag away. Garbage could be taken
// for the tag once in 2^54 runs. An old tag cannot come back, since a latch is in a kept line: see
// arena.h.
#ifndef MG_KERNELS_CUDA_LATCH_CUH
#define MG_KERNELS_CUDA_LATCH_CUH

#include "kernels/cuda/atomics.cuh"
#include "kernels/schedule/stream_k.h"

constexpr int LATCH_COUNT_BITS = 10;
static_assert(MG_MAX_WORKERS < 1 << LATCH_COUNT_BITS);

// It depends on the address, so that a copy of a workspace in use is garbage anywhere else.
MG_DEVICE uint64_t latch_tag(const uint64_t *latch) {
  constexpr uint64_t SCRAMBLED = 0x9E3779B97F4A7C15;
  return (SCRAMBLED ^ (uintptr_t)latch) << LATCH_COUNT_BITS;
}

// One thread of each CTA that takes part calls this, which tells whether it came first, and then
// pass_latch with the number of those CTAs.
MG_DEVICE bool claim_latch(uint64_t *latch) {
  // Other code may have discarded it. It can then read differently each time, with no winner.
  for (uint64_t seen = load_relaxed(latch); (seen ^ latch_tag(latch)) >> LATCH_COUNT_BITS;) {
    const uint64_t expected = seen;
    seen = compare_and_swap(latch, expected, latch_tag(latch));
    if (seen == expected)
      return true;
  }
  return false;
}

MG_DEVICE void pass_latch(uint64_t *latch, bool first, uint32_t ctas) {
  while (!first && load_relaxed(latch) == latch_tag(latch)) {
  }
  if (count_arrival(latch) == latch_tag(latch) + ctas - 1)
    *latch = 0;
}

#endif

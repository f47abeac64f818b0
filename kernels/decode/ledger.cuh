// Sees to it that every share of the up phase is done once, even if its CTA has not started.
//
// A CTA takes its own share as it starts. One that has finished takes any share that nobody has,
// so it waits only for CTAs that are running. A word is marked while it holds the latch's tag. Thus
// a dirty ledger needs no opening, and the last CTA to leave takes the marks away.
//
// Every trip to L2 waits behind the weights that are on their way, for a microsecond and more. Only
// two lie between the phases: the mark's, and the look that finds it.
#ifndef MG_KERNELS_DECODE_LEDGER_CUH
#define MG_KERNELS_DECODE_LEDGER_CUH

#include "kernels/arena.h"
#include "kernels/cuda/ampere.cuh"
#include "kernels/cuda/latch.cuh"
#include "kernels/one_launch.h"

constexpr int32_t ALL_DONE = -1;

struct __align__(16) Marks {
  uint64_t taken;
  uint64_t done;
};

constexpr uint32_t LINE_SHARES = LINE_BYTES / sizeof(Marks);
static_assert(MG_ONE_LAUNCH_CTAS < 1 << LATCH_COUNT_BITS &&
              1 + MG_ONE_LAUNCH_CTAS / LINE_SHARES == MG_LEDGER_LINES);

// For a whole warp.
struct Ledger {
  char *lines; // Kept ones: the latch's, and then the shares'.

  MG_DEVICE uint64_t *latch() const { return (uint64_t *)lines; }
  MG_DEVICE uint64_t tag() const { return latch_tag(latch()); }

  MG_DEVICE Marks &marks(uint32_t share) const {
    const uint32_t line = (1 + share / LINE_SHARES) * MG_KEPT_LINE_STRIDE;
    return ((Marks *)(lines + line))[share % LINE_SHARES];
  }

  MG_DEVICE bool take(uint32_t share) const {
    return __any_sync(ALL_LANES, lane_id() == 0 && exchange(&marks(share).taken, tag()) != tag());
  }

  MG_DEVICE void enter() const {
    if (lane_id() == 0)
      claim_latch(latch());
    __syncwarp();
  }

  MG_DEVICE void finish(uint32_t share) const {
    if (lane_id() == 0)
      store_releasing(&marks(share).done, tag());
    __syncwarp();
  }

  // Takes a further share, or else returns ALL_DONE once every share's activations can be read.
  // CTAs prefer different shares, so that they seldom meet.
  MG_DEVICE int32_t next_share() const {
    constexpr int LOOKS = MG_ONE_LAUNCH_CTAS / 32;
    constexpr int LOOK_BYTES = 32 / LINE_SHARES * MG_KEPT_LINE_STRIDE;
    for (;;) {
      const uint32_t lane = lane_id_here();
      ulonglong2 seen[LOOKS];
#pragma unroll
      for (uint32_t i = 0; i < LOOKS; i++)
        seen[i] = load_pair_relaxed((const char *)&marks(lane) + (size_t)i * LOOK_BYTES);
      bool is_done = true;
      uint32_t preference = 0;
#pragma unroll
      for (uint32_t i = 0, share = lane; i < LOOKS; i++, share += 32) {
        is_done &= share >= gridDim.x || seen[i].y == tag();
        if (share < gridDim.x && seen[i].x != tag())
          preference = max(preference, ~(share ^ blockIdx.x));
      }
      if (__all_sync(ALL_LANES, is_done)) {
        acquire_what_was_seen();
        return ALL_DONE;
      }
      preference = warp_max(preference);
      if (preference && take(~preference ^ blockIdx.x))
        return (int32_t)(~preference ^ blockIdx.x);
    }
  }

  MG_DEVICE void leave() const {
    __syncwarp();
    const bool is_last = lane_id() == 0 && count_arrival(latch()) == tag() + gridDim.x - 1;
    if (!__any_sync(ALL_LANES, is_last))
      return;
    __syncwarp();
    for (uint32_t share = lane_id(); share < gridDim.x; share += 32)
      marks(share) = {};
    if (is_last)
      *latch() = 0;
  }
};

#endif

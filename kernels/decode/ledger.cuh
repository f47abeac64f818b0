// Sees to it that every share of the up phase is done once, even if its CTA has not started.
//
// A CTA begins its own share at once, and meanwhile takes it in the ledger. One that has waited in
// vain takes the share of a CTA that is missing. If that CTA comes after all, it drops its sums.
// So a CTA waits only for those that are running. These functions are for one thread.
#ifndef MG_KERNELS_DECODE_LEDGER_CUH
#define MG_KERNELS_DECODE_LEDGER_CUH

#include "kernels/cuda/latch.cuh"
#include "kernels/one_launch.h"

static_assert(MG_ONE_LAUNCH_CTAS < 1 << LATCH_COUNT_BITS && sizeof(mg_ledger) <= LINE_BYTES);

constexpr int32_t ALL_DONE = -1;
constexpr int PATIENCE =
    12; // Looks at the ledger, by when all CTAs that run have taken their shares.

MG_DEVICE void open_ledger(mg_ledger &ledger) {
  const bool first = claim_latch(&ledger.latch);
  if (first) {
    ledger.done = 0;
    for (uint32_t &word : ledger.taken)
      word = 0;
  }
  pass_latch(&ledger.latch, first, gridDim.x);
}

MG_DEVICE bool take_share(mg_ledger &ledger, uint32_t cta) {
  const uint32_t bit = 1U << cta % 32;
  return !(atomicOr(&ledger.taken[cta / 32], bit) & bit);
}

// Takes a share that nobody has, or returns ALL_DONE if there is none. CTAs look from their own on,
// so that they seldom meet.
MG_DEVICE int32_t take_stray_share(mg_ledger &ledger) {
  uint32_t taken = 0;
  for (uint32_t i = 0, cta = blockIdx.x; i < gridDim.x;
       i++, cta = cta + 1 < gridDim.x ? cta + 1 : 0) {
    if (i == 0 || cta % 32 == 0)
      taken = load_acquiring(&ledger.taken[cta / 32]);
    if (!(taken >> cta % 32 & 1) && take_share(ledger, cta))
      return (int32_t)cta;
  }
  return ALL_DONE;
}

// Returns a further share to do, or else ALL_DONE once every share's activations can be read.
MG_DEVICE int32_t next_share(mg_ledger &ledger, bool has_stood_in) {
  for (int looks = has_stood_in ? PATIENCE : 0; load_acquiring(&ledger.done) < gridDim.x;
       looks += looks <= PATIENCE)
    if (const int32_t cta = looks == PATIENCE ? take_stray_share(ledger) : ALL_DONE;
        cta != ALL_DONE)
      return cta;
  return ALL_DONE;
}

#endif

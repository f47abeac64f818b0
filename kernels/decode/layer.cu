// A whole layer in one launch, for up to 16 tokens, with a CTA on each SM.
//
//     route, and list the live experts     roster.cuh
//     up phase: w13 and the activation     stream.cuh, epilogue.cuh
//     wait for all activations             ledger.cuh
//     down phase: w2 and the weighted sum  the same code as the up phase
//
// rounds.cuh cuts the work up. Going down, a CTA has its output columns for all experts, so nothing
// is left to combine.
#include "kernels/decode/entry.h"
#include "kernels/decode/epilogue.cuh"
#include "kernels/decode/ledger.cuh"

constexpr int CLERK = WARPS; // A further warp, which opens the ledger while the workers begin.
constexpr int ALL_THREADS = THREADS + 32;

struct Shared {
  WarpMemory warps[WARPS];
  PartialColumn partials[PARTIAL_COLUMNS];
  Roster roster;
  bool has_own_share;
  int32_t next_share;
};
static_assert(sizeof(Shared) <= 227 << 10 && RING_BYTES >= MG_MAX_ROUTER_EXPERTS * sizeof(float));

// Returns false, with nothing stored, if it is this CTA's own of the up phase but another took it.
template <class Format>
static MG_DEVICE bool run_share(const Phase &phase, uint32_t cta, Shared &shared) {
  const int32_t warp = (int32_t)threadIdx.x / 32;
  const bool is_own = phase.is_up && cta == blockIdx.x;
  Span left = phase.share(cta);
#pragma unroll 1
  for (bool is_settled = !is_own;; is_settled = true) {
    const Round round = Round::first_of(phase, left);
    left.begin += round.items;
    stream_tiles<Format>(phase, shared.roster, round.stint(phase, warp), shared.warps[warp],
                         shared.partials);
    if (is_own && left.begin == left.end) {
      const Phase down = {phase.job, phase.crowd, false};
      const Stint stint = Round::first_of(down, down.share(cta)).stint(down, warp);
      prefetch_tiles<Format>(down, shared.roster, stint, shared.warps[warp]);
    }
    is_settled ? sync_workers() : named_sync<SHARE_SETTLED, ALL_THREADS>();
    if (is_own && !shared.has_own_share)
      return false;
    finish_round(phase, shared.roster, round, shared.partials);
    sync_workers();
    if (left.begin == left.end)
      return true;
  }
}

template <class Format>
static MG_DEVICE void work(const mg_one_launch &job, Shared &shared) {
  const Crowd crowd =
      take_roster(job.layer, shared.roster, (float *)shared.warps[threadIdx.x / 32].ring);
#pragma unroll 1
  for (int32_t share = (int32_t)blockIdx.x;; share = shared.next_share) {
    const bool is_up = share != ALL_DONE;
    const bool has_run = run_share<Format>({job, crowd, is_up}, is_up ? share : blockIdx.x, shared);
    if (!is_up)
      return;
    if (threadIdx.x == 0) {
      if (has_run)
        count_releasing(&job.ledger->done);
      shared.next_share = next_share(*job.ledger, share != blockIdx.x);
    }
    sync_workers();
  }
}

template <class Format>
static __global__ __launch_bounds__(ALL_THREADS,
                                    1) void one_launch(const __grid_constant__ mg_one_launch job) {
  extern __shared__ __align__(16) uint8_t memory[];
  Shared &shared = (Shared &)memory;
  let_next_kernel_start();
  wait_for_earlier_kernels();
  if (threadIdx.x / 32 != CLERK)
    return work<Format>(job, shared);
  if (lane_id() == 0) {
    open_ledger(*job.ledger);
    shared.has_own_share = take_share(*job.ledger, blockIdx.x);
  }
  __syncwarp();
  named_arrive<SHARE_SETTLED, ALL_THREADS>();
}

mg_decode_entry mg_decode_entry_for(mg_type weights) {
  void (*const kernel)(mg_one_launch) = weights == MG_MXFP4  ? one_launch<Mxfp4Format>
                                        : weights == MG_INT8 ? one_launch<ByteFormat<MG_INT8>>
                                                             : one_launch<ByteFormat<MG_E4M3>>;
  return {(const void *)kernel, ALL_THREADS, sizeof(Shared)};
}

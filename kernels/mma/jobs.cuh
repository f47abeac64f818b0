// The jobs of a CTA. Its first threads find one each, so that the pipeline can run from one job
// into the next without a wait for the index.
#ifndef MG_KERNELS_MMA_JOBS_CUH
#define MG_KERNELS_MMA_JOBS_CUH

#include "kernels/cuda/listing.cuh"
#include "kernels/cuda/slices.cuh"
#include "kernels/mma/params.h"
#include "kernels/operands/atoms.cuh"
#include "kernels/schedule/balance.h"

constexpr int LISTED_JOBS = 64;

// Shared memory starts with this, and the stages follow.
struct Control {
  Job jobs[LISTED_JOBS];                            // One without rows ends them.
  Source sources[MG_MMA_MOST_WARPS][MG_WARP_ATOMS]; // Of the job that each warp loads.
  int32_t jobs_done; // Before those. Registers have no room for it either.
  int32_t warp_totals[MG_MMA_LEAST_WARPS];
  int32_t tiles_before[MG_DEALT_SEGMENTS + 1];
};
static_assert(sizeof(Control) <= MG_MMA_CONTROL_BYTES);

MG_DEVICE uint8_t *shared_memory() {
  extern __shared__ __align__(128) uint8_t memory[];
  return memory;
}

// These two are the CTA as numbering.cuh sees it.
struct FirstWarps {
  static constexpr int CONSUMER_WARPS = MG_MMA_LEAST_WARPS;
  static constexpr int CONSUMER_THREADS = 32 * CONSUMER_WARPS;

  static MG_DEVICE mg_row_cut cut(mg_row_cut given) {
    return {MG_ATOM_TOKENS, given.block_units, 0};
  }
};

template <class>
struct Pipeline {
  static constexpr uint32_t cluster = 1;

  static MG_DEVICE Control &control() { return *(Control *)shared_memory(); }
};

// These two are for the whole CTA.
MG_DEVICE void number_all_tiles(const mg_deal &deal, Control &control) {
  wait_for_index(deal.starts_early);
  if (threadIdx.x == 0)
    control.jobs_done = 0;
  if (threadIdx.x < FirstWarps::CONSUMER_THREADS)
    index_tiles(Pipeline<FirstWarps>{}, deal);
}

MG_DEVICE void list_jobs(const mg_deal &deal, Control &control) {
  __syncthreads();
  if (const auto thread = (int32_t)thread_id_here(); thread < LISTED_JOBS) {
    const TileSource source = tile_source(deal);
    const int32_t *tiles_before = deal.table.count ? deal.table.tiles_before : control.tiles_before;
    const int32_t segments = deal.table.count ? *deal.table.count : source.routing.experts;
    const mg_partition partition =
        mg_partition_tiles(&deal.policy, tiles_before[segments], deal.steps, (int32_t)gridDim.x);
    const mg_slice slice =
        mg_dealt_slice(&partition, false, (int32_t)blockIdx.x, control.jobs_done + thread);
    Job job = {};
    if (thread < LISTED_JOBS - 1 && slice.begin < slice.end) {
      const mg_tiling tiling = tiling_of<FirstWarps>(source);
      const int32_t index = mg_bisect(tiles_before, segments, slice.tile);
      job = {mg_segment_tile(&tiling, segment_at(source, index), slice.tile - tiles_before[index]),
             slice};
    }
    control.jobs[thread] = job;
  }
  __syncthreads();
  if (thread_id_here() == 0)
    control.jobs_done += LISTED_JOBS - 1;
  __syncthreads(); // With eight warps, racecheck at times overlooks the barrier above.
}

#endif

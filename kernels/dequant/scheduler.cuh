// Finds a CTA's jobs. A search takes as long as a job of two steps. But units of work are dealt to
// the CTAs in advance, so the lanes of a warp can search for several at once.
#ifndef MG_KERNELS_DEQUANT_SCHEDULER_CUH
#define MG_KERNELS_DEQUANT_SCHEDULER_CUH

#include "kernels/dequant/sorting.cuh"

// For each of the segments, which are numbered here or in the workspace.
struct Numbering {
  const int32_t *tiles_before;
  int32_t segments;

  template <class K>
  MG_DEVICE Numbering(const Shared<K> &shared, const mg_deal &deal)
      : tiles_before(deal.table.count ? deal.table.tiles_before : shared.tiles_before),
        segments(deal.table.count ? *deal.table.count : deal.gemm.routing.experts) {}
};

// Jobs after the last have no rows.
template <class K>
MG_DEVICE void find_job(const Shared<K> &shared, const mg_deal &deal, int32_t number, Job &job) {
  const mg_slice slice = job.slice =
      mg_dealt_slice(&shared.partition, deal.balances, (int32_t)blockIdx.x, number);
  job.tile.rows = 0;
  if (slice.end <= slice.begin)
    return;
  const Numbering all(shared, deal);
  const TileSource source = tile_source(deal);
  const mg_tiling tiling = tiling_of<K>(source);
  const int32_t place = mg_bisect(all.tiles_before, all.segments, slice.tile);
  const int32_t segment = deal.balances ? segment_order(shared)[place] : place;
  job.tile =
      mg_segment_tile(&tiling, segment_at(source, segment), slice.tile - all.tiles_before[place]);
}

// For a whole warp. It posts the jobs to the other roles, by halves of their ring, and calls
// work(job) for each.
template <class K, class Work>
MG_DEVICE void lead_jobs(Shared<K> &shared, const mg_deal &deal, Work work) {
  constexpr uint32_t BATCH = JOB_SLOTS / 2;
  const Numbering all(shared, deal);
  const mg_partition partition = mg_partition_tiles(&deal.policy, all.tiles_before[all.segments],
                                                    deal.steps, (int32_t)gridDim.x);
  if (lane_id() == 0)
    shared.partition = partition;
  __syncwarp();
#pragma unroll 1
  for (uint32_t number = 0;; number++) {
    if (number % BATCH == 0 && lane_id() < BATCH) {
      const uint32_t mine = number + lane_id();
      const Cursor<JOB_SLOTS> place = {shared.job_ring, mine % JOB_SLOTS, mine / JOB_SLOTS % 2};
      place.wait_until_empty();
      find_job(shared, deal, (int32_t)mine, shared.jobs[place.slot]);
      barrier_arrive(place.full());
    }
    __syncwarp();
    const Job &job = shared.jobs[number % JOB_SLOTS];
    if (!warp_uniform(job.tile.rows))
      return;
    work(job);
  }
}

#endif

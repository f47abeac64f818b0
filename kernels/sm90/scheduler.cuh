// The scheduler: one warp of each cluster, which turns units of work into jobs.
#ifndef MG_KERNELS_SM90_SCHEDULER_CUH
#define MG_KERNELS_SM90_SCHEDULER_CUH

#include "kernels/sm90/numbering.cuh"
#include "kernels/sm90/pipeline.cuh"

// Consumers number the tiles and then meet the scheduler, which has set up the barriers meanwhile.
template <class K>
constexpr int START_THREADS = K::CONSUMER_THREADS + 32;

// The second CTA of a cluster gets the next columns, with partial sums and counters of its own.
template <class K>
MG_DEVICE void send_job_to_peer(const Pipeline<K> &pipe, Job job, int32_t workers) {
  job.tile.col += K::TILE_N;
  job.slice.first_partial += 2 * workers;
  job.slice.partial += 2 * workers;
  job.slice.counter += workers;
  int32_t words[sizeof(Job) / sizeof(int32_t)];
  memcpy(words, &job, sizeof job);

  barrier_expect_in(1, pipe.posted(), sizeof(Job));
#pragma unroll
  for (uint32_t i = 0; i < sizeof(Job) / sizeof(int32_t); i++)
    send_word(1, pipe.job_field(offsetof(JobSlot, job) + i * sizeof(int32_t)), words[i],
              pipe.posted());
}

template <class K>
MG_DEVICE void post_job(Pipeline<K> &pipe, const Job &job, int32_t workers) {
  barrier_wait(pipe.done(), pipe.job_phase() ^ 1);
  if (elect_one()) {
    pipe.job_slot().job = job;
    barrier_arrive(pipe.posted());
    if (pipe.cluster > 1)
      send_job_to_peer(pipe, job, workers);
  }
  pipe.job++;
}

// Lane 0 gets the ticket. Nothing waits for it until it is used.
MG_DEVICE int32_t draw_ticket(const mg_sm90_params &params) {
  return lane_id() == 0 ? atomicAdd(params.counters, 1) : 0;
}

// The launch's tiling, with the kernel's own part as constants, which spares some divisions.
template <class K>
MG_DEVICE mg_tiling tiling_of(const mg_sm90_params &params) {
  mg_tiling tiling = params.tiling;
  tiling.cut = mg_kernel_cut(K::ROWS, K::TALL);
  return tiling;
}

template <class K>
MG_DEVICE Job make_job(const mg_sm90_params &params, const int32_t *tiles_before, int32_t segments,
                       const mg_slice &slice) {
  const mg_tiling tiling = tiling_of<K>(params);
  const int32_t index = mg_find_segment(tiles_before, segments, slice.tile);
  const mg_tile tile =
      mg_segment_tile(&tiling, segment_at(params, index), slice.tile - tiles_before[index]);
  return {tile, slice, mg_tile_height(tile.rows, K::TALL)};
}

template <class K>
MG_DEVICE void schedule_jobs(Pipeline<K> pipe, const mg_sm90_params &params) {
  const mg_segment_table &table = params.table;
  const int32_t segments = table.count ? *table.count : params.gemm.routing.experts;
  const int32_t *tiles_before = table.count ? table.tiles_before : pipe.control().tiles_before;
  named_sync<START_BARRIER, START_THREADS<K>>();
  if (cluster_rank() != 0)
    return;
  const mg_partition partition =
      mg_partition_tiles(&params.policy, tiles_before[segments], params.steps, params.workers);
  // Taking a unit only when it can start keeps neighbouring tiles, which share L2, in step. Very
  // short jobs leave no time for that.
  const bool paced = params.config.queue && params.steps > NOTICE_STEPS;

  const int32_t units = (int32_t)cluster_id() < partition.workers ? mg_unit_total(&partition) : 0;
  for (int32_t unit = (int32_t)cluster_id(); unit < units;) {
    int32_t ticket = params.config.queue && !paced ? draw_ticket(params) : unit;
#pragma unroll 1
    for (int32_t which = 0; which < 2; which++) {
      const mg_slice slice = mg_unit_slice(&partition, unit, which);
      if (slice.end <= slice.begin)
        break;
      post_job(pipe, make_job<K>(params, tiles_before, segments, slice), params.workers);
      if (paced)
        barrier_wait(pipe.hungry(), (pipe.job - 1) % 2);
    }
    if (paced)
      ticket = draw_ticket(params);
    unit = partition.workers + __shfl_sync(ALL_LANES, ticket, 0);
  }
  post_job(pipe, {}, params.workers);
}

#endif

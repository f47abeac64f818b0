// The scheduler: one thread of each cluster, which turns units of work into jobs.
#ifndef MG_KERNELS_SM90_SCHEDULER_CUH
#define MG_KERNELS_SM90_SCHEDULER_CUH

#include "kernels/sm90/numbering.cuh"
#include "kernels/sm90/pipeline.cuh"

// The second CTA of a cluster gets the next columns, with partial sums and counters of its own.
template <class K>
MG_DEVICE void send_job_to_peer(const Pipeline<K> &pipe, Job job, int32_t workers) {
  job.tile.col += K::TILE_N;
  job.slice.first_partial += 2 * workers;
  job.slice.partial += 2 * workers;
  job.slice.counter += workers;
  int32_t words[sizeof(Job) / sizeof(int32_t)];
  memcpy(words, &job, sizeof job);

  const uint32_t to = pipe.field(offsetof(Control<K>, jobs)) + pipe.job_slot() * sizeof(Job);
  barrier_expect_in(1, pipe.posted(), sizeof(Job));
#pragma unroll
  for (uint32_t i = 0; i < sizeof(Job) / sizeof(int32_t); i++)
    send_word(1, to + i * sizeof(int32_t), words[i], pipe.posted());
}

template <class K>
MG_DEVICE void post_job(Pipeline<K> &pipe, const Job &job, int32_t workers) {
  barrier_wait(pipe.done(), pipe.job_phase() ^ 1);
  pipe.control().jobs[pipe.job_slot()] = job;
  barrier_arrive(pipe.posted());
  if (pipe.cluster > 1)
    send_job_to_peer(pipe, job, workers);
  pipe.job++;
}

MG_DEVICE mg_tile find_tile(const mg_sm90_params &params, const int32_t *blocks_before,
                            int32_t segments, int32_t tile) {
  const int32_t col_tiles = params.tiling.col_tiles;
  const int32_t index = mg_find_segment(blocks_before, segments, mg_div(tile, col_tiles));
  return mg_segment_tile(&params.tiling, segment_at(params, index),
                         tile - blocks_before[index] * col_tiles);
}

template <class K>
MG_DEVICE void schedule_jobs(Pipeline<K> pipe, const mg_sm90_params &params) {
  const mg_segment_table &table = params.table;
  const int32_t segments = table.count ? *table.count : params.gemm.routing.experts;
  const int32_t *blocks_before = table.count ? table.blocks_before : pipe.control().blocks_before;
  const mg_partition partition =
      mg_partition_tiles(&params.split, blocks_before[segments] * params.tiling.col_tiles,
                         params.steps, params.workers);

  uint32_t hungry_phase = 0;
  for (int32_t unit = (int32_t)cluster_id(); unit < mg_unit_total(&partition);) {
#pragma unroll 1
    for (int32_t which = 0; which < 2; which++) {
      const mg_slice slice = mg_unit_slice(&partition, unit, which);
      if (slice.end <= slice.begin)
        break;
      post_job(pipe, {find_tile(params, blocks_before, segments, slice.tile), slice},
               params.workers);
      // Taking a unit only when it can start keeps neighbouring tiles, which share L2, in step.
      if (params.config.queue)
        barrier_wait(pipe.hungry(), hungry_phase);
      hungry_phase ^= 1;
    }
    unit = params.workers + (params.config.queue ? atomicAdd(params.counters, 1) : unit);
  }
  post_job(pipe, {}, params.workers);
}

#endif

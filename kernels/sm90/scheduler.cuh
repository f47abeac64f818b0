// The scheduler: one warp of each cluster, which turns units of work into jobs.
#ifndef MG_KERNELS_SM90_SCHEDULER_CUH
#define MG_KERNELS_SM90_SCHEDULER_CUH

#include "kernels/cuda/numbering.cuh"
#include "kernels/sm90/pipeline.cuh"

// At the start, consumers number the tiles while the scheduler sets up the barriers.
template <class K>
constexpr int START_THREADS = K::CONSUMER_THREADS + 32;

// Each CTA of a cluster gets columns, partial sums and counters of its own. Each lane sends one
// word of the job.
template <class K>
MG_DEVICE void send_job(const Pipeline<K> &pipe, const mg_sm90_params &params, uint32_t rank) {
  const int32_t workers = (int32_t)rank * params.workers;
  const uint32_t at = thread_id_here() % 32 * sizeof(int32_t);
  const int32_t shift = at == offsetof(Job, tile.col)              ? params.col_shifts[rank]
                        : at == offsetof(Job, slice.first_partial) ? 2 * workers
                        : at == offsetof(Job, slice.partial)       ? 2 * workers
                        : at == offsetof(Job, slice.counter)       ? workers
                                                                   : 0;
  if (at == 0)
    barrier_expect_in(rank, pipe.posted(), sizeof(Job));
  if (at < sizeof(Job))
    send_word(rank, pipe.job_field(offsetof(JobSlot, job) + at),
              ((const int32_t *)&pipe.job_slot().job)[at / sizeof(int32_t)] + shift, pipe.posted());
}

// A job is written in two parts, so that the slice and the stripe need not stay in registers during
// the search. This returns the tile's number within its stripe.
template <class K>
MG_DEVICE int32_t begin_job(const Pipeline<K> &pipe, const mg_sm90_params &params,
                            const mg_slice &slice, int32_t all_tiles) {
  barrier_wait(pipe.done(), pipe.job_phase() ^ 1);
  if (lane_id() == 0)
    pipe.job_slot().job.slice = slice;
  // A layer's shared expert is its last, whose tall tiles would end long after all others.
  const bool backwards = params.gemm.index_is_early;
  if (params.stripes == 1)
    return backwards ? all_tiles - 1 - slice.tile : slice.tile;
  asm volatile(""
               : "+r"(all_tiles)); // Short jobs have no time for this, nor registers to hoist it.
  const int32_t each = mg_div(all_tiles, params.stripes), stripe = mg_div(slice.tile, each);
  if (lane_id() == 0)
    pipe.job_slot().job.tile.col = stripe * params.tiling.col_tiles * params.tiling.tile_n;
  return (stripe + 1) * each - 1 - slice.tile;
}

template <class K>
MG_DEVICE void post_job(Pipeline<K> &pipe, const mg_sm90_params &params, mg_tile tile) {
  if (lane_id() == 0) {
    if (params.stripes > 1)
      tile.col += pipe.job_slot().job.tile.col;
    pipe.job_slot().job.tile = tile;
    pipe.job_slot().job.height = mg_tile_height(tile.rows, K::ROWS, K::TALL);
    barrier_arrive(pipe.posted());
  }
  __syncwarp();
#pragma unroll 1
  for (uint32_t rank = 1; rank < pipe.cluster; rank++)
    send_job(pipe, params, rank);
  __syncwarp();
  pipe.job++;
}

// Lane 0 gets the ticket. Nothing waits for it until it is used, whereas ptxas would share out an
// atomicAdd among the lanes at once.
template <class K>
MG_DEVICE int32_t draw_ticket(const Pipeline<K> &pipe, const mg_sm90_params &params) {
  barrier_wait(pipe.zeroed(), 0);
  return lane_id() == 0 ? (int32_t)atomicInc((uint32_t *)params.counters, INT32_MAX) : 0;
}

// For the jobs before the last, which ends the kernel and is never finished.
template <class K>
MG_DEVICE void wait_until_all_done(Pipeline<K> pipe) {
#pragma unroll 1
  for (uint32_t left = JOB_SLOTS - 1; left > 0; left--, pipe.job++)
    barrier_acquire(pipe.done(), pipe.job_phase() ^ 1);
}

template <class K>
MG_DEVICE void schedule_jobs(Pipeline<K> pipe, const mg_sm90_params &params) {
  const mg_segment_table &table = params.table;
  const int32_t *tiles_before = table.count ? table.tiles_before : pipe.control().tiles_before;
  named_sync<TILES_NUMBERED, START_THREADS<K>>();
  if (cluster_rank() != 0)
    return;
  const int32_t segments = table.count ? *table.count : params.gemm.routing.experts;
  const mg_partition partition = mg_partition_tiles(
      &params.policy, params.stripes * tiles_before[segments], params.steps, params.workers);
  // Units below this are dealt in turn. Short first jobs would end before the counters are zeroed.
  const int32_t dealt = !params.config.queue            ? INT32_MAX
                        : params.steps <= 2 * MG_STAGES ? 2 * partition.workers
                                                        : partition.workers;
  const bool paced = is_paced(params);

  int32_t unit = (int32_t)cluster_id() < partition.workers ? (int32_t)cluster_id() : INT32_MAX;
  while (unit - partition.whole < partition.shares) {
    const bool draws = unit + partition.workers >= dealt;
    int32_t ticket = draws && !paced ? draw_ticket(pipe, params) : 0;
#pragma unroll 1
    for (int32_t which = 0; which < 2; which++) {
      const mg_slice slice = mg_unit_slice(&partition, unit, which);
      if (slice.end <= slice.begin)
        break;
      const int32_t in_stripe = begin_job(pipe, params, slice, partition.whole + partition.tail);
      post_job(pipe, params, find_tile<K>(params, tiles_before, segments, in_stripe));
      if (paced)
        barrier_wait(pipe.wants_job(), (pipe.job - 1) % 2);
    }
    if (draws && paced)
      ticket = draw_ticket(pipe, params);
    unit = draws ? dealt + __shfl_sync(ALL_LANES, ticket, 0) : unit + partition.workers;
  }
  barrier_wait(pipe.done(), pipe.job_phase() ^ 1);
  post_job(pipe, params, {});
  if (pipe.cluster > 1)
    wait_until_all_done(pipe);
}

#endif

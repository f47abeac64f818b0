// The roles of the producers' warps.
#ifndef MG_KERNELS_DEQUANT_PRODUCERS_CUH
#define MG_KERNELS_DEQUANT_PRODUCERS_CUH

#include "kernels/cuda/latch.cuh"
#include "kernels/dequant/pipeline.cuh"

// Each of the first lanes loads a shelf.
template <class K>
MG_DEVICE void load_weights(Shared<K> &shared, const mg_dequant_params &params, const mg_tile &tile,
                            Span steps, Cursor<K::WEIGHT_SLOTS> &weights) {
  const auto lane = (int32_t)lane_id();
  const Shelf shelf = shelf_of<K>(params, tile, lane);
  const uint64_t policy = warp_uniform(params.evict && tile.readers == 1) ? evict_first_policy()
                                                                          : evict_normal_policy();
#pragma unroll 1
  for (int32_t step = steps.begin; step < steps.end; step++, weights.advance()) {
    weights.wait_until_empty();
    if (lane < K::SHELVES && shelf.row < params.gemm.n)
      K::Format::request(params, {shelf, step * MG_GROUP_K, weights.full(), policy},
                         shared.weights[weights.slot][lane]);
    else if (lane < K::SHELVES)
      barrier_arrive(weights.full());
    __syncwarp();
  }
}

// Units of work are dealt to the CTAs in turn.
template <class K>
MG_DEVICE void lead_jobs(Shared<K> &shared, const mg_dequant_params &params) {
  const mg_segment_table &table = params.table;
  const int32_t *tiles_before = table.count ? table.tiles_before : shared.tiles_before;
  const int32_t segments = table.count ? *table.count : params.gemm.routing.experts;
  const mg_partition partition =
      mg_partition_tiles(&params.policy, tiles_before[segments], params.steps, (int32_t)gridDim.x);
  Cursor<JOB_SLOTS> jobs = {shared.job_ring};
  Cursor<K::WEIGHT_SLOTS> weights = {shared.weight_ring};
  const auto post = [&](const mg_tile &tile) {
    if (lane_id() == 0) {
      shared.jobs[jobs.slot].tile = tile;
      barrier_arrive(jobs.full());
    }
    __syncwarp();
    jobs.advance();
  };
#pragma unroll 1
  for (int32_t unit = (int32_t)blockIdx.x; unit < mg_unit_total(&partition);
       unit += (int32_t)gridDim.x)
#pragma unroll 1
    for (int32_t which = 0; which < 2; which++) {
      const mg_slice slice = mg_unit_slice(&partition, unit, which);
      if (slice.end <= slice.begin)
        break;
      jobs.wait_until_empty();
      if (lane_id() == 0)
        shared.jobs[jobs.slot].slice = slice;
      const mg_tile tile = find_tile<K>(params, tiles_before, segments, slice.tile);
      post(tile);
      load_weights(shared, params, tile, {slice.begin, slice.end}, weights);
    }
  jobs.wait_until_empty();
  post({});
}

// A thread copies the same 16 bytes of every eighth row, swizzled as wgmma wants them. Past the end
// of k they are zeros. Rows past the tile's keep what they held, and reach only sums that are
// dropped.
MG_DEVICE void copy_panels(const mg_gemm &gemm, Span rows, int32_t k, int32_t panels, uint32_t slot,
                           uint32_t thread) {
  constexpr int BATCH = 4; // Of gathered rows, whose numbers are read together.
  static_assert(TOKEN_WARPS * 32 == MG_ROW_STEP * MG_ROW_BYTES / sizeof(uint4));
  const int32_t col = k + (int32_t)(thread % 8) * VECTOR_COLS;
  uint32_t to = slot + thread / 8 * MG_ROW_BYTES + (thread % 8 ^ thread / 8) * sizeof(uint4);
#pragma unroll 1
  for (int32_t first = rows.begin + (int32_t)thread / 8; first < rows.end;
       first += BATCH * MG_ROW_STEP) {
    int32_t sources[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      const int32_t row = mg_min(first + i * MG_ROW_STEP, rows.end - 1);
      sources[i] = gemm.input_rows ? gemm.input_rows[row] : row;
    }
#pragma unroll
    for (int i = 0; i < BATCH; i++, to += MG_ROW_STEP * MG_ROW_BYTES) {
      const uint16_t *from = (const uint16_t *)gemm.input + col + sources[i] * gemm.input_stride;
      const bool is_wanted = first + i * MG_ROW_STEP < rows.end;
      copy_chunk_if(is_wanted, to, from, col >= gemm.k);
      copy_chunk_if(is_wanted && panels == 2, to + SHORT_ROWS * MG_ROW_BYTES, from + PANEL_K,
                    col + PANEL_K >= gemm.k);
    }
  }
}

// The panels in each of a job's slots of tokens.
MG_DEVICE int32_t slot_panels(const Job &job) {
  return job.tile.rows <= SHORT_ROWS ? 2 : 1;
}

// Calls visit(k) for each of those slots, with the cursor at it.
template <int SLOTS, class Visit>
MG_DEVICE void for_each_slot(const mg_dequant_params &params, const Job &job, Cursor<SLOTS> &tokens,
                             Visit visit) {
  const int32_t end = end_of_panels(params, job.slice);
  const int32_t step = slot_panels(job) * PANEL_K;
#pragma unroll 1
  for (int32_t k = job.slice.begin * MG_GROUP_K; k < end; k += step, tokens.advance())
    visit(k);
}

template <class K>
MG_DEVICE void load_tokens(Shared<K> &shared, const mg_dequant_params &params, uint32_t thread) {
  Cursor<K::TOKEN_SLOTS> tokens = {shared.token_ring};
#pragma unroll 1
  for (JobReader jobs(shared); jobs.wait(); jobs.finish()) {
    const Job job = jobs.job();
    for_each_slot(params, job, tokens, [&](int32_t k) {
      tokens.wait_until_empty();
      copy_panels(params.gemm, {job.tile.row, job.tile.row + job.tile.rows}, k, slot_panels(job),
                  shared_address(shared.tokens[tokens.slot]), thread);
      barrier_arrive_after_copies(shared_address(&shared.landed[tokens.slot]));
    });
  }
  wait_for_copies();
}

// wgmma sees the copies only after a fence, which waits for all of its thread's earlier accesses.
// So that has a warp of its own.
template <class K>
MG_DEVICE void relay_tokens(Shared<K> &shared, const mg_dequant_params &params) {
  Cursor<K::TOKEN_SLOTS> tokens = {shared.token_ring};
#pragma unroll 1
  for (JobReader jobs(shared); jobs.wait(); jobs.finish()) {
    const Job &job = jobs.job();
    if (job.slice.peers > 1 && lane_id() == 0)
      claim_latch(counter_of(params, job.slice));
    for_each_slot(params, job, tokens, [&](int32_t) {
      barrier_wait(shared_address(&shared.landed[tokens.slot]), tokens.phase);
      publish_to_async();
      __syncwarp();
      if (lane_id() == 0)
        barrier_arrive(tokens.full());
    });
  }
}

#endif

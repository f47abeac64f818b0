// The two roles that fill the pipeline: one thread for the operands, one warp for their scales.
#ifndef MG_KERNELS_SM90_LOADERS_CUH
#define MG_KERNELS_SM90_LOADERS_CUH

#include "kernels/sm90/pipeline.cuh"

// The scheduler needs about as long to find a job as the loader takes for this many steps.
constexpr int32_t NOTICE_STEPS = 4;

// The steps that the loader has started and not yet seen released.
struct InFlight {
  mg_cursor oldest;
  int32_t count;
};

// Waits until the current step has a slot and room in the ring, and returns its place.
template <class K>
MG_DEVICE uint32_t make_room(const Pipeline<K> &pipe, InFlight &flight, uint32_t bytes,
                             int32_t stages) {
  while (flight.count == stages ||
         (flight.count && mg_ring_overruns(pipe.ring_end, bytes, Shared<K>::RING_BYTES,
                                           pipe.control().step_starts[flight.oldest.slot]))) {
    barrier_wait(pipe.empty(flight.oldest.slot), flight.oldest.phase);
    flight = {mg_advance(flight.oldest, 1, MG_STAGES), flight.count - 1};
  }
  flight.count++;
  return pipe.control().step_starts[pipe.step.slot] = pipe.place(bytes);
}

// Loads `height` rows, as one box for each of its bits. Rows past the tile's arrive as zeros.
// In a cluster the CTAs take turns, step by step, to load them for both.
template <class K>
MG_DEVICE void load_tokens(const Pipeline<K> &pipe, const mg_tensor_maps &maps, const mg_tile &tile,
                           int32_t height, int32_t step, uint32_t to) {
  if (pipe.cluster > 1 && (uint32_t)step % 2 != cluster_rank())
    return;
  const uint32_t full = pipe.full(pipe.step.slot);
  for (int32_t row = 0; row < height;) {
    const int32_t map = 31 - __clz(mg_div(height - row, MG_ROW_STEP));
    const int32_t box_rows = MG_ROW_STEP << map;
    const int3 box = ragged_box(step * MG_GROUP_K, tile.row + row, tile.rows - row, box_rows);
    if (pipe.cluster > 1)
      tma_multicast(to + row * MG_ROW_BYTES, &maps.tokens[map], box, full, 0b11);
    else
      tma_load(to + row * MG_ROW_BYTES, &maps.tokens[map], box, full, evict_normal_policy());
    row += box_rows;
  }
}

template <class K>
MG_DEVICE void load_operands(Pipeline<K> pipe, const mg_tensor_maps &maps,
                             const mg_sm90_params &params) {
  for (InFlight flight = {};; pipe.finish_job(true)) {
    const Job job = pipe.wait_for_job();
    if (!job.tile.rows)
      return;
    const int32_t height = mg_tile_height(job.tile.rows, K::TALL);
    const uint32_t bytes = mg_stage_bytes(K::TILE_N, height);
    const int32_t notice = mg_max(job.slice.begin, job.slice.end - NOTICE_STEPS);
    // Weights that no other tile reads should not push the tokens out of L2.
    const bool first = params.config.lab & 1   ? false
                       : params.config.lab & 2 ? true
                                               : job.tile.readers == 1;
    const uint64_t policy = first ? evict_first_policy() : evict_normal_policy();

    for (int32_t step = job.slice.begin; step < job.slice.end; step++) {
      if (step == notice && params.config.queue)
        barrier_arrive(pipe.hungry());
      const uint32_t at = make_room(pipe, flight, bytes, params.config.stages);
      const uint32_t full = pipe.full(pipe.step.slot);
      barrier_expect(full, bytes);
      tma_load(pipe.ring + at, &maps.weights,
               make_int3(step * MG_GROUP_K, job.tile.col, job.tile.expert), full, policy);
      load_tokens(pipe, maps, job.tile, height, step, pipe.ring + at + K::TILE_N * MG_ROW_BYTES);
      pipe.next_step(at + bytes);
    }

    const uint32_t output_bytes = mg_output_bytes(K::TILE_N, height);
    const uint32_t at = make_room(pipe, flight, output_bytes, params.config.stages);
    barrier_arrive(pipe.full(pipe.step.slot));
    pipe.next_step(at + output_bytes);
  }
}

template <class K>
MG_DEVICE void copy_step_scales(const mg_gemm &gemm, const mg_tile &tile, int32_t step,
                                uint32_t to) {
  const int32_t member = (int32_t)(lane_id() % SCALE_TEAM_LANES);
  const float *from = mg_scale_at(&gemm.input_scales, tile.expert, tile.row + member, step);
#pragma unroll 4
  for (int32_t row = member; row < tile.rows; row += SCALE_TEAM_LANES) {
    copy_float(to + row * sizeof(float), from);
    from += SCALE_TEAM_LANES * gemm.input_scales.row_stride;
  }
  // The second CTA of a cluster may lie wholly past n.
  const int32_t block = mg_div(mg_min(tile.col, gemm.n - 1), MG_BLOCK_N);
  if (member == 0)
    copy_float(to + Control<K>::WEIGHT_SCALE * sizeof(float),
               mg_scale_at(&gemm.weight_scales, tile.expert, block, step));
}

// The warp works as four teams on four steps at once. One instruction then covers 8 rows by 4
// groups, which is few memory sectors whether the scales are row-major or column-major.
template <class K>
MG_DEVICE void load_scales(Pipeline<K> pipe, const mg_gemm &gemm) {
  constexpr int32_t TEAMS = 32 / SCALE_TEAM_LANES;
  const int32_t team = (int32_t)(lane_id() / SCALE_TEAM_LANES);
  for (;; pipe.finish_job(lane_id() == 0)) {
    const Job job = pipe.wait_for_job();
    if (!job.tile.rows)
      break;
    const int32_t output_step = job.slice.end; // It has no scales, but its barrier counts on us.
    for (int32_t first = job.slice.begin; first <= output_step; first += TEAMS) {
      const mg_cursor mine = mg_advance(pipe.step, team, MG_STAGES);
      const int32_t step = first + team;
      if (step <= output_step)
        barrier_wait(pipe.empty(mine.slot), mine.phase ^ 1);
      __syncwarp();
      if (step < output_step)
        copy_step_scales<K>(gemm, job.tile, step, pipe.scales(mine.slot));
      if (step <= output_step)
        barrier_arrive_after_copies(pipe.full(mine.slot));
      pipe.step = mg_advance(pipe.step, mg_min(TEAMS, output_step + 1 - first), MG_STAGES);
    }
    __syncwarp();
  }
  wait_for_copies();
}

#endif

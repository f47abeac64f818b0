// The operand loader: one thread, which books each step in the ring and fills it by TMA.
#ifndef MG_KERNELS_SM90_OPERAND_LOADER_CUH
#define MG_KERNELS_SM90_OPERAND_LOADER_CUH

#include "kernels/sm90/pipeline.cuh"

// Waits until the current step has a slot and room in the ring, and returns its place.
template <class K>
MG_DEVICE uint32_t make_room(const Pipeline<K> &pipe, mg_ring_account &account, uint32_t bytes) {
  uint32_t *positions = pipe.control().step_positions;
  const uint32_t position = mg_ring_book(&account, pipe.ring_end, bytes, Shared<K>::RING_BYTES);
  positions[pipe.step.slot] = position;
  while (mg_ring_is_overdrawn(&account, position, bytes)) {
    const mg_cursor oldest = account.oldest;
    mg_ring_retire(&account, positions, MG_STAGES, Shared<K>::RING_BYTES);
    barrier_wait(pipe.empty(oldest.slot), oldest.phase);
  }
  return position - account.lap;
}

// One of the two boxes that make up a tile's height. Rows past the tile's arrive as zeros.
struct TokenBox {
  const CUtensorMap *map;
  int3 at;

  MG_DEVICE TokenBox(const mg_tensor_maps &maps, const mg_tile &tile, int32_t row, int32_t rows)
      : map(&maps.tokens[mg_token_map(rows)]),
        at(ragged_box(0, tile.row + row, tile.rows - row, rows)) {}

  template <bool MULTICAST>
  MG_DEVICE void load(uint32_t to, int32_t k, uint32_t full) const {
    if constexpr (MULTICAST)
      tma_multicast(to, map, make_int3(k, at.y, at.z), full, 0b11);
    else
      tma_load(to, map, make_int3(k, at.y, at.z), full);
  }
};

// A short step lasts under 300 cycles, and a lone thread runs an instruction in 5 or more: all that
// can be is worked out before the loop. In a cluster the CTAs take turns to load the tokens.
template <class K, bool MULTICAST>
MG_DEVICE void load_steps(Pipeline<K> &pipe, mg_ring_account &account, const mg_tensor_maps &maps,
                          const Job &job, uint64_t policy) {
  const int32_t height = job.height;
  const uint32_t bytes = mg_stage_bytes(K::TILE_N, height);
  const int32_t bulk_rows = height / MG_BOX_STEP * MG_BOX_STEP;
  const TokenBox bulk(maps, job.tile, 0, bulk_rows);
  const TokenBox rest(maps, job.tile, bulk_rows, height - bulk_rows);
  const int32_t notice = mg_max(job.slice.begin, job.slice.end - NOTICE_STEPS);

#pragma unroll 1
  for (int32_t step = job.slice.begin; step < job.slice.end; step++) {
    if (step == notice)
      barrier_arrive(pipe.hungry());
    const uint32_t at = make_room(pipe, account, bytes);
    const uint32_t full = pipe.full(pipe.step.slot);
    const uint32_t tokens = pipe.ring + at + K::TILE_N * MG_ROW_BYTES;
    const int32_t k = step * MG_GROUP_K;
    const bool my_turn = !MULTICAST || (uint32_t)step % 2 == cluster_rank();
    barrier_expect(full, bytes);
    tma_load(pipe.ring + at, &maps.weights, make_int3(k, job.tile.col, job.tile.expert), full,
             policy);
    if (my_turn && bulk_rows)
      bulk.load<MULTICAST>(tokens, k, full);
    if (my_turn && bulk_rows != height)
      rest.load<MULTICAST>(tokens + bulk_rows * MG_ROW_BYTES, k, full);
    pipe.next_step(at + bytes);
  }
}

template <class K>
MG_DEVICE void load_operands(Pipeline<K> pipe, const mg_tensor_maps &maps,
                             const mg_sm90_params &params) {
  mg_ring_account account = {0, Shared<K>::RING_BYTES, params.config.stages, {}};
  for (;; pipe.finish_job(true)) {
    const Job job = pipe.wait_for_job();
    if (!job.tile.rows)
      return;
    // Weights that no other tile reads need not push other data out of L2.
    const bool read_once = params.config.evict && job.tile.readers == 1;
    const uint64_t policy = read_once ? evict_first_policy() : evict_normal_policy();
    if (pipe.cluster > 1)
      load_steps<K, true>(pipe, account, maps, job, policy);
    else
      load_steps<K, false>(pipe, account, maps, job, policy);

    const uint32_t panel_bytes = mg_panel_bytes(job.height);
#pragma unroll 1
    for (int panel = 0; panel < K::PANELS; panel++) {
      const uint32_t at = make_room(pipe, account, panel_bytes);
      barrier_arrive(pipe.full(pipe.step.slot));
      pipe.next_step(at + panel_bytes);
    }
  }
}

#endif

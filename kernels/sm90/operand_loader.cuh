// The operand loader: one warp, which books each step in the ring and fills it by TMA.
//
// A short step lasts 300 cycles, in which a lone warp runs some 60 instructions. So what can be is
// worked out once a job, and the warp stays converged, to keep it all in uniform registers.
#ifndef MG_KERNELS_SM90_OPERAND_LOADER_CUH
#define MG_KERNELS_SM90_OPERAND_LOADER_CUH

#include "kernels/sm90/gather.cuh"
#include "kernels/sm90/weight_source.cuh"

struct LoaderState {
  mg_ring_account account;
  uint32_t position; // Lane i keeps that of the step in slot i.
  mg_cursor landed;
};

enum class Tokens { BY_TMA, MULTICAST, GATHERED };

// Waits until the current step has a slot and room in the ring, and returns its place.
template <class K>
MG_DEVICE uint32_t make_room(const Pipeline<K> &pipe, LoaderState &state, uint32_t bytes) {
  mg_ring_account &account = state.account;
  const uint32_t position = mg_ring_book(&account, pipe.ring_end, bytes, Shared<K>::RING_BYTES);
  if (lane_id() == pipe.step.slot)
    state.position = position;
  while (mg_ring_lacks_room(&account, position, bytes)) {
    const mg_cursor oldest = account.oldest;
    account.oldest = mg_advance(oldest, 1, MG_STAGES);
    mg_ring_retire(&account, uniform_from(account.oldest.slot, state.position),
                   Shared<K>::RING_BYTES);
    barrier_wait(pipe.empty(oldest.slot), oldest.phase);
  }
  return position - account.lap;
}

// One of the two boxes that make up a tile's height. Rows past the tile's arrive as zeros.
struct TokenBox {
  const CUtensorMap *map;
  int3 at;
};

MG_DEVICE TokenBox token_box(const mg_tensor_maps &maps, const mg_tile &tile, int32_t row,
                             int32_t rows) {
  const int3 at = ragged_box(0, tile.row + row, tile.rows - row, rows);
  return {maps.tokens + warp_uniform(mg_token_map(rows)),
          make_int3(0, warp_uniform(at.y), warp_uniform(at.z))};
}

template <Tokens TOKENS>
MG_DEVICE void load_tokens(uint32_t to, TokenBox box, int32_t k, uint32_t full, uint32_t cluster) {
  box.at.x = k;
  if constexpr (TOKENS == Tokens::MULTICAST)
    tma_multicast(to, box.map, box.at, full, (uint16_t)((1U << cluster) - 1));
  else
    tma_load(to, box.map, box.at, full);
}

// In a cluster, the CTAs take turns to load the tokens for all, unless they gather them.
template <class K, Tokens TOKENS>
MG_DEVICE void load_steps(Pipeline<K> &pipe, LoaderState &state, const mg_tensor_maps &maps,
                          const mg_gemm &gemm, const Job &job, int32_t height, uint64_t policy,
                          bool gives_notice) {
  constexpr bool MULTICAST = TOKENS == Tokens::MULTICAST;
  constexpr bool GATHERED = TOKENS == Tokens::GATHERED;
  const uint32_t bytes = mg_stage_bytes(K::WEIGHT_BYTES, height);
  const int32_t bulk_rows = mg_bulk_rows(height);
  const TokenBox bulk = token_box(maps, job.tile, 0, bulk_rows);
  const TokenBox rest = token_box(maps, job.tile, bulk_rows, height - bulk_rows);
  const WeightSource<K> weights(maps, gemm, job.tile);
  const int32_t end = warp_uniform(job.slice.end * MG_GROUP_K);
  int32_t k = warp_uniform(job.slice.begin * MG_GROUP_K);
  const int32_t notice = gives_notice ? mg_max(k, end - NOTICE_STEPS * MG_GROUP_K) : end;
  const int32_t turns = (int32_t)(pipe.cluster - 1) * MG_GROUP_K;
  const int32_t my_turn = MULTICAST ? warp_uniform((int32_t)cluster_rank() * MG_GROUP_K) : 0;
  [[maybe_unused]] Gatherer<K> gatherer;
  if (!pipe.job)
    wait_for_earlier_kernels();
  if constexpr (GATHERED)
    gatherer.open(pipe, gemm, job.tile, k);

#pragma unroll 1
  do {
    if (k == notice && elect_one())
      barrier_arrive(pipe.wants_job());
    const uint32_t at = make_room(pipe, state, bytes);
    const uint32_t full = pipe.loaded(pipe.step.slot);
    const uint32_t tokens = pipe.ring + at + K::TOKENS_AT;
    const bool loads_tokens = MULTICAST ? (k & turns) == my_turn : !GATHERED;
    if (elect_one()) {
      if constexpr (GATHERED)
        barrier_add_bytes(full, K::LOADED_BYTES + gatherer.sent_bytes);
      else
        barrier_expect(full, bytes - K::TOKENS_AT + K::LOADED_BYTES);
      weights.load(pipe.ring + at + K::LOADED_AT, k, full, policy);
      if (loads_tokens && bulk_rows)
        load_tokens<TOKENS>(tokens, bulk, k, full, pipe.cluster);
      if (loads_tokens && bulk_rows != height)
        load_tokens<TOKENS>(tokens + bulk_rows * MG_ROW_BYTES, rest, k, full, pipe.cluster);
    }
    if constexpr (GATHERED) {
      gatherer.copy_step(gemm, pipe.ring + at);
      announce_gathered(pipe, state.landed);
    }
    pipe.next_step(at + bytes);
  } while ((k += MG_GROUP_K) < end);
}

template <class K>
MG_DEVICE void grant_panels(Pipeline<K> &pipe, LoaderState &state, uint32_t bytes) {
#pragma unroll 1
  for (int panel = 0; panel < K::PANELS; panel++) {
    const uint32_t at = make_room(pipe, state, bytes);
    if (elect_one())
      barrier_arrive(pipe.loaded(pipe.step.slot));
    pipe.next_step(at + bytes);
  }
}

// Keeps memory busy while the kernel ahead, which makes the tokens, drains.
template <class K>
MG_DEVICE void prefetch_weights(const Pipeline<K> &pipe, const mg_tensor_maps &maps,
                                const mg_gemm &gemm, int32_t steps) {
  const Job job = pipe.wait_for_job();
  if (!warp_uniform(job.height)) // Its slice is whatever shared memory held.
    return;
  const WeightSource<K> weights(maps, gemm, job.tile);
  const int32_t end = mg_min(job.slice.end, job.slice.begin + steps);
  if (elect_one())
#pragma unroll 1
    for (int32_t step = job.slice.begin; step < end; step++)
      weights.prefetch(step * MG_GROUP_K);
  __syncwarp();
}

template <class K, Tokens TOKENS>
MG_DEVICE void load_jobs(Pipeline<K> pipe, const mg_tensor_maps &maps,
                         const mg_sm90_params &params) {
  const mg_gemm &gemm = params.gemm;
  LoaderState state = {{0, Shared<K>::RING_BYTES, params.config.stages, {}}, 0, {}};
  const bool gives_notice = is_paced(params) && cluster_rank() == 0;
  for (;; pipe.finish_job_as_warp()) {
    const Job job = pipe.wait_for_job();
    const int32_t height = warp_uniform(job.height);
    if (!height)
      return;
    // Weights that no other tile reads need not push other data out of L2.
    const bool evict = warp_uniform(params.config.evict && job.tile.readers == 1);
    const uint64_t policy = evict ? evict_first_policy() : evict_normal_policy();
    load_steps<K, TOKENS>(pipe, state, maps, gemm, job, height, policy, gives_notice);
    grant_panels(pipe, state, mg_panel_bytes(height));
  }
}

template <class K>
MG_DEVICE void load_operands(const Pipeline<K> &pipe, const mg_tensor_maps &maps,
                             const mg_sm90_params &params) {
  if (gathers<K>(params.gemm))
    load_jobs<K, Tokens::GATHERED>(pipe, maps, params);
  else if (pipe.cluster > 1)
    load_jobs<K, Tokens::MULTICAST>(pipe, maps, params);
  else
    load_jobs<K, Tokens::BY_TMA>(pipe, maps, params);
}

#endif

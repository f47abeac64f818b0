// A whole layer in one launch, for up to 16 tokens, with a CTA on each SM.
//
//     route, and list the live experts     roster.cuh
//     up phase: w13 and the activation     inputs.cuh, stream.cuh, epilogue.cuh
//     wait for all activations             ledger.cuh
//     down phase: w2 and the weighted sum  the same code as the up phase
//
// rounds.cuh cuts the work up. Going down, a CTA has its output columns for all experts, so nothing
// is left to combine.
#include "kernels/decode/epilogue.cuh"
#include "kernels/decode/ledger.cuh"

constexpr int32_t TAKEN = -2; // The CTA came so late that another has its share.

struct __align__(16) Shared {
  Roster roster;
  Span partial_spans[MG_ROUND_ITEMS + 1];
  int32_t share; // Of the up phase, for the workers to do next.
};

template <class Tile, int BLOCKS>
struct Worker {
  const mg_decode_params &params;
  Shared &shared;
  uint8_t *memory;
  int32_t warp;

  // Calls `meanwhile` once the first weights are on their way, and gives up if it returns false.
  // Going down, the inputs exist only after that.
  template <int NUMBER, class Meanwhile>
  MG_DEVICE bool run_share(int32_t share, Meanwhile meanwhile) const {
    using P = Phase<NUMBER>;
    const P phase = {params, shared.roster};
    const Lane lane = {lane_id_here()};
    const Inputs<P> inputs = {phase, memory, lane.id};
    const Partials partials = {(float (*)[TILE_ROWS])(memory + params.partials_at),
                               params.layer.tokens, shared.partial_spans};
    const Span items = share == TAKEN ? Span{} : phase.share(share);
    int32_t first_col = 0;
#pragma unroll 1
    for (Span round = items;;) {
      round.end = mg_min(round.begin + params.round_items, items.end);
      const bool is_first = round.begin == items.begin && first_col == 0;
      const bool needs_inputs = is_first || phase.tiling.window_cols < (int32_t)phase.tiling.k;
      Stream<Tile, BLOCKS, P> stream = {phase, lane, phase.stint(round, warp), first_col};
      if (P::IS_UP && needs_inputs)
        inputs.copy(first_col, warp);
      stream.load(stream.stint.begin);
      if (is_first && !meanwhile())
        return false;
      if (!P::IS_UP && needs_inputs)
        inputs.copy(first_col, warp);
      if (needs_inputs)
        inputs.template fit<Tile>(warp);
      __syncthreads();
      stream.run(inputs, partials, round.begin, warp);
      if (P::IS_UP && warp == 0 && round.end == items.end)
        prefetch_experts(shared.roster, params.tilings[MG_DOWN_PHASE]);
      __syncthreads();
      first_col += phase.tiling.window_cols;
      if (first_col < (int32_t)phase.tiling.k)
        continue;
      finish_round(phase, round, partials, 32 * warp + (int32_t)lane.id);
      if (round.end == items.end)
        return true;
      round.begin = round.end;
      first_col = 0;
    }
  }

  MG_DEVICE void run() const {
    const Ledger ledger = {params.ledger};
    const bool votes = warp < params.layer.tokens;
    const auto voter = [&] { return Voter{params.layer, shared.roster, warp}; };
    if (warp == CLERK)
      shared.share = ledger.take(blockIdx.x) ? (int32_t)blockIdx.x : TAKEN;
    if (warp == CLERK - 1)
      ledger.enter();
    if (votes)
      voter().choose((float *)memory);
    __syncthreads();
    int32_t share = shared.share;
    list_experts(shared.roster, params.layer.experts, warp);
    __syncthreads();
    const auto take_slots = [&] {
      if (votes)
        voter().take_slots();
      return true;
    };
    const auto await_activations = [&] {
      if (votes)
        voter().weigh();
      if (warp == CLERK)
        shared.share = ledger.next_share();
      __syncthreads();
      share = shared.share;
      if (warp == CLERK && share == ALL_DONE)
        ledger.leave();
      return share == ALL_DONE;
    };
#pragma unroll 1
    do {
      run_share<MG_UP_PHASE>(share, take_slots);
      __syncthreads();
      if (warp == CLERK && share != TAKEN)
        ledger.finish(share);
    } while (!run_share<MG_DOWN_PHASE>((int32_t)blockIdx.x, await_activations));
  }
};

template <class Tile, int BLOCKS>
static __global__
__launch_bounds__(THREADS, 1) void one_launch(const __grid_constant__ mg_decode_params params) {
  __shared__ Shared shared;
  extern __shared__ __align__(16) uint8_t memory[];
  const int32_t warp = (int32_t)warp_max(threadIdx.x / 32); // The compiler now knows it is uniform.
  let_next_kernel_start();
  shared.partial_spans[0].begin = 0;
  clear_roster(shared.roster);
  wait_for_earlier_kernels();
  Worker<Tile, BLOCKS>{params, shared, memory, warp}.run();
}

template <class Tile, class ManyTokensTile = Tile>
static mg_decode_entry entry(int32_t tokens) {
  if (tokens > MMA_COLUMNS)
    return {(const void *)one_launch<ManyTokensTile, 2>, THREADS, ManyTokensTile::STEP_K};
  return {(const void *)one_launch<Tile, 1>, THREADS, Tile::STEP_K};
}

template <mg_type TYPE>
static mg_decode_entry entry_for_bytes(int32_t regular_k, int32_t tokens) {
  return regular_k == 128  ? entry<RegularTile<TYPE, 128>>(tokens)
         : regular_k == 64 ? entry<RegularTile<TYPE, 64>>(tokens)
                           : entry<IrregularTile<TYPE>>(tokens);
}

mg_decode_entry mg_decode_entry_for(mg_type weights, int32_t regular_k, int32_t tokens) {
  return weights == MG_MXFP4  ? entry<Mxfp4Tile<2>, Mxfp4Tile<1>>(tokens)
         : weights == MG_INT8 ? entry_for_bytes<MG_INT8>(regular_k, tokens)
                              : entry_for_bytes<MG_E4M3>(regular_k, tokens);
}

// A whole layer in one launch, for up to 16 tokens, with a CTA on each SM.
//
//     route, and list the live experts     roster.cuh
//     up phase: w13 and the activation     ring.cuh, inputs.cuh, stream.cuh, epilogue.cuh
//     wait for all activations             ledger.cuh
//     down phase: w2 and the weighted sum  the same code as the up phase
//
// passes.cuh cuts the work up. Going down, a CTA has its output columns for all experts, so nothing
// is left to combine.
#include "kernels/decode/epilogue.cuh"
#include "kernels/decode/ledger.cuh"
#include "kernels/decode/stream.cuh"

template <class Format>
struct Worker {
  const mg_decode_params &params;
  int32_t warp;
  Ledger ledger = {params.ledger};
  Ring<Format> ring = {params, warp, {lane_id()}};
  int32_t live_count = 0;

  MG_DEVICE bool votes() const { return warp < params.layer.tokens; }
  MG_DEVICE Voter voter() const { return {params.layer, control().roster, warp}; }

  // Returns the CTA's share of the up phase. Warps that have no part in that fetch the first
  // inputs, which would later have to queue behind the weights.
  MG_DEVICE int32_t route() {
    if (warp == CLERK)
      control().share = ledger.take(blockIdx.x) ? (int32_t)blockIdx.x : TAKEN;
    if (warp == CLERK - 1)
      ledger.enter();
    if (votes())
      voter().choose((float *)shared_memory(MG_ONE_LAUNCH_CONTROL_BYTES));
    if (const int32_t voters = params.layer.tokens;
        params.layout.fetches_early && !votes() && warp < CLERK - 1)
      Fetcher<Format>{params, {MG_UP_PHASE, {}, 0, 0}, warp - voters, CLERK - 1 - voters}.run();
    __syncthreads();
    const int32_t share = warp_uniform(control().share);
    live_count = list_experts(control().roster, params.layer.experts, warp);
    __syncthreads();
    return share;
  }

  // Returns ALL_DONE, or a further share of the up phase that no CTA has started.
  MG_DEVICE int32_t await_activations() const {
    if (votes())
      voter().weigh();
    if (warp == CLERK)
      control().share = ledger.next_share();
    __syncthreads();
    const int32_t share = warp_uniform(control().share);
    if (warp == CLERK && share == ALL_DONE)
      ledger.leave();
    return share;
  }

  // Returns the next.
  MG_DEVICE Pass run_pass(const Pass &pass, bool has_inputs) {
    if (!has_inputs && warp != CLERK) // The clerk is busy.
      Fetcher<Format>{params, pass, warp, CLERK}.run();
    __syncthreads();
    run_stint(ring, pass);
    const Pass next = pass.next(params);
    __syncthreads();
    if (next.first_col == 0) {
      finish_round(params, pass);
      __syncthreads();
    }
    return next;
  }

  // Runs a share of the up phase, and then returns as await_activations does. After ALL_DONE it
  // has also run the down phase.
  MG_DEVICE int32_t run_from(int32_t share, bool is_first) {
    Pass pass = Pass::first(params, MG_UP_PHASE, share, live_count);
    ring.start(pass);
    if (is_first && votes())
      voter().take_slots();
#pragma unroll 1
    for (int32_t last_phase = -1; pass.number != NO_PHASE;) {
      const bool turns_down = last_phase == MG_UP_PHASE && !pass.is_up();
      if (turns_down && warp == CLERK && share != TAKEN)
        ledger.finish(share);
      if (pass.first_col == 0)
        Partials{params}.open_round(pass);
      if (const int32_t further = turns_down ? await_activations() : ALL_DONE; further != ALL_DONE)
        return further;
      const bool has_one_window =
          params.layout.window_cols[pass.number] >= params.phases[pass.number].weights.shape.k;
      const bool has_inputs = last_phase < 0 ? is_first && params.layout.fetches_early
                                             : has_one_window && last_phase == pass.number;
      last_phase = pass.number;
      pass = run_pass(pass, has_inputs);
    }
    return ALL_DONE;
  }

  MG_DEVICE void run() {
    int32_t share = route();
#pragma unroll 1
    for (bool is_first = true; share != ALL_DONE; is_first = false)
      share = run_from(share, is_first);
  }
};

template <class Format>
static __global__
__launch_bounds__(THREADS, 1) void one_launch(const __grid_constant__ mg_decode_params params) {
  const auto warp = (int32_t)warp_uniform(threadIdx.x / 32);
  let_next_kernel_start();
  clear_roster(control().roster);
  wait_for_earlier_kernels();
  Worker<Format>{params, warp}.run();
}

template <mg_type WEIGHTS, mg_type INPUT = MG_FP16, int GROUP = BLOCK_K>
static const void *entry() {
  return (const void *)one_launch<Dequant<WEIGHTS, INPUT, GROUP>>;
}

// Only NVFP4 widens faster to BF16.
const void *mg_decode_entry(mg_type weights, mg_type input, mg_scaling scaling) {
  if (weights == MG_E4M3 && scaling == MG_AS_MXFP8)
    return (const void *)one_launch<Mxfp8<MG_FP16>>;
  if (weights == MG_E4M3)
    return scaling == MG_BY_BLOCK ? entry<MG_E4M3>() : entry<MG_E4M3, MG_FP16, MG_GROUP_K>();
  if (weights == MG_NVFP4)
    return input == MG_BF16 ? entry<MG_NVFP4, MG_BF16>() : entry<MG_NVFP4>();
  return weights == MG_INT8    ? entry<MG_INT8>()
         : weights == MG_MXFP4 ? entry<MG_MXFP4>()
                               : (const void *)one_launch<Int4<MG_FP16, false>>;
}

#include "kernels/decode/launch.h"

#include "kernels/cuda/driver.h"
#include "kernels/decode/params.h"

enum {
  MOST_SHARED_BYTES = 212 << 10, /* The kernel has under 15 KB more that are static. */
  MOST_INPUT_BYTES = 160 << 10,
  OCTET = MG_ONE_LAUNCH_TILE_ROWS / 2
};

mg_cuda_result mg_decode_load(mg_type weights) {
  cudaError_t error = cudaSuccess;
  for (int32_t regular_k = 0; regular_k <= MG_GROUP_K; regular_k += MG_GROUP_K / 2)
    for (int32_t tokens = MG_ONE_LAUNCH_TOKENS; !error && tokens >= 8; tokens /= 2)
      error = cudaFuncSetAttribute(mg_decode_entry_for(weights, regular_k, tokens).function,
                                   cudaFuncAttributeMaxDynamicSharedMemorySize, MOST_SHARED_BYTES);
  return mg_runtime_result("loading the kernels", error);
}

/* Whether a tile can find its scales with shifts and 32 bits. */
static bool is_regular(const mg_gemm *gemm) {
  const mg_scales *scales = &gemm->weight_scales;
  const mg_grouping by = scales->grouping;
  return mg_has_regular_scales(by, gemm->k) &&
         mg_scale_index(scales, gemm->routing.experts - 1, (gemm->n - 1) / by.rows,
                        (gemm->k - 1) / by.cols) <= UINT32_MAX;
}

/* Stacked gate rows come with their up rows, so that a tile can be activated. */
static mg_tiling cut_into_tiles(const mg_gemm *gemm, bool stacked, int32_t ctas) {
  const mg_scales *scales = &gemm->weight_scales;
  const uint32_t bytes = (uint32_t)mg_weight_bytes(mg_gemm_shape(gemm));
  return (mg_tiling){.weights = gemm->weights,
                     .scales = *scales,
                     .expert_bytes = bytes,
                     .slice_bytes = bytes / (uint32_t)ctas & ~255U,
                     .k = (uint32_t)gemm->k,
                     .tile_pitch = stacked ? OCTET : 2 * OCTET,
                     .octet_pitch = stacked ? (uint32_t)gemm->n / 2 : OCTET,
                     .row_tiles = mg_make_divisor(gemm->n / MG_ONE_LAUNCH_TILE_ROWS),
                     .scale_rows = mg_make_divisor(scales->grouping.rows),
                     .scale_cols = mg_make_divisor(scales->grouping.cols)};
}

/* Cuts k into the fewest equal windows that fit. */
static void add_inputs(mg_tiling *tiling, mg_matrix inputs, int32_t rows, int32_t step_k) {
  enum { FIT_BYTES = MG_FITTED_COLS * sizeof(uint16_t) };
  const int32_t most_fits = (MOST_INPUT_BYTES / rows - MG_OPERAND_PADDING) / FIT_BYTES;
  const int32_t all_fits = mg_ceil_div((int32_t)tiling->k, MG_FITTED_COLS);
  const int32_t fits = mg_ceil_div(all_fits, mg_ceil_div(all_fits, most_fits));
  tiling->inputs = inputs;
  tiling->window_cols = fits * MG_FITTED_COLS;
  tiling->window_steps =
      mg_make_divisor(mg_ceil_div(mg_min(tiling->window_cols, (int32_t)tiling->k), step_k));
  tiling->window_fits = mg_make_divisor(fits);
  tiling->row_bytes = fits * FIT_BYTES + MG_OPERAND_PADDING;
}

/* Returns the bytes of dynamic shared memory. Taking no more than it needs lets the kernel start
 * beside the one before it. The router uses all of it first. */
static int32_t lay_out_memory(mg_decode_params *params, int32_t slots) {
  const mg_layer *layer = &params->layer;
  const mg_tiling *up = &params->tilings[MG_UP_PHASE], *down = &params->tilings[MG_DOWN_PHASE];
  const int32_t fits =
      mg_max(layer->tokens * up->window_fits.value, slots * down->window_fits.value);
  params->factors_at = mg_max(layer->tokens * up->row_bytes, slots * down->row_bytes);
  params->partials_at = params->factors_at + fits * (int32_t)sizeof(float);

  const int32_t partial_bytes = layer->tokens * MG_ONE_LAUNCH_TILE_ROWS * (int32_t)sizeof(float);
  const int32_t items =
      mg_max(mg_min(slots, layer->experts) * up->row_tiles.value, down->row_tiles.value);
  const int32_t room = (MOST_SHARED_BYTES - params->partials_at) / partial_bytes - MG_DECODE_WARPS;
  params->round_items =
      mg_min(mg_ceil_div(items, params->ctas.value), mg_min(room, MG_ROUND_ITEMS));
  return mg_max(params->partials_at + (params->round_items + MG_DECODE_WARPS) * partial_bytes,
                layer->tokens * mg_router_floats(layer->top_k.experts) * (int32_t)sizeof(float));
}

mg_cuda_result mg_decode_run(const mg_one_launch *job, const mg_profile *profile, void *stream) {
  const mg_layer *layer = &job->layer;
  const mg_gemm *w13 = &job->gemms[MG_UP_PHASE];
  const mg_gemm *w2 = &job->gemms[MG_DOWN_PHASE];
  const int32_t regular_k =
      is_regular(w13) && is_regular(w2) ? mg_min(w13->weight_scales.grouping.cols, MG_GROUP_K) : 0;
  const mg_decode_entry entry = mg_decode_entry_for(w13->weight_type, regular_k, layer->tokens);
  const int32_t ctas = mg_min(mg_usable_sms(profile), MG_ONE_LAUNCH_CTAS);
  const int32_t slots = layer->tokens * layer->router.top_k;
  mg_decode_params params = {
      .tilings = {cut_into_tiles(w13, layer->activation.gating == MG_STACKED, ctas),
                  cut_into_tiles(w2, false, ctas)},
      .ctas = mg_make_divisor(ctas),
      .ledger = job->ledger,
      .layer = *layer};
  add_inputs(&params.tilings[MG_UP_PHASE], layer->input, layer->tokens, entry.step_k);
  add_inputs(&params.tilings[MG_DOWN_PHASE],
             (mg_matrix){job->activations, layer->activation.width, MG_BF16}, slots, entry.step_k);
  const cudaLaunchConfig_t shape = {.gridDim = {(unsigned)ctas, 1, 1},
                                    .blockDim = {(unsigned)entry.threads, 1, 1},
                                    .dynamicSmemBytes = (size_t)lay_out_memory(&params, slots),
                                    .stream = stream};
  return mg_runtime_result(
      "cudaLaunchKernelExC",
      mg_launch_kernel(entry.function, shape, MG_NO_CLUSTER, true, (void *[]){&params}));
}

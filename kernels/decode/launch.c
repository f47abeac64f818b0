#include "kernels/decode/launch.h"

#include "kernels/cuda/driver.h"
#include "kernels/decode/params.h"

mg_cuda_result mg_decode_load(mg_type weights) {
  mg_cuda_result result = {0};
  for (int way = 0; !result.call && way < 2 * MG_SCALINGS; way++)
    result = mg_load_with_all_shared_memory(
        mg_decode_entry(weights, way % 2 ? MG_FP16 : MG_BF16, (mg_scaling)(way / 2)));
  return result;
}

static mg_scaling scaling_of(const mg_weights *w13, const mg_weights *w2) {
  if (w13->is_mxfp8 && w2->is_mxfp8)
    return MG_AS_MXFP8;
  return w13->shape.scales.cols % MG_GROUP_K ? MG_BY_BLOCK : MG_BY_STEP;
}

static mg_phase describe_phase(const mg_gemm *gemm, mg_matrix inputs, int32_t input_rows,
                               bool stacked, int32_t window_cols) {
  const int32_t load_k = MG_GROUP_K * MG_LOAD_BYTES / mg_value_bytes(gemm->weight_type);
  return (mg_phase){.weights = mg_weights_of(gemm),
                    .inputs = inputs,
                    .expert_atoms = mg_make_divisor(gemm->n / MG_ATOM_ROWS),
                    .pair_shift = stacked,
                    .window_loads =
                        mg_make_divisor(mg_ceil_div(mg_min(window_cols, gemm->k), load_k)),
                    .input_rows = mg_make_divisor(input_rows)};
}

static mg_decode_params make_params(const mg_one_launch *job, const mg_profile *profile) {
  const mg_layer *layer = &job->layer;
  const mg_activation *how = &layer->activation;
  const mg_gemm *w13 = &job->gemms[MG_UP_PHASE], *w2 = &job->gemms[MG_DOWN_PHASE];
  const mg_one_launch_layout layout = mg_lay_out_one_launch(
      (mg_one_launch_sizes){layer->tokens, layer->router.top_k, layer->experts,
                            layer->top_k.experts, layer->hidden, how->width, how->gating,
                            w13->weight_type},
      profile);
  return (mg_decode_params){
      .phases = {describe_phase(w13, layer->input, layer->tokens, how->gating == MG_STACKED,
                                layout.window_cols[MG_UP_PHASE]),
                 describe_phase(w2, (mg_matrix){job->activations, how->width, MG_BF16},
                                layer->tokens * layer->router.top_k, false,
                                layout.window_cols[MG_DOWN_PHASE])},
      .layout = layout,
      .ctas = mg_make_divisor(layout.ctas),
      .ledger = job->ledger,
      .layer = *layer};
}

mg_cuda_result mg_decode_run(const mg_one_launch *job, const mg_profile *profile, void *stream) {
  mg_decode_params params = make_params(job, profile);
  const mg_weights *w13 = &params.phases[MG_UP_PHASE].weights;
  const void *function = mg_decode_entry(w13->shape.type, job->layer.input.type,
                                         scaling_of(w13, &params.phases[MG_DOWN_PHASE].weights));
  const bool pdl = mg_is_built_for_hopper(function);
  const cudaLaunchConfig_t shape = {.gridDim = {(unsigned)params.layout.ctas, 1, 1},
                                    .blockDim = {32 * MG_ONE_LAUNCH_WARPS, 1, 1},
                                    .dynamicSmemBytes = (size_t)params.layout.bytes,
                                    .stream = stream};
  return mg_runtime_result("cudaLaunchKernelExC", mg_launch_kernel(function, shape, MG_NO_CLUSTER,
                                                                   pdl, (void *[]){&params}));
}

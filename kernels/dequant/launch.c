#include "kernels/dequant/launch.h"

#include "kernels/cuda/tensor_map.h"
#include "kernels/dequant/params.h"
#include "kernels/dequant/workspace.h"
#include "kernels/table.h"

#define ENTRY(name, ...) [MG_KERNEL_##name] = mg_entry_of_##name,
static mg_dequant_entry (*const entries[MG_KERNEL_COUNT])(void) = {MG_DEQUANT_KERNELS(ENTRY)};

mg_cuda_result mg_dequant_load(int32_t kernel) {
  const mg_dequant_entry entry = entries[kernel]();
  return mg_runtime_result("loading the kernels",
                           cudaFuncSetAttribute(entry.function,
                                                cudaFuncAttributeMaxDynamicSharedMemorySize,
                                                entry.shared_bytes));
}

static void bind_workspace(mg_dequant_params *params, const mg_launch *launch, char *memory) {
  const mg_dequant_workspace parts = mg_lay_out_dequant(launch);
  if (!parts.bytes)
    return;
  char *lines = mg_kept_line(memory + parts.lines_offset);
  params->table = mg_bind_table(&parts.table, memory, (uint64_t *)lines);
  params->counter_lines = lines + MG_KEPT_LINE_STRIDE;
  params->partials = (float *)(memory + parts.partials_offset);
  params->partial_floats = parts.partial_floats;
}

static void describe_weights(mg_dequant_params *params) {
  const mg_weight_shape shape = mg_gemm_shape(&params->gemm);
  params->expert_bytes = mg_weight_bytes(shape);
  params->shelf_bytes =
      shape.type == MG_MXFP4 ? mg_shelf_bytes(shape.k) : mg_nibble_shelf_bytes(shape);
  params->record_shift = mg_log2(mg_record_cols(shape));
  params->scale_rows = mg_make_divisor(shape.scales.rows);
  params->scale_cols = mg_make_divisor(shape.scales.cols);
}

static mg_dequant_params make_params(const mg_launch *launch, const mg_gemm *gemm,
                                     void *workspace) {
  const mg_config *config = &launch->config;
  const mg_activation *activation = &gemm->activation;
  const bool gated = activation->width && activation->gating != MG_UNGATED;
  mg_dequant_params params = {.gemm = *gemm,
                              .tiling = mg_dequant_tiling(mg_kernels[config->kernel].tile_n,
                                                          gemm->n, gated, config->cohort),
                              .policy = launch->policy,
                              .steps = mg_ceil_div(gemm->k, MG_GROUP_K),
                              .output_cols = gemm->n >> gated,
                              .evict = config->evict};
  params.max_blocks = mg_launch_blocks(&params.tiling, &gemm->routing);
  describe_weights(&params);
  bind_workspace(&params, launch, workspace);
  params.starts_early = gemm->index_is_early && !params.table.count;
  return params;
}

static CUresult encode_maps(mg_dequant_params *params) {
  const mg_gemm *gemm = &params->gemm;
  const cuuint64_t pitch = (cuuint64_t)gemm->input_stride * sizeof(uint16_t);
  mg_tensor tokens = {
      .address = (uintptr_t)gemm->input,
      .element_bytes = sizeof(uint16_t),
      .extents = {(cuuint64_t)gemm->k, (cuuint64_t)mg_total_rows(&gemm->routing), 1},
      .stride_bytes = {pitch, pitch}};
  CUresult error = CUDA_SUCCESS;
  if (!mg_is_packed(gemm->weight_type))
    error = mg_encode_weights(&params->plain_weights, gemm, MG_SHELF_ROWS);
  for (int tall = 0; !error && !gemm->input_rows && tall < 2; tall++) {
    tokens.box_rows = tall ? MG_DEQUANT_TALL_BOX_ROWS : MG_ROW_STEP;
    error = mg_encode_tensor(&params->tokens[tall], tokens, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  }
  return error;
}

mg_cuda_result mg_dequant_run(const mg_launch *launch, const mg_gemm *gemm, void *workspace,
                              void *stream) {
  mg_dequant_params params = make_params(launch, gemm, workspace);
  const CUresult encoded = encode_maps(&params);
  if (encoded)
    return mg_driver_result("cuTensorMapEncodeTiled", encoded);

  const mg_dequant_entry entry = entries[launch->config.kernel]();
  const cudaLaunchConfig_t shape = {.gridDim = {(unsigned)launch->workers, 1, 1},
                                    .blockDim = {MG_DEQUANT_WARPS * 32, 1, 1},
                                    .dynamicSmemBytes = (size_t)entry.shared_bytes,
                                    .stream = stream};
  cudaError_t error = cudaSuccess;
  for (; !error && params.window_begin < gemm->routing.rows;
       params.window_begin = params.window_end) {
    params.window_end = mg_window_end(&gemm->routing, params.window_begin);
    error = mg_launch_kernel(entry.function, shape, 1, launch->config.pdl, (void *[]){&params});
  }
  return mg_runtime_result("cudaLaunchKernelExC", error);
}

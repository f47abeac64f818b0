#include "kernels/dequant/launch.h"

#include "kernels/cuda/tensor_map.h"
#include "kernels/dequant/params.h"
#include "kernels/table.h"

#define ENTRY(name, ...) [MG_KERNEL_##name] = mg_entry_of_##name,
static mg_dequant_entry (*const entries[MG_KERNEL_COUNT])(bool) = {MG_DEQUANT_KERNELS(ENTRY)};

mg_cuda_result mg_dequant_load(int32_t kernel) {
  cudaError_t error = cudaSuccess;
  for (int is_mxfp8 = 0; is_mxfp8 <= (mg_kernels[kernel].weights == MG_E4M3) && !error;
       is_mxfp8++) {
    const mg_dequant_entry entry = entries[kernel](is_mxfp8);
    error = cudaFuncSetAttribute(entry.function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 entry.shared_bytes);
  }
  return mg_runtime_result("loading the kernels", error);
}

static CUresult encode_maps(const mg_gemm *gemm, mg_dequant_maps *maps) {
  const cuuint64_t pitch = (cuuint64_t)gemm->input_stride * sizeof(uint16_t);
  mg_tensor tokens = {
      .address = (uintptr_t)gemm->input,
      .element_bytes = sizeof(uint16_t),
      .extents = {(cuuint64_t)gemm->k, (cuuint64_t)mg_total_rows(&gemm->routing), 1},
      .stride_bytes = {pitch, pitch}};
  CUresult error = gemm->activation.width ? CUDA_SUCCESS : mg_encode_output(&maps->output, gemm);
  if (!error && !mg_is_packed(gemm->weight_type))
    error = mg_encode_weights(&maps->plain_weights, gemm, MG_SHELF_ROWS);
  for (int tall = 0; !error && !gemm->input_rows && tall < 2; tall++) {
    tokens.box_rows = tall ? MG_DEQUANT_TALL_BOX_ROWS : MG_ROW_STEP;
    error = mg_encode_tensor(&maps->tokens[tall], tokens, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  }
  return error;
}

mg_cuda_result mg_dequant_run(const mg_launch *launch, const mg_gemm *gemm, void *workspace,
                              void *stream) {
  const mg_kernel *kernel = &mg_kernels[launch->config.kernel];
  mg_deal deal = mg_make_deal(launch, mg_dequant_cut(kernel->tile_rows), gemm, workspace);
  mg_dequant_maps maps = {0};
  const CUresult encoded = encode_maps(gemm, &maps);
  if (encoded)
    return mg_driver_result("cuTensorMapEncodeTiled", encoded);

  const bool has_whole_words = gemm->k % MG_GROUP_K == 0; /* Of scales. */
  const mg_dequant_entry entry =
      entries[launch->config.kernel](deal.weights.is_mxfp8 && has_whole_words);
  const cudaLaunchConfig_t shape = {.gridDim = {(unsigned)launch->workers, 1, 1},
                                    .blockDim = {32 * (unsigned)kernel->warps, 1, 1},
                                    .dynamicSmemBytes = (size_t)entry.shared_bytes,
                                    .stream = stream};
  cudaError_t error = cudaSuccess;
  while (!error && mg_next_window(&deal))
    error =
        mg_launch_kernel(entry.function, shape, 1, launch->config.pdl, (void *[]){&deal, &maps});
  return mg_runtime_result("cudaLaunchKernelExC", error);
}

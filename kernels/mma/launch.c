#include "kernels/mma/launch.h"

#include "kernels/cuda/driver.h"
#include "kernels/mma/params.h"
#include "kernels/table.h"

#define ENTRY(name, ...) [MG_KERNEL_##name] = mg_entry_of_##name,
static const void *(*const entries[MG_KERNEL_COUNT])(bool) = {MG_MMA_KERNELS(ENTRY)};

mg_cuda_result mg_mma_load(int32_t kernel) {
  const mg_cuda_result result = mg_load_with_all_shared_memory(entries[kernel](false));
  return result.call ? result : mg_load_with_all_shared_memory(entries[kernel](true));
}

mg_cuda_result mg_mma_run(const mg_launch *launch, const mg_gemm *gemm, void *workspace,
                          void *stream) {
  const mg_config *config = &launch->config;
  const mg_row_cut cut = {MG_ATOM_TOKENS, config->rows / MG_ATOM_TOKENS, 0, 0};
  mg_mma_params params = {mg_make_deal(launch, cut, gemm, workspace), config->stages,
                          mg_stage_of(config), mg_make_divisor(gemm->input_scales.grouping.cols),
                          mg_type_bytes(gemm->input_scales.grouping.type)};
  const void *function = entries[config->kernel](params.deal.weights.is_mxfp8);
  const bool pdl = config->pdl && mg_is_built_for_hopper(function);
  const cudaLaunchConfig_t shape = {
      .gridDim = {(unsigned)launch->workers, 1, 1},
      .blockDim = {32 * (unsigned)config->warps, 1, 1},
      .dynamicSmemBytes = MG_MMA_CONTROL_BYTES + (size_t)params.stages * (size_t)params.stage.bytes,
      .stream = stream};
  cudaError_t error = cudaSuccess;
  while (!error && mg_next_window(&params.deal))
    error = mg_launch_kernel(function, shape, MG_NO_CLUSTER, pdl, (void *[]){&params});
  return mg_runtime_result("cudaLaunchKernelExC", error);
}

#include "kernels/simt/launch.h"

#include "kernels/cuda/driver.h"
#include "kernels/simt/entry.h"
#include "kernels/simt/geometry.h"

mg_cuda_result mg_simt_load(int32_t kernel) {
  (void)kernel;
  struct cudaFuncAttributes attributes;
  return mg_runtime_result("loading the kernels",
                           cudaFuncGetAttributes(&attributes, mg_simt_function()));
}

mg_cuda_result mg_simt_run(const mg_launch *launch, const mg_gemm *gemm, void *workspace,
                           void *stream) {
  (void)workspace;
  const cudaLaunchConfig_t shape = {.gridDim = {(unsigned)launch->workers, 1, 1},
                                    .blockDim = {MG_SIMT_THREADS, 1, 1},
                                    .stream = stream};
  return mg_runtime_result(
      "cudaLaunchKernelExC",
      mg_launch_kernel(mg_simt_function(), shape, MG_NO_CLUSTER, false, (void *[]){(void *)gemm}));
}

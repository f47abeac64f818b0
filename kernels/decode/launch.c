#include "kernels/decode/launch.h"

#include "kernels/cuda/driver.h"
#include "kernels/decode/entry.h"

mg_cuda_result mg_decode_load(mg_type weights) {
  const mg_decode_entry entry = mg_decode_entry_for(weights);
  return mg_runtime_result("loading the kernels",
                           cudaFuncSetAttribute(entry.function,
                                                cudaFuncAttributeMaxDynamicSharedMemorySize,
                                                entry.shared_bytes));
}

mg_cuda_result mg_decode_run(const mg_one_launch *job, const mg_profile *profile, void *stream) {
  const mg_decode_entry entry = mg_decode_entry_for(job->gemms[MG_UP_PHASE].weight_type);
  const cudaLaunchConfig_t shape = {
      .gridDim = {(unsigned)mg_min(mg_usable_sms(profile), MG_ONE_LAUNCH_CTAS), 1, 1},
      .blockDim = {(unsigned)entry.threads, 1, 1},
      .dynamicSmemBytes = (size_t)entry.shared_bytes,
      .stream = stream};
  return mg_runtime_result(
      "cudaLaunchKernelExC",
      mg_launch_kernel(entry.function, shape, MG_NO_CLUSTER, true, (void *[]){(void *)job}));
}

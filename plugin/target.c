#include "plugin/target.h"

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/packing.h"
#include "kernels/cpu/stages.h"
#include "kernels/sm90/launch.h"
#include "plugin/error.h"

#include <fenv.h>

/* Returns the status of `cpu_call` or, with the target's device current, of `cuda_call`. The host's
 * thread may flush subnormal numbers or round otherwise, so the first runs in C's default way. */
#define RETURN_FROM(cpu_call, cuda_call)                                                           \
  do {                                                                                             \
    if (target->backend == MOEGEMM_BACKEND_CPU) {                                                  \
      fenv_t theirs;                                                                               \
      (void)fegetenv(&theirs);                                                                     \
      (void)fesetenv(FE_DFL_ENV);                                                                  \
      cpu_call;                                                                                    \
      (void)fesetenv(&theirs);                                                                     \
      return mg_succeed(error);                                                                    \
    }                                                                                              \
    mg_cuda_result result = mg_device_enter(&target->device);                                      \
    if (!result.call) {                                                                            \
      result = cuda_call;                                                                          \
      mg_device_leave();                                                                           \
    }                                                                                              \
    return mg_cuda_status(result, MOEGEMM_CUDA_FAILURE, error);                                    \
  } while (0)

moegemm_status mg_target_load_gemm(const mg_target *target, const mg_launch *launch,
                                   moegemm_error *error) {
  if (launch->config.kernel == MG_KERNEL_SIMT) /* Its context has loaded it. */
    return mg_succeed(error);
  RETURN_FROM((void)0, mg_sm90_load((mg_kernel_id)launch->config.kernel));
}

moegemm_status mg_target_load_simt(const mg_target *target, moegemm_error *error) {
  RETURN_FROM((void)0, mg_simt_load());
}

moegemm_status mg_target_gemm(const mg_target *target, const mg_launch *launch, const mg_gemm *gemm,
                              void *workspace, void *stream, moegemm_error *error) {
  RETURN_FROM(mg_cpu_gemm(gemm), launch->config.kernel == MG_KERNEL_SIMT
                                     ? mg_simt_gemm(gemm, target->sms, stream)
                                     : mg_sm90_run(launch, gemm, workspace, stream));
}

moegemm_status mg_target_quantize(const mg_target *target, const mg_quantization *job, void *stream,
                                  moegemm_error *error) {
  RETURN_FROM(mg_cpu_quantize(job), mg_simt_quantize(job, target->sms, stream));
}

moegemm_status mg_target_pack(const mg_target *target, const mg_packing *job, bool unpack,
                              void *stream, moegemm_error *error) {
  RETURN_FROM((unpack ? mg_cpu_unpack : mg_cpu_pack)(job),
              mg_simt_pack(job, unpack, target->sms, stream));
}

moegemm_status mg_target_stage(const mg_target *target, mg_stage stage, const mg_layer *layer,
                               bool pdl, void *stream, moegemm_error *error) {
  RETURN_FROM(mg_cpu_stage(stage, layer), mg_simt_stage(stage, layer, target->sms, pdl, stream));
}

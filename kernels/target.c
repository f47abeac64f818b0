#include "kernels/target.h"

#include "kernels/cpu/stages.h"
#include "kernels/decode/launch.h"
#include "kernels/stages/launch.h"

#include <fenv.h>

/* Makes `cpu_call`, or returns the result of `cuda_call` with the target's device current. The
 * host's thread may flush subnormal numbers or round otherwise, so the first runs in C's default
 * way. */
#define RETURN_FROM(cpu_call, cuda_call)                                                           \
  do {                                                                                             \
    if (target->is_cpu) {                                                                          \
      fenv_t theirs;                                                                               \
      (void)fegetenv(&theirs);                                                                     \
      (void)fesetenv(FE_DFL_ENV);                                                                  \
      (void)(cpu_call);                                                                            \
      (void)fesetenv(&theirs);                                                                     \
      return (mg_cuda_result){0};                                                                  \
    }                                                                                              \
    mg_cuda_result result = mg_device_enter(&target->device);                                      \
    if (!result.call) {                                                                            \
      result = cuda_call;                                                                          \
      mg_device_leave();                                                                           \
    }                                                                                              \
    return result;                                                                                 \
  } while (0)

mg_cuda_result mg_target_load_gemm(const mg_target *target, const mg_launch *launch) {
  RETURN_FROM(0, mg_family_of(&launch->config)->load(launch->config.kernel));
}

mg_cuda_result mg_target_load_stages(const mg_target *target) {
  RETURN_FROM(0, mg_cuda_load_stages());
}

mg_cuda_result mg_target_load_one_launch(const mg_target *target, mg_type weights) {
  RETURN_FROM(0, mg_decode_load(weights));
}

mg_cuda_result mg_target_gemm(const mg_target *target, const mg_launch *launch, const mg_gemm *gemm,
                              void *workspace, void *stream) {
  const mg_family *family = mg_family_of(&launch->config);
  RETURN_FROM(family->run(launch, gemm, workspace, stream),
              family->run(launch, gemm, workspace, stream));
}

mg_cuda_result mg_target_quantize(const mg_target *target, const mg_quantization *job,
                                  void *stream) {
  RETURN_FROM(mg_cpu_quantize(job), mg_cuda_quantize(job, &target->profile, stream));
}

static void pack_on_the_cpu(const mg_packing *job, bool unpack) {
  const mg_weight_format *format = mg_format_of(job->shape.type);
  if (!unpack)
    format->pack(job);
  else if (!format->unpack(job) && job->status)
    *job->status |= MG_STATUS_NOT_PACKED;
}

mg_cuda_result mg_target_pack(const mg_target *target, const mg_packing *job, bool unpack,
                              void *stream) {
  RETURN_FROM(pack_on_the_cpu(job, unpack), mg_cuda_pack(job, unpack, &target->profile, stream));
}

mg_cuda_result mg_target_stage(const mg_target *target, mg_stage stage, const mg_layer *layer,
                               bool pdl, void *stream) {
  RETURN_FROM(mg_cpu_stage(stage, layer),
              mg_cuda_stage(stage, layer, &target->profile, pdl, stream));
}

mg_cuda_result mg_target_one_launch(const mg_target *target, const mg_one_launch *job,
                                    void *stream) {
  RETURN_FROM(mg_cpu_one_launch(job), mg_decode_run(job, &target->profile, stream));
}

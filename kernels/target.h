/* Where a call runs. Each function here hands its work to that backend. */
#ifndef MG_KERNELS_TARGET_H
#define MG_KERNELS_TARGET_H

#include "kernels/family.h"
#include "kernels/one_launch.h"

typedef struct {
  bool is_cpu;
  mg_device device; /* Of the CUDA backend. */
  mg_profile profile;
} mg_target;

/* These three load kernels now. Left to their first run, that could allocate and synchronise. */
mg_cuda_result mg_target_load_gemm(const mg_target *target, const mg_launch *launch);
mg_cuda_result mg_target_load_stages(const mg_target *target);
mg_cuda_result mg_target_load_one_launch(const mg_target *target, mg_type weights);

mg_cuda_result mg_target_gemm(const mg_target *target, const mg_launch *launch, const mg_gemm *gemm,
                              void *workspace, void *stream);
mg_cuda_result mg_target_quantize(const mg_target *target, const mg_quantization *job,
                                  void *stream);
mg_cuda_result mg_target_pack(const mg_target *target, const mg_packing *job, bool unpack,
                              void *stream);
mg_cuda_result mg_target_stage(const mg_target *target, mg_stage stage, const mg_layer *layer,
                               bool pdl, void *stream);
mg_cuda_result mg_target_one_launch(const mg_target *target, const mg_one_launch *job,
                                    void *stream);

#endif

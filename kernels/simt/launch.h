/* Launches the kernels that need no tensor cores, on the current device. */
#ifndef MG_KERNELS_SIMT_LAUNCH_H
#define MG_KERNELS_SIMT_LAUNCH_H

#include "kernels/cuda/device.h"
#include "kernels/layer.h"

enum { MG_PDL_CAPABILITY = 90 };

typedef struct {
  int32_t all;
  int32_t usable; /* If these are fewer, they bound the CTAs of a launch. */
  bool pdl;       /* They have dependent launch. */
} mg_sm_budget;

mg_cuda_result mg_simt_load(void);

/* These have at least one row or token. `stage` is no GEMM. */
mg_cuda_result mg_simt_gemm(const mg_gemm *gemm, mg_sm_budget sms, void *stream);
mg_cuda_result mg_simt_pack(const mg_packing *job, bool unpack, mg_sm_budget sms, void *stream);
mg_cuda_result mg_simt_quantize(const mg_quantization *job, mg_sm_budget sms, void *stream);
mg_cuda_result mg_simt_stage(mg_stage stage, const mg_layer *layer, mg_sm_budget sms, bool pdl,
                             void *stream);

#endif

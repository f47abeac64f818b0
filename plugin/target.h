/* Where a call runs. Each function here hands its work to that backend. */
#ifndef MG_PLUGIN_TARGET_H
#define MG_PLUGIN_TARGET_H

#include "kernels/launch.h"
#include "kernels/simt/launch.h"

#include <moegemm.h>

typedef struct {
  moegemm_backend backend;
  mg_device device; /* Of the CUDA backend. */
  mg_sm_budget sms;
} mg_target;

/* These two load kernels now. Left to their first run, that could allocate and synchronise. */
moegemm_status mg_target_load_gemm(const mg_target *target, const mg_launch *launch,
                                   moegemm_error *error);
moegemm_status mg_target_load_simt(const mg_target *target, moegemm_error *error);

moegemm_status mg_target_gemm(const mg_target *target, const mg_launch *launch, const mg_gemm *gemm,
                              void *workspace, void *stream, moegemm_error *error);

moegemm_status mg_target_quantize(const mg_target *target, const mg_quantization *job, void *stream,
                                  moegemm_error *error);

moegemm_status mg_target_pack(const mg_target *target, const mg_packing *job, bool unpack,
                              void *stream, moegemm_error *error);

/* `stage` is no GEMM. */
moegemm_status mg_target_stage(const mg_target *target, mg_stage stage, const mg_layer *layer,
                               bool pdl, void *stream, moegemm_error *error);

#endif

/* The CPU backend's quantizer, its stages around a layer's GEMMs, and its layer of 16 bits. */
#ifndef MG_KERNELS_CPU_STAGES_H
#define MG_KERNELS_CPU_STAGES_H

#include "kernels/one_launch.h"

void mg_cpu_quantize(const mg_quantization *job);

/* Also records the choices, where `rule` has outputs. */
void mg_cpu_route(const mg_top_k *rule, int32_t token, mg_choice choices[MG_MAX_TOP_K]);

/* `stage` is no GEMM, and `layer` does not gather. */
void mg_cpu_stage(mg_stage stage, const mg_layer *layer);

void mg_cpu_one_launch(const mg_one_launch *job);

#endif

/* The CPU backend's stages around a layer's GEMMs, and its quantizer. */
#ifndef MG_KERNELS_CPU_STAGES_H
#define MG_KERNELS_CPU_STAGES_H

#include "kernels/layer.h"

void mg_cpu_quantize(const mg_quantization *job);

/* `stage` is no GEMM, and `layer` does not gather. */
void mg_cpu_stage(mg_stage stage, const mg_layer *layer);

#endif

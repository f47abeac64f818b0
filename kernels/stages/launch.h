/* Launches the kernels around a GEMM, on the current device. They need no tensor cores. */
#ifndef MG_KERNELS_STAGES_LAUNCH_H
#define MG_KERNELS_STAGES_LAUNCH_H

#include "kernels/cuda/device.h"
#include "kernels/layer.h"
#include "kernels/profile.h"

mg_cuda_result mg_cuda_load_stages(void);

/* These have at least one row or token. */
mg_cuda_result mg_cuda_pack(const mg_packing *job, bool unpack, const mg_profile *profile,
                            void *stream);
mg_cuda_result mg_cuda_quantize(const mg_quantization *job, const mg_profile *profile,
                                void *stream);
mg_cuda_result mg_cuda_stage(mg_stage stage, const mg_layer *layer, const mg_profile *profile,
                             bool pdl, void *stream);

#endif

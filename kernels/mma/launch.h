/* Launches the kernels on mma.sync, as mg_family describes. */
#ifndef MG_KERNELS_MMA_LAUNCH_H
#define MG_KERNELS_MMA_LAUNCH_H

#include "kernels/family.h"

mg_cuda_result mg_mma_load(int32_t kernel);
mg_cuda_result mg_mma_run(const mg_launch *launch, const mg_gemm *gemm, void *workspace,
                          void *stream);

#endif

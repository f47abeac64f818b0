/* Launches the SIMT GEMM on the current device. These are its mg_family's. */
#ifndef MG_KERNELS_SIMT_LAUNCH_H
#define MG_KERNELS_SIMT_LAUNCH_H

#include "kernels/cuda/device.h"
#include "kernels/gemm.h"
#include "kernels/launch.h"

mg_cuda_result mg_simt_load(int32_t kernel);
mg_cuda_result mg_simt_run(const mg_launch *launch, const mg_gemm *gemm, void *workspace,
                           void *stream);

#endif

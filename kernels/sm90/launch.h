/* Launches the Hopper kernels on the current device. These are their mg_family's. */
#ifndef MG_KERNELS_SM90_LAUNCH_H
#define MG_KERNELS_SM90_LAUNCH_H

#include "kernels/cuda/device.h"
#include "kernels/gemm.h"
#include "kernels/launch.h"

mg_cuda_result mg_sm90_load(int32_t kernel);
mg_cuda_result mg_sm90_run(const mg_launch *launch, const mg_gemm *gemm, void *workspace,
                           void *stream);

#endif

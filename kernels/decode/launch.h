/* Launches the kernel that runs a whole layer for a few tokens, on the current device. */
#ifndef MG_KERNELS_DECODE_LAUNCH_H
#define MG_KERNELS_DECODE_LAUNCH_H

#include "kernels/cuda/device.h"
#include "kernels/one_launch.h"
#include "kernels/profile.h"

mg_cuda_result mg_decode_load(mg_type weights);

/* `job` has at least one token. */
mg_cuda_result mg_decode_run(const mg_one_launch *job, const mg_profile *profile, void *stream);

#endif

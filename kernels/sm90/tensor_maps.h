/* Describes a GEMM's operands to TMA. Maps are made for each run, since pointers change. */
#ifndef MG_KERNELS_SM90_TENSOR_MAPS_H
#define MG_KERNELS_SM90_TENSOR_MAPS_H

#include "kernels/cuda/device.h"
#include "kernels/sm90/params.h"

mg_cuda_result mg_encode_tensor_maps(const mg_sm90_params *params, mg_tensor_maps *maps);

#endif

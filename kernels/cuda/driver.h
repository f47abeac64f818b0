/* The driver's functions, looked up through the runtime so that nothing links libcuda. */
#ifndef MG_KERNELS_CUDA_DRIVER_H
#define MG_KERNELS_CUDA_DRIVER_H

#include "kernels/cuda/device.h"

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

typedef struct {
  PFN_cuGetErrorString_v6000 error_string;
  PFN_cuCtxGetCurrent_v4000 current_context;
  PFN_cuCtxPushCurrent_v4000 push_context;
  PFN_cuCtxPopCurrent_v4000 pop_context;
  PFN_cuPointerGetAttributes_v7000 pointer_attributes;
  PFN_cuTensorMapEncodeTiled_v12000 encode_tensor_map;
} mg_driver_functions;

/* Valid once mg_driver_load has succeeded. */
extern mg_driver_functions mg_driver;

mg_cuda_result mg_driver_load(void);

mg_cuda_result mg_runtime_result(const char *call, cudaError_t error);
mg_cuda_result mg_driver_result(const char *call, CUresult error);

/* Lets a kernel without static shared memory take all that a CTA can have on the current device. */
mg_cuda_result mg_load_with_all_shared_memory(const void *function);

/* Whether the current device runs code of it for sm_90 or later. Other code must not start early.
 */
bool mg_is_built_for_hopper(const void *function);

enum { MG_NO_CLUSTER = 0 }; /* Only Hopper and later take a cluster, even one of 1 CTA. */

/* With `pdl` the kernel may start early, and must wait for earlier kernels itself. */
cudaError_t mg_launch_kernel(const void *function, cudaLaunchConfig_t shape, int32_t cluster,
                             bool pdl, void **arguments);

#endif

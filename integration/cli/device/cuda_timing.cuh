#ifndef CLI_DEVICE_CUDA_TIMING_CUH
#define CLI_DEVICE_CUDA_TIMING_CUH

#include <cuda_runtime.h>

#include "device/device.h"

static inline void require_cuda(cudaError_t status, const char *activity) {
  if (status != cudaSuccess)
    die("CUDA failed in %s: %s", activity, cudaGetErrorString(status));
}

#define REQUIRE_CUDA(call) require_cuda(call, #call)

/* device.time_rounds, for calls that launch on `stream`. */
void time_graphs(cudaStream_t stream, const call *calls, int count, timing_method method,
                 double *us);

#endif

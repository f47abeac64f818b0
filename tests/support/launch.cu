#include "tests/support/launch.h"

static __global__ void changeover_kernel(changeover c) {
  change_over(&c, blockIdx.x * blockDim.x + threadIdx.x, (int64_t)gridDim.x * blockDim.x);
}

int launch_changeover(const changeover *c, void *stream) {
  void *arguments[] = {(void *)c};
  return cudaLaunchKernel(changeover_kernel, 64, 512, arguments, 0, (cudaStream_t)stream);
}

static __device__ uint64_t nanoseconds() {
  uint64_t time = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

static __global__ void hold_kernel(sm_hold *hold) {
  constexpr uint64_t MOST_NANOSECONDS = 30'000'000'000; // Other tests may share the GPU.
  const uint64_t start = nanoseconds();
  hold->started[blockIdx.x] = 1;
  __threadfence_system();
  while (!hold->released && nanoseconds() - start < MOST_NANOSECONDS)
    __nanosleep(1'000'000);
}

// A CTA that takes all of an SM's shared memory leaves no room there for another.
int launch_hold(sm_hold *hold, int32_t sms, void *stream) {
  int device = 0;
  int bytes = 0;
  void *arguments[] = {&hold};
  cudaError_t error = cudaGetDevice(&device);
  if (!error)
    error = cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  if (!error)
    error = cudaFuncSetAttribute(hold_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  return error ? error
               : cudaLaunchKernel(hold_kernel, sms, 1, arguments, bytes, (cudaStream_t)stream);
}

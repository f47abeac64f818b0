#include "kernels/cuda/driver.h"

#include <stdio.h>

static cudaError_t describe(mg_device *device) {
  struct cudaDeviceProp properties;
  cudaError_t error = cudaGetDevice(&device->ordinal);
  if (!error)
    error = cudaGetDeviceProperties(&properties, device->ordinal);
  if (!error)
    error = cudaDeviceGetAttribute(&device->clock_khz, cudaDevAttrClockRate, device->ordinal);
  if (!error)
    error = cudaDeviceGetAttribute(&device->memory_clock_khz, cudaDevAttrMemoryClockRate,
                                   device->ordinal);
  if (error)
    return error;
  (void)snprintf(device->name, sizeof device->name, "%.127s", properties.name);
  device->compute_capability = properties.major * 10 + properties.minor;
  device->sm_count = properties.multiProcessorCount;
  device->memory_bus_bits = properties.memoryBusWidth;
  device->shared_bytes = (int32_t)properties.sharedMemPerMultiprocessor;
  return cudaSuccess;
}

/* Keeps the thread's context, or starts the device's primary one if the thread has none. */
static mg_cuda_result adopt_context(mg_device *device) {
  CUcontext context = NULL;
  if (mg_driver.current_context(&context) != CUDA_SUCCESS || !context) {
    const mg_cuda_result set = mg_runtime_result("cudaSetDevice", cudaSetDevice(device->ordinal));
    if (set.call)
      return set;
  }
  const CUresult error = mg_driver.current_context(&context);
  device->context = context;
  return mg_driver_result("cuCtxGetCurrent", error);
}

mg_cuda_result mg_device_open(mg_device *device) {
  mg_cuda_result result = mg_driver_load();
  if (!result.call)
    result = mg_runtime_result("reading the device's properties", describe(device));
  return result.call ? result : adopt_context(device);
}

/* Unlike cudaSetDevice, a push and a pop start no context on a device that the host never used. */
mg_cuda_result mg_device_enter(const mg_device *device) {
  return mg_driver_result("cuCtxPushCurrent", mg_driver.push_context(device->context));
}

void mg_device_leave(void) {
  CUcontext context = NULL;
  mg_driver.pop_context(&context);
}

mg_memory_kind mg_device_memory_kind(const mg_device *device, const void *pointer) {
  unsigned type = 0;
  unsigned managed = 0;
  int ordinal = 0;
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void *values[] = {&type, &managed, &ordinal};
  if (mg_driver.pointer_attributes(3, names, values, (CUdeviceptr)pointer) != CUDA_SUCCESS)
    return MG_MEMORY_USABLE; /* It cannot be told. */
  if (!type)
    return MG_MEMORY_OF_HOST; /* Pinned memory, which a GPU can use, has a type. */
  const bool foreign = type == CU_MEMORYTYPE_DEVICE && !managed && ordinal != device->ordinal;
  return foreign ? MG_MEMORY_OF_OTHER_DEVICE : MG_MEMORY_USABLE;
}

#include "kernels/cuda/driver.h"

#include <pthread.h>
#include <stdio.h>

enum { DRIVER_API_VERSION = 12000 };

mg_driver_functions mg_driver;
static mg_cuda_result load_result;

/* The runtime says no more than that the driver is insufficient, even where there is none. */
static const char *explain_old_driver(void) {
  static char cause[160];
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || !driver)
    return "no NVIDIA driver was found";
  (void)snprintf(cause, sizeof cause,
                 "it supports CUDA %d.%d, but this library was built with CUDA %d.%d. Update the "
                 "driver, or build with an older toolkit",
                 driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000,
                 CUDART_VERSION % 1000 / 10);
  return cause;
}

static void look_up(const char *name, void *slot) {
  if (load_result.call)
    return;
  enum cudaDriverEntryPointQueryResult found = cudaDriverEntryPointSuccess;
  const cudaError_t error = cudaGetDriverEntryPointByVersion(
      name, (void **)slot, DRIVER_API_VERSION, cudaEnableLegacyStream, &found);
  load_result = mg_runtime_result("loading the CUDA driver", error);
  if (error == cudaErrorInsufficientDriver)
    load_result.cause = explain_old_driver();
  if (!load_result.call && found != cudaDriverEntryPointSuccess)
    load_result = (mg_cuda_result){name, "the driver lacks this function"};
}

static void look_up_all(void) {
  look_up("cuGetErrorString", &mg_driver.error_string);
  look_up("cuCtxGetCurrent", &mg_driver.current_context);
  look_up("cuCtxPushCurrent", &mg_driver.push_context);
  look_up("cuCtxPopCurrent", &mg_driver.pop_context);
  look_up("cuPointerGetAttributes", &mg_driver.pointer_attributes);
  look_up("cuTensorMapEncodeTiled", &mg_driver.encode_tensor_map);
}

mg_cuda_result mg_driver_load(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, look_up_all);
  return load_result;
}

mg_cuda_result mg_runtime_result(const char *call, cudaError_t error) {
  if (error == cudaSuccess)
    return (mg_cuda_result){0};
  return (mg_cuda_result){call, cudaGetErrorString(error)};
}

mg_cuda_result mg_driver_result(const char *call, CUresult error) {
  if (error == CUDA_SUCCESS)
    return (mg_cuda_result){0};
  const char *cause = NULL;
  mg_driver.error_string(error, &cause);
  return (mg_cuda_result){call, cause ? cause : "unknown error"};
}

mg_cuda_result mg_load_with_all_shared_memory(const void *function) {
  int device = 0;
  int bytes = 0;
  cudaError_t error = cudaGetDevice(&device);
  if (!error)
    error = cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  if (!error)
    error = cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  return mg_runtime_result("loading the kernels", error);
}

bool mg_is_built_for_hopper(const void *function) {
  struct cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, function) == cudaSuccess &&
         attributes.ptxVersion >= MG_PDL_CAPABILITY;
}

cudaError_t mg_launch_kernel(const void *function, cudaLaunchConfig_t shape, int32_t cluster,
                             bool pdl, void **arguments) {
  cudaLaunchAttribute attributes[3];
  shape.attrs = attributes;
  if (pdl)
    attributes[shape.numAttrs++] =
        (cudaLaunchAttribute){.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                              .val.programmaticStreamSerializationAllowed = 1};
  if (cluster != MG_NO_CLUSTER) {
    attributes[shape.numAttrs++] = (cudaLaunchAttribute){
        .id = cudaLaunchAttributeClusterDimension, .val.clusterDim = {(unsigned)cluster, 1, 1}};
    /* By default a cluster can wait for SMs that another kernel holds, though others have room.
     * Lone CTAs gain too, by 2% in short decode where several fit an SM. */
    attributes[shape.numAttrs++] = (cudaLaunchAttribute){
        .id = cudaLaunchAttributeClusterSchedulingPolicyPreference,
        .val.clusterSchedulingPolicyPreference = cudaClusterSchedulingPolicyLoadBalancing};
  }
  return cudaLaunchKernelExC(&shape, function, arguments);
}

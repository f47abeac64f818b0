/* Takes the place of all CUDA code in a build without nvcc. No CUDA context can be opened there. */
#include "kernels/simt/launch.h"
#include "kernels/sm90/launch.h"

static const mg_cuda_result absent = {"the CUDA backend", "this library was built without nvcc"};

mg_cuda_result mg_device_open(mg_device *device) {
  (void)device;
  return absent;
}

mg_cuda_result mg_device_enter(const mg_device *device) {
  (void)device;
  return absent;
}

void mg_device_leave(void) {}

mg_memory_kind mg_device_memory_kind(const mg_device *device, const void *pointer) {
  (void)device, (void)pointer;
  return MG_MEMORY_OF_HOST;
}

mg_cuda_result mg_sm90_load(mg_kernel_id kernel) {
  (void)kernel;
  return absent;
}

mg_cuda_result mg_sm90_run(const mg_launch *launch, const mg_gemm *gemm, void *workspace,
                           void *stream) {
  (void)launch, (void)gemm, (void)workspace, (void)stream;
  return absent;
}

mg_cuda_result mg_simt_load(void) {
  return absent;
}

mg_cuda_result mg_simt_gemm(const mg_gemm *gemm, mg_sm_budget sms, void *stream) {
  (void)gemm, (void)sms, (void)stream;
  return absent;
}

mg_cuda_result mg_simt_pack(const mg_packing *job, bool unpack, mg_sm_budget sms, void *stream) {
  (void)job, (void)unpack, (void)sms, (void)stream;
  return absent;
}

mg_cuda_result mg_simt_quantize(const mg_quantization *job, mg_sm_budget sms, void *stream) {
  (void)job, (void)sms, (void)stream;
  return absent;
}

mg_cuda_result mg_simt_stage(mg_stage stage, const mg_layer *layer, mg_sm_budget sms, bool pdl,
                             void *stream) {
  (void)stage, (void)layer, (void)sms, (void)pdl, (void)stream;
  return absent;
}

/* Takes the place of all CUDA code in a build without nvcc. No CUDA context can be opened there. */
#include "kernels/cuda/absent.h"

#include "kernels/decode/launch.h"
#include "kernels/mma/launch.h"
#include "kernels/simt/launch.h"
#include "kernels/stages/launch.h"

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

ABSENT_FAMILY(mma)
ABSENT_FAMILY(simt)

mg_cuda_result mg_cuda_load_stages(void) {
  return absent;
}

mg_cuda_result mg_decode_load(mg_type weights) {
  (void)weights;
  return absent;
}

mg_cuda_result mg_decode_run(const mg_one_launch *job, const mg_profile *profile, void *stream) {
  (void)job, (void)profile, (void)stream;
  return absent;
}

mg_cuda_result mg_cuda_pack(const mg_packing *job, bool unpack, const mg_profile *profile,
                            void *stream) {
  (void)job, (void)unpack, (void)profile, (void)stream;
  return absent;
}

mg_cuda_result mg_cuda_quantize(const mg_quantization *job, const mg_profile *profile,
                                void *stream) {
  (void)job, (void)profile, (void)stream;
  return absent;
}

mg_cuda_result mg_cuda_stage(mg_stage stage, const mg_layer *layer, const mg_profile *profile,
                             bool pdl, void *stream) {
  (void)stage, (void)layer, (void)profile, (void)pdl, (void)stream;
  return absent;
}

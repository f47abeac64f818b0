/* Takes the place of cuda.cu in a build without CUDA. */
#include "device/device.h"

const struct device *open_cuda_device(void) {
  return NULL;
}

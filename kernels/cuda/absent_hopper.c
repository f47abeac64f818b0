/* Takes the place of the kernels on wgmma in a build for other GPUs, or for none. */
#include "kernels/cuda/absent.h"
#include "kernels/dequant/launch.h"
#include "kernels/sm90/launch.h"

static const mg_cuda_result absent = {"loading the kernels",
                                      "this library's MOEGEMM_ARCHITECTURES left out Hopper, 90"};

ABSENT_FAMILY(dequant)
ABSENT_FAMILY(sm90)

/* Every family's kernels, by name. Only families and tests need these: all else walks mg_kernels.
 */
#ifndef MG_KERNELS_TABLE_H
#define MG_KERNELS_TABLE_H

#include "kernels/cpu/family.h"
#include "kernels/dequant/family.h"
#include "kernels/mma/family.h"
#include "kernels/simt/family.h"
#include "kernels/sm90/family.h"

#define MG_KERNEL_ID(name, ...) MG_KERNEL_##name,
enum {
  MG_KERNEL_CPU,
  MG_KERNEL_SIMT,
  MG_MMA_KERNELS(MG_KERNEL_ID) MG_DEQUANT_KERNELS(MG_KERNEL_ID) MG_SM90_KERNELS(MG_KERNEL_ID)
      MG_KERNEL_COUNT,
  MG_FIRST_MMA_KERNEL = MG_KERNEL_SIMT + 1,
  MG_FIRST_DEQUANT_KERNEL = MG_KERNEL_dequant_nvfp4_bf16_n256,
  MG_FIRST_SM90_KERNEL = MG_KERNEL_sm90_e4m3_n128_m280
};
#undef MG_KERNEL_ID

#endif

/* Kernels on mma.sync and cp.async, for every GPU from sm_80. */
#ifndef MG_KERNELS_MMA_FAMILY_H
#define MG_KERNELS_MMA_FAMILY_H

#include "kernels/family.h"
#include "kernels/mma/geometry.h"

extern const mg_family mg_mma_family;

#define MG_MMA_RECORD(id, weight_type, input_type, scale_step)                                     \
  {.name = #id,                                                                                    \
   .family = &mg_mma_family,                                                                       \
   .weights = (weight_type),                                                                       \
   .input = (input_type),                                                                          \
   .group = (scale_step),                                                                          \
   .tile_n = MG_MMA_LEAST_WARPS * MG_WARP_N,                                                       \
   .tile_rows = MG_MMA_MOST_ROWS,                                                                  \
   .n_groups = MG_MMA_LEAST_WARPS,                                                                 \
   .k_groups = 1,                                                                                  \
   .ctas_per_sm = MG_MMA_SM_WARPS / MG_MMA_LEAST_WARPS,                                            \
   .warps = MG_MMA_LEAST_WARPS,                                                                    \
   .registers = MG_MMA_REGISTERS},

static inline mg_stage_layout mg_stage_of(const mg_config *config) {
  const mg_kernel *kernel = &mg_kernels[config->kernel];
  return mg_lay_out_stage(kernel->weights, kernel->input, config->warps, config->rows);
}

#endif

/* Hopper kernels for 16-bit inputs, which decode the weights in registers. */
#ifndef MG_KERNELS_DEQUANT_FAMILY_H
#define MG_KERNELS_DEQUANT_FAMILY_H

#include "kernels/dequant/geometry.h"
#include "kernels/family.h"

extern const mg_family mg_dequant_family;

#define MG_DEQUANT_RECORD(id, weight_type, input_type, cols, rows, groups, thread_registers)       \
  {.name = #id,                                                                                    \
   .family = &mg_dequant_family,                                                                   \
   .weights = (weight_type),                                                                       \
   .input = (input_type),                                                                          \
   .group = MG_PACKED_K_STEP,                                                                      \
   .tile_n = (cols),                                                                               \
   .tile_rows = (rows),                                                                            \
   .n_groups = (groups),                                                                           \
   .k_groups = 1,                                                                                  \
   .ctas_per_sm = 1,                                                                               \
   .warps = ((groups) + 1) * MG_GROUP_WARPS,                                                       \
   .registers = (thread_registers)},

#endif

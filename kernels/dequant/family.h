/* Hopper kernels for 16-bit inputs, which decode the weights in registers. */
#ifndef MG_KERNELS_DEQUANT_FAMILY_H
#define MG_KERNELS_DEQUANT_FAMILY_H

#include "kernels/dequant/geometry.h"
#include "kernels/family.h"

extern const mg_family mg_dequant_family;

#define MG_DEQUANT_RECORD(id, weight_type, input_type, cols)                                       \
  {.name = #id,                                                                                    \
   .family = &mg_dequant_family,                                                                   \
   .weights = (weight_type),                                                                       \
   .input = (input_type),                                                                          \
   .group = MG_PACKED_K_STEP,                                                                      \
   .tile_n = (cols),                                                                               \
   .tile_rows = MG_DEQUANT_ROWS,                                                                   \
   .n_groups = MG_DEQUANT_CONSUMER_GROUPS,                                                         \
   .k_groups = 1,                                                                                  \
   .ctas_per_sm = 1,                                                                               \
   .warps = MG_DEQUANT_WARPS,                                                                      \
   .registers = MG_DEQUANT_REGISTERS},

#endif

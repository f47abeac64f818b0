/* The portable GEMM, for every format, shape and GPU. It uses no tensor cores. */
#ifndef MG_KERNELS_SIMT_FAMILY_H
#define MG_KERNELS_SIMT_FAMILY_H

#include "kernels/family.h"
#include "kernels/simt/geometry.h"

extern const mg_family mg_simt_family;

#define MG_SIMT_RECORD                                                                             \
  {.name = "simt",                                                                                 \
   .family = &mg_simt_family,                                                                      \
   .tile_n = MG_SIMT_TILE,                                                                         \
   .tile_rows = MG_SIMT_TILE,                                                                      \
   .k_groups = 1,                                                                                  \
   .ctas_per_sm = MG_SIMT_CTAS,                                                                    \
   .warps = MG_SIMT_THREADS / 32,                                                                  \
   .registers = MG_SM_REGISTERS / (MG_SIMT_THREADS * MG_SIMT_CTAS)}

#endif

/* The CPU backend's GEMM. Each group's dot product is exact. Groups are scaled and added in FP64,
 * and rounded once. It neither gathers nor activates. */
#ifndef MG_KERNELS_CPU_FAMILY_H
#define MG_KERNELS_CPU_FAMILY_H

#include "kernels/family.h"

extern const mg_family mg_cpu_family;

#define MG_CPU_RECORD {.name = "cpu", .family = &mg_cpu_family, .tile_n = 1, .tile_rows = 1}

#endif

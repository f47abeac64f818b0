/* The CPU backend's GEMM. It neither gathers nor activates. */
#ifndef MG_KERNELS_CPU_GEMM_H
#define MG_KERNELS_CPU_GEMM_H

#include "kernels/gemm.h"

/* Each group's dot product is exact. Groups are scaled and added in FP64, and rounded once. */
void mg_cpu_gemm(const mg_gemm *gemm);

#endif

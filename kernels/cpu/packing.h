/* The CPU backend's packing of MXFP4 weights. */
#ifndef MG_KERNELS_CPU_PACKING_H
#define MG_KERNELS_CPU_PACKING_H

#include "scales/mxfp4.h"

void mg_cpu_pack(const mg_packing *job);
void mg_cpu_unpack(const mg_packing *job);

#endif

#include "kernels/table.h"

const mg_kernel mg_kernels[] = {MG_CPU_RECORD, MG_SIMT_RECORD,
                                MG_MMA_KERNELS(MG_MMA_RECORD) MG_DEQUANT_KERNELS(MG_DEQUANT_RECORD)
                                    MG_SM90_KERNELS(MG_SM90_RECORD)};
const int32_t mg_kernel_count = MG_KERNEL_COUNT;

const mg_family *const mg_families[] = {&mg_sm90_family, &mg_dequant_family, &mg_mma_family,
                                        &mg_simt_family, &mg_cpu_family};
const int32_t mg_family_count = sizeof mg_families / sizeof(const mg_family *);

#include "kernels/table.h"

const mg_kernel mg_kernels[] = {MG_CPU_RECORD, MG_SIMT_RECORD,
                                MG_DEQUANT_KERNELS(MG_DEQUANT_RECORD)
                                    MG_SM90_KERNELS(MG_SM90_RECORD)};
const int32_t mg_kernel_count = MG_KERNEL_COUNT;

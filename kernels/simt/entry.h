/* The SIMT GEMM, as its launcher sees it. */
#ifndef MG_KERNELS_SIMT_ENTRY_H
#define MG_KERNELS_SIMT_ENTRY_H

#include "kernels/gemm.h"

#ifdef __cplusplus
extern "C" {
#endif

/* It takes (mg_gemm), and serves any grid. */
const void *mg_simt_function(void);

#ifdef __cplusplus
}
#endif

#endif

/* The kernel for one format of weights, as its launcher sees it. It takes (mg_one_launch). */
#ifndef MG_KERNELS_DECODE_ENTRY_H
#define MG_KERNELS_DECODE_ENTRY_H

#include "scales/numbers.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  const void *function;
  int32_t threads;
  int32_t shared_bytes;
} mg_decode_entry;

mg_decode_entry mg_decode_entry_for(mg_type weights);

#ifdef __cplusplus
}
#endif

#endif

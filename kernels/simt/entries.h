/* The kernels around a layer's GEMMs, as their launcher sees them. */
#ifndef MG_KERNELS_SIMT_ENTRIES_H
#define MG_KERNELS_SIMT_ENTRIES_H

#include "kernels/layer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Any grid serves: a kernel deals its strips of rows to as many warps as it has. */
typedef struct {
  const void *function;
  int32_t threads;
  int32_t ctas_per_sm;
  int32_t strip_cols;
} mg_simt_entry;

/* Takes (mg_quantization). */
mg_simt_entry mg_quantize_entry(mg_type input);

/* These take (mg_layer). */
mg_simt_entry mg_dispatch_entry(bool masked, mg_type input);
mg_simt_entry mg_activation_entry(bool alternating, bool biased);
mg_simt_entry mg_combine_entry(bool masked, mg_type output);

#ifdef __cplusplus
}
#endif

#endif

/* The kernels around a GEMM, as their launcher sees them. */
#ifndef MG_KERNELS_STAGES_ENTRIES_H
#define MG_KERNELS_STAGES_ENTRIES_H

#include "kernels/layer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Any grid serves: a kernel deals its work to as many CTAs as it has. */
typedef struct {
  const void *function;
  int32_t threads;
  int32_t ctas_per_sm;    /* The most that are worth launching. */
  int32_t warp_tile_cols; /* 0 if its warps do not take tiles of rows. */
} mg_stage_entry;

/* Each packed layout has a file with these two, which take (mg_packing). */
#define MG_DECLARE_PACKER(name, type, layout, ...)                                                 \
  mg_stage_entry mg_##layout##_packing_entry(bool unpacks);
MG_PACKED_FORMATS(MG_DECLARE_PACKER)
#undef MG_DECLARE_PACKER

/* Takes (mg_quantization). */
mg_stage_entry mg_quantize_entry(mg_type input);

/* These take (mg_layer). */
mg_stage_entry mg_route_entry(void);
mg_stage_entry mg_routing_dispatch_entry(bool only_sorts);
mg_stage_entry mg_dispatch_entry(bool masked, mg_type input, int32_t slots); /* MG_NO_TYPE sorts. */
mg_stage_entry mg_reorder_entry(void);
mg_stage_entry mg_16_bit_activation_entry(void);
mg_stage_entry mg_activation_entry(bool swiglu, bool alternating, bool biased);
mg_stage_entry mg_combine_entry(bool masked, mg_type output);

#ifdef __cplusplus
}
#endif

#endif

/* What the host hands to the kernels on mma.sync. */
#ifndef MG_KERNELS_MMA_PARAMS_H
#define MG_KERNELS_MMA_PARAMS_H

#include "kernels/dealing.h"
#include "kernels/mma/geometry.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  mg_deal deal;
  int32_t stages;
  mg_stage_layout stage;
  mg_divisor input_scale_cols;
  int32_t input_scale_bytes;
} mg_mma_params;

/* Each gives a function that takes (mg_mma_params). */
#define MG_DECLARE_ENTRY(name, ...) const void *mg_entry_of_##name(bool is_mxfp8);
MG_MMA_KERNELS(MG_DECLARE_ENTRY)
#undef MG_DECLARE_ENTRY

#ifdef __cplusplus
}
#endif

#endif

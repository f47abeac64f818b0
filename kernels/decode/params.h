/* The one-launch kernel as its launcher sees it. What the host can work out, it does: every 100
 * instructions ahead of the kernel's first load cost 0.3 us. */
#ifndef MG_KERNELS_DECODE_PARAMS_H
#define MG_KERNELS_DECODE_PARAMS_H

#include "kernels/one_launch.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A phase's weights, and the rows that they multiply. */
typedef struct {
  mg_weights weights;
  mg_matrix inputs;
  mg_divisor expert_atoms;
  int32_t pair_shift;      /* 1 if gate's and up's atoms take turns, and must stay together. */
  mg_divisor window_loads; /* Of an atom. */
  mg_divisor input_rows;
} mg_phase;

typedef struct {
  mg_phase phases[2];
  mg_one_launch_layout layout;
  mg_divisor ctas;
  char *ledger;
  mg_layer layer;
} mg_decode_params;

/* How the scales of E4M3 change along k: every 128 at most, or every 32. */
typedef enum { MG_BY_STEP, MG_BY_BLOCK, MG_AS_MXFP8, MG_SCALINGS } mg_scaling;

/* Gives a function that takes (mg_decode_params). */
const void *mg_decode_entry(mg_type weights, mg_type input, mg_scaling scaling);

#ifdef __cplusplus
}
#endif

#endif

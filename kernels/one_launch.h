/* The operands of a routed layer that runs as one launch, with 16-bit activations. */
#ifndef MG_KERNELS_ONE_LAUNCH_H
#define MG_KERNELS_ONE_LAUNCH_H

#include "kernels/layer.h"

/* What the GPU's kernel takes. The CPU backend has no limits. */
enum {
  MG_ONE_LAUNCH_TOKENS = 16,
  MG_ONE_LAUNCH_SLOTS = 256,
  MG_ONE_LAUNCH_SIZE = 16384, /* Hidden and intermediate. */
  MG_ONE_LAUNCH_CTAS = 160,
  MG_ONE_LAUNCH_EXPERTS = 1024,
  MG_ONE_LAUNCH_SCALE_STEP = 32, /* Weight scales change only at its multiples along k. */
  MG_ONE_LAUNCH_TILE_ROWS = 16,
  MG_LEDGER_LINES = 21
};

/* Weights of a byte take a slower kernel without them. */
static inline bool mg_has_regular_scales(mg_grouping by, int32_t k) {
  return by.type == MG_FP32 && !(by.rows & (by.rows - 1)) && !(by.cols & (by.cols - 1)) &&
         by.cols >= 64 && k % 64 == 0;
}

enum { MG_UP_PHASE, MG_DOWN_PHASE };

typedef struct {
  mg_layer layer;
  mg_gemm gemms[2];      /* By phase. They have only their sizes, weights and scales. */
  uint16_t *activations; /* BF16, a row for each slot. */
  char *ledger;          /* The first of its kept lines, which may hold anything. */
} mg_one_launch;

#endif

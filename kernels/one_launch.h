/* The operands of a routed layer that runs as one launch, with 16-bit activations. */
#ifndef MG_KERNELS_ONE_LAUNCH_H
#define MG_KERNELS_ONE_LAUNCH_H

#include "kernels/layer.h"

/* What the GPU's kernel takes. The CPU backend has no limits. */
enum {
  MG_ONE_LAUNCH_CAPABILITY = 90,
  MG_ONE_LAUNCH_TOKENS = 16,
  MG_ONE_LAUNCH_SLOTS = 256,
  MG_ONE_LAUNCH_CTAS = 256,
  MG_ONE_LAUNCH_SCALE_STEP = 32, /* Weight scales change only at its multiples along k. */
  MG_ONE_LAUNCH_TILE_ROWS = 16
};

/* Which CTAs' shares of w13 are taken, and how many are done. It fits a line of L2. */
typedef struct {
  uint64_t latch; /* The rest is garbage until this is passed. */
  uint32_t done;
  uint32_t taken[MG_ONE_LAUNCH_CTAS / 32];
} mg_ledger;

enum { MG_UP_PHASE, MG_DOWN_PHASE };

typedef struct {
  mg_layer layer;
  mg_gemm gemms[2];      /* By phase. They have only their sizes, weights and scales. */
  uint16_t *activations; /* BF16, a row for each slot. */
  mg_ledger *ledger;
} mg_one_launch;

#endif

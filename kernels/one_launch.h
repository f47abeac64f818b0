/* The operands of a routed layer that runs as one launch, with 16-bit activations. */
#ifndef MG_KERNELS_ONE_LAUNCH_H
#define MG_KERNELS_ONE_LAUNCH_H

#include "kernels/layer.h"
#include "kernels/operands/weights.h"
#include "kernels/profile.h"

/* What the GPU's kernel takes. The CPU backend has no limits. */
enum {
  MG_ONE_LAUNCH_TOKENS = 16,
  MG_ONE_LAUNCH_SLOTS = 256,
  MG_ONE_LAUNCH_SIZE = 16384, /* Hidden and intermediate. */
  MG_ONE_LAUNCH_CTAS = 160,
  MG_ONE_LAUNCH_EXPERTS = 1024,
  MG_LEDGER_LINES = 21
};

enum { MG_UP_PHASE, MG_DOWN_PHASE };

typedef struct {
  mg_layer layer;
  mg_gemm gemms[2];      /* By phase. They have only their sizes, weights and scales. */
  uint16_t *activations; /* BF16, a row for each slot. */
  char *ledger;          /* The first of its kept lines, which may hold anything. */
} mg_one_launch;

/* ---- The kernel's shared memory: its control, a ring for each warp, sums and inputs ---- */

enum {
  MG_ONE_LAUNCH_WARPS = 16,
  MG_ONE_LAUNCH_CONTROL_BYTES = 16 << 10,
  MG_LOAD_BYTES = 2048,      /* Of values: one step of an atom, or two of a packed one, */
  MG_LOAD_SCALE_BYTES = 320, /* and of their scales. */
  MG_MOST_LOADS = 3,         /* In a ring. */
  MG_FITTED_COLS = 256,      /* Inputs that share a power of two. */
  MG_ROUND_ATOMS = 128       /* At most. */
};

/* Its factor lies in the padding. */
MG_PORTABLE int32_t mg_fit_bytes(mg_type weights) {
  return MG_FITTED_COLS * (int32_t)sizeof(uint16_t) + mg_input_padding(weights, MG_FP16);
}

typedef struct {
  int32_t tokens;
  int32_t top_k;
  int32_t experts;
  int32_t router_experts; /* Or 0. */
  int32_t hidden;
  int32_t width;
  mg_gating gating;
  mg_type weights;
} mg_one_launch_sizes;

/* Places are in bytes, and pairs by phase. */
typedef struct {
  int32_t ctas;
  int32_t depth;       /* Of the rings. If 0, the layer does not fit. */
  int32_t round_atoms; /* Whose sums fit. */
  int32_t scales_at;   /* Of the rings, after their values. */
  int32_t partials_at;
  int32_t inputs_at;
  int32_t window_cols[2]; /* Inputs come a window of k at a time, which is mostly all of it. */
  int32_t bytes;
  bool fetches_early; /* The router leaves enough warps and memory to the first inputs. */
} mg_one_launch_layout;

mg_one_launch_layout mg_lay_out_one_launch(mg_one_launch_sizes sizes, const mg_profile *profile);

#endif

/* Cuts a routed layer's output into patches, each of which one CTA of combine sums. */
#ifndef MG_KERNELS_STAGES_PATCHES_H
#define MG_KERNELS_STAGES_PATCHES_H

#include "kernels/layer.h"

enum {
  MG_ROUND_VALUES = 2048, /* That a CTA sums at once. */
  MG_MOST_ROUNDS = 4,
  MG_PATCH_COLS = 256,
  MG_MOST_PATCH_TOKENS = MG_MOST_ROUNDS * MG_ROUND_VALUES / (MG_PATCH_COLS / 2)
};

typedef struct {
  int32_t tokens; /* Of each. */
  int32_t cols;
  int32_t across;
} mg_patches;

/* A CTA's start is worth sharing among several rounds, once there are enough for many waves. */
MG_PORTABLE mg_patches mg_cut_patches(const mg_layer *layer) {
  enum { PLENTY = 1024 };
  const bool narrow = layer->stripe_cols % MG_PATCH_COLS;
  const int32_t cols = narrow ? MG_PATCH_COLS / 2 : MG_PATCH_COLS;
  const int32_t across = mg_ceil_div(layer->hidden, cols);
  const int32_t round_tokens = MG_ROUND_VALUES / MG_PATCH_COLS << narrow;
  const int32_t all_rounds = mg_min(mg_div(layer->tokens, round_tokens), MG_MOST_ROUNDS * PLENTY) *
                             mg_min(across, MG_MOST_ROUNDS * PLENTY);
  const int32_t tokens = round_tokens * mg_clamp(all_rounds / PLENTY, 1, MG_MOST_ROUNDS);
  const mg_patches patches = {tokens, cols, across};
  return patches;
}

#endif

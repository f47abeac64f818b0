/* The table of the kernels on mma.sync, and the sizes that they and the host agree on. */
#ifndef MG_KERNELS_MMA_GEOMETRY_H
#define MG_KERNELS_MMA_GEOMETRY_H

#include "kernels/operands/weights.h"

/* INT4's kernels for 16-bit inputs also take UINT4. A config sets the tile, so each row is one
 * instance.
 *
 *  name, weights, input, the step along k at which scales may change */
#define MG_MMA_BF16_KERNELS(X)                                                                     \
  X(mma_nvfp4_bf16, MG_NVFP4, MG_BF16, 32)                                                         \
  X(mma_int4_bf16, MG_INT4, MG_BF16, 32)                                                           \
  X(mma_mxfp4_bf16, MG_MXFP4, MG_BF16, 32)                                                         \
  X(mma_e4m3_bf16, MG_E4M3, MG_BF16, 32)                                                           \
  X(mma_int8_bf16, MG_INT8, MG_BF16, 32)

#define MG_MMA_FP16_KERNELS(X)                                                                     \
  X(mma_nvfp4_fp16, MG_NVFP4, MG_FP16, 32)                                                         \
  X(mma_int4_fp16, MG_INT4, MG_FP16, 32)                                                           \
  X(mma_mxfp4_fp16, MG_MXFP4, MG_FP16, 32)                                                         \
  X(mma_e4m3_fp16, MG_E4M3, MG_FP16, 32)                                                           \
  X(mma_int8_fp16, MG_INT8, MG_FP16, 32)

#define MG_MMA_BYTE_KERNELS(X)                                                                     \
  X(mma_e4m3, MG_E4M3, MG_E4M3, 128)                                                               \
  X(mma_e4m3_g32, MG_E4M3, MG_E4M3, 32)                                                            \
  X(mma_int8, MG_INT8, MG_INT8, 128)                                                               \
  X(mma_int8_g32, MG_INT8, MG_INT8, 32)                                                            \
  X(mma_mxfp4, MG_MXFP4, MG_E4M3, 32)                                                              \
  X(mma_int4, MG_INT4, MG_E4M3, 128)

/* Each of the lists is compiled on its own. */
#define MG_MMA_KERNELS(X)                                                                          \
  MG_MMA_BF16_KERNELS(X)                                                                           \
  MG_MMA_FP16_KERNELS(X)                                                                           \
  MG_MMA_BYTE_KERNELS(X)

enum {
  MG_WARP_ATOMS = 2,
  MG_WARP_N = MG_WARP_ATOMS * MG_ATOM_ROWS,
  MG_MMA_LEAST_WARPS = 4,
  MG_MMA_MOST_WARPS = 8,
  MG_MMA_LEAST_ROWS = 16, /* That a config may give its tallest tile. */
  MG_MMA_MOST_ROWS = MG_MOST_SCALED_TOKENS,
  MG_MMA_MOST_STAGES = 4,
  MG_MMA_REGISTERS = 168,
  MG_MMA_SM_WARPS = 12, /* That many registers leave room for so many. */
  MG_MMA_CONTROL_BYTES = 7680,
  MG_INPUT_SCALE_BYTES = 1280
};

/* The rows that are multiplied for a tile of `rows`. */
MG_PORTABLE int32_t mg_mma_height(int32_t rows) {
  return rows <= MG_ATOM_TOKENS ? MG_ATOM_TOKENS : mg_round_up(rows, 2 * MG_ATOM_TOKENS);
}

/* ---- A stage holds a step: each warp's weights, the tokens, and the scales of 8-bit ones ---- */

MG_PORTABLE int32_t mg_warp_step_bytes(mg_type weights) {
  return MG_WARP_ATOMS * (mg_value_bytes(weights) + mg_scale_bytes(weights));
}

MG_PORTABLE int32_t mg_token_pitch(mg_type weights, mg_type input) {
  return MG_GROUP_K * mg_type_bytes(input) + mg_input_padding(weights, input);
}

typedef struct {
  int32_t tokens_at; /* In bytes. */
  int32_t scales_at;
  int32_t bytes;
} mg_stage_layout;

MG_PORTABLE mg_stage_layout mg_lay_out_stage(mg_type weights, mg_type input, int32_t warps,
                                             int32_t rows) {
  const int32_t tokens_at = warps * mg_warp_step_bytes(weights);
  const int32_t scales_at = tokens_at + rows * mg_token_pitch(weights, input);
  const mg_stage_layout layout = {tokens_at, scales_at,
                                  scales_at + (mg_is_quantized(input) ? MG_INPUT_SCALE_BYTES : 0)};
  return layout;
}

#endif

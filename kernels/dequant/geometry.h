/* The table of the dequantizing kernels, and the sizes that they and the host agree on. */
#ifndef MG_KERNELS_DEQUANT_GEOMETRY_H
#define MG_KERNELS_DEQUANT_GEOMETRY_H

#include "kernels/cuda/hopper.h"
#include "kernels/schedule/tiles.h"
#include "scales/numbers.h"

/* INT4's kernels also take UINT4. Tiles of 256 columns read half the tokens, which tall experts
 * need.
 *
 *  name, weights, input, the tile's columns */
#define MG_DEQUANT_BF16_KERNELS(X)                                                                 \
  X(dequant_nvfp4_bf16_n256, MG_NVFP4, MG_BF16, 256)                                               \
  X(dequant_nvfp4_bf16_n128, MG_NVFP4, MG_BF16, 128)                                               \
  X(dequant_int4_bf16_n256, MG_INT4, MG_BF16, 256)                                                 \
  X(dequant_int4_bf16_n128, MG_INT4, MG_BF16, 128)                                                 \
  X(dequant_mxfp4_bf16_n256, MG_MXFP4, MG_BF16, 256)                                               \
  X(dequant_mxfp4_bf16_n128, MG_MXFP4, MG_BF16, 128)                                               \
  X(dequant_e4m3_bf16_n128, MG_E4M3, MG_BF16, 128)                                                 \
  X(dequant_int8_bf16_n128, MG_INT8, MG_BF16, 128)

#define MG_DEQUANT_FP16_KERNELS(X)                                                                 \
  X(dequant_nvfp4_fp16_n128, MG_NVFP4, MG_FP16, 128)                                               \
  X(dequant_int4_fp16_n256, MG_INT4, MG_FP16, 256)                                                 \
  X(dequant_int4_fp16_n128, MG_INT4, MG_FP16, 128)                                                 \
  X(dequant_mxfp4_fp16_n128, MG_MXFP4, MG_FP16, 128)                                               \
  X(dequant_e4m3_fp16_n128, MG_E4M3, MG_FP16, 128)                                                 \
  X(dequant_int8_fp16_n128, MG_INT8, MG_FP16, 128)

/* Each of the lists is compiled on its own. */
#define MG_DEQUANT_KERNELS(X)                                                                      \
  MG_DEQUANT_BF16_KERNELS(X)                                                                       \
  MG_DEQUANT_FP16_KERNELS(X)

enum {
  MG_DEQUANT_ROWS = 128, /* Of the tallest tile. */
  MG_DEQUANT_HEIGHT_STEP = 16,
  MG_DEQUANT_CONSUMER_GROUPS = 2,
  MG_DEQUANT_WARPS = (MG_DEQUANT_CONSUMER_GROUPS + 1) * MG_GROUP_WARPS,
  MG_DEQUANT_REGISTERS = 224, /* Of a consumer. */
  MG_DEQUANT_PRODUCER_REGISTERS = 56
};

/* The rows that are multiplied for a tile of `rows`. There is a mainloop for each. */
MG_PORTABLE int32_t mg_dequant_height(int32_t rows) {
  return rows <= MG_ROW_STEP ? MG_ROW_STEP
                             : mg_round_up(mg_min(rows, MG_DEQUANT_ROWS), MG_DEQUANT_HEIGHT_STEP);
}

MG_PORTABLE mg_row_cut mg_dequant_cut(void) {
  const mg_row_cut cut = {MG_DEQUANT_HEIGHT_STEP, MG_DEQUANT_ROWS / MG_DEQUANT_HEIGHT_STEP, 0};
  return cut;
}

#endif

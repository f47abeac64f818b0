/* The table of the dequantizing kernels, and the sizes that they and the host agree on. */
#ifndef MG_KERNELS_DEQUANT_GEOMETRY_H
#define MG_KERNELS_DEQUANT_GEOMETRY_H

#include "kernels/cuda/hopper.h"
#include "kernels/schedule/tiles.h"
#include "scales/numbers.h"

/* INT4's kernels also take UINT4. Tiles of 256 columns read half the tokens, which tall experts
 * need. Short tiles wait for decoding, and leave registers for twice the warps to do that.
 *
 *  name, weights, input, the tile's columns and most rows, warp groups, a consumer's registers */
#define MG_DEQUANT_BF16_KERNELS(X)                                                                 \
  X(dequant_nvfp4_bf16_n256, MG_NVFP4, MG_BF16, 256, 128, 2, 224)                                  \
  X(dequant_nvfp4_bf16_n128, MG_NVFP4, MG_BF16, 128, 128, 2, 224)                                  \
  X(dequant_int4_bf16_n256, MG_INT4, MG_BF16, 256, 128, 2, 224)                                    \
  X(dequant_int4_bf16_n128, MG_INT4, MG_BF16, 128, 128, 2, 224)                                    \
  X(dequant_mxfp4_bf16_n256, MG_MXFP4, MG_BF16, 256, 128, 2, 224)                                  \
  X(dequant_mxfp4_bf16_n128, MG_MXFP4, MG_BF16, 128, 128, 2, 224)

#define MG_DEQUANT_BYTE_KERNELS(X)                                                                 \
  X(dequant_e4m3_bf16_n256, MG_E4M3, MG_BF16, 256, 128, 2, 224)                                    \
  X(dequant_e4m3_bf16_n256_m64, MG_E4M3, MG_BF16, 256, 64, 4, 104)                                 \
  X(dequant_e4m3_bf16_n128, MG_E4M3, MG_BF16, 128, 128, 2, 224)                                    \
  X(dequant_int8_bf16_n128, MG_INT8, MG_BF16, 128, 128, 2, 224)

#define MG_DEQUANT_FP16_KERNELS(X)                                                                 \
  X(dequant_nvfp4_fp16_n128, MG_NVFP4, MG_FP16, 128, 128, 2, 224)                                  \
  X(dequant_int4_fp16_n256, MG_INT4, MG_FP16, 256, 128, 2, 224)                                    \
  X(dequant_int4_fp16_n128, MG_INT4, MG_FP16, 128, 128, 2, 224)                                    \
  X(dequant_mxfp4_fp16_n128, MG_MXFP4, MG_FP16, 128, 128, 2, 224)                                  \
  X(dequant_e4m3_fp16_n128, MG_E4M3, MG_FP16, 128, 128, 2, 224)                                    \
  X(dequant_int8_fp16_n128, MG_INT8, MG_FP16, 128, 128, 2, 224)

/* Each of the lists is compiled on its own. */
#define MG_DEQUANT_KERNELS(X)                                                                      \
  MG_DEQUANT_BF16_KERNELS(X)                                                                       \
  MG_DEQUANT_FP16_KERNELS(X)                                                                       \
  MG_DEQUANT_BYTE_KERNELS(X)

enum {
  MG_DEQUANT_ROWS = 128, /* Of the tallest tile. */
  MG_DEQUANT_HEIGHT_STEP = 16
};

/* The rows that are multiplied for a tile of `rows`. There is a mainloop for each. */
MG_PORTABLE int32_t mg_dequant_height(int32_t rows) {
  return rows <= MG_ROW_STEP ? MG_ROW_STEP
                             : mg_round_up(mg_min(rows, MG_DEQUANT_ROWS), MG_DEQUANT_HEIGHT_STEP);
}

MG_PORTABLE mg_row_cut mg_dequant_cut(int32_t tile_rows) {
  const mg_row_cut cut = {MG_DEQUANT_HEIGHT_STEP, tile_rows / MG_DEQUANT_HEIGHT_STEP, 0, 0};
  return cut;
}

#endif

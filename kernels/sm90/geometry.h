/* The sizes that the Hopper kernels, their launcher and the cost model agree on. */
#ifndef MG_KERNELS_SM90_GEOMETRY_H
#define MG_KERNELS_SM90_GEOMETRY_H

#include "kernels/cuda/hopper.h"
#include "kernels/schedule/tiles.h"
#include "scales/format.h"

enum {
  MG_PRODUCER_REGISTERS = 40,
  MG_WGMMA_K = 32,
  MG_MAX_CLUSTER = 4,
  MG_GATED_TILE_N = 2 * MG_GROUP_K, /* The gate and up rows that make one group of activations. */
  MG_STAGES = 12 /* The most steps in flight. Tall tiles fill the ring with fewer. */
};

/* With tokens on wgmma's N side (the swapped form) every thread needs a scale for a quarter of all
 * tokens, and these loads compete with wgmma for shared memory. With tokens on the M side (the tall
 * form) it needs two, but rows come in blocks of 64. The swapped form is the faster one up to: */
enum { MG_SWAPPED_ROWS = 88 };

/* The tall form needs its weights in shared memory, so a warp group decodes MXFP4 there. */
MG_PORTABLE bool mg_has_decoder(mg_type weights, bool tall) {
  return weights == MG_MXFP4 && tall;
}

/* Whether that decodes a tile. Its steps take longer than a short tile's may, whose consumers thus
 * decode for themselves. They lack the registers for that if a step has several scale groups. */
MG_PORTABLE bool mg_needs_decoder(int32_t height, int32_t group) {
  return height > MG_SWAPPED_ROWS || group < MG_GROUP_K;
}

/* How a kernel whose tiles have up to `tile_rows` rows cuts segments. */
MG_PORTABLE mg_row_cut mg_kernel_cut(mg_type weights, int32_t group, int32_t tile_rows, bool tall) {
  const int32_t unit_rows = tall ? MG_WGMMA_M : MG_ROW_STEP;
  const bool spares_decoder =
      mg_has_decoder(weights, tall) && !mg_needs_decoder(MG_SWAPPED_ROWS, group);
  const mg_row_cut cut = {unit_rows, tile_rows / unit_rows, tile_rows % unit_rows,
                          spares_decoder ? MG_SWAPPED_ROWS : 0};
  return cut;
}

/* The rows that such a kernel multiplies for a tile of `rows` rows. It has a mainloop for each.
 * Below tall blocks, it has registers for no more swapped rows than its tallest tile has. */
MG_PORTABLE int32_t mg_tile_height(int32_t rows, int32_t tile_rows, bool tall) {
  const int32_t height = mg_round_up(rows, MG_ROW_STEP);
  const bool swapped = !tall || height <= MG_SWAPPED_ROWS;
  return swapped || height % MG_WGMMA_M <= tile_rows % MG_WGMMA_M ? height
                                                                  : mg_round_up(height, MG_WGMMA_M);
}

/* Heights that differ by up to 24 swapped rows are a height class, and share the code that follows
 * the mainloop. Short tiles of many heights would otherwise overflow the instruction cache. */
enum { MG_HEIGHT_CLASS_ROWS = 32 };

/* The greatest height of a family. */
MG_PORTABLE int32_t mg_height_class_top(int32_t height, int32_t tile_rows, bool tall) {
  if (height == MG_ROW_STEP) /* Most of decode, for which even 24 absent rows are a cost. */
    return height;
  if (tall && height > MG_SWAPPED_ROWS)
    return height - height % MG_WGMMA_M + tile_rows % MG_WGMMA_M;
  return mg_min(mg_round_up(height, MG_HEIGHT_CLASS_ROWS), tall ? MG_SWAPPED_ROWS : tile_rows);
}

/* How many of a tile's rows are in the swapped form: the last ones. */
MG_PORTABLE int32_t mg_swapped_rows(int32_t height, bool tall) {
  return tall && height > MG_SWAPPED_ROWS ? height % MG_WGMMA_M : height;
}

/* A step of a shelf of INT4, in shared memory. MXFP4's is a chunk of its packed layout. */
typedef struct {
  mg_nibble_block blocks[MG_GROUP_K / MG_PACKED_K_STEP];
  uint32_t scales[MG_SHELF_QUADS];
} mg_int4_chunk;

/* The weights of one k step. */
MG_PORTABLE int32_t mg_step_weight_bytes(mg_type weights, int32_t tile_n) {
  const int32_t chunk = weights == MG_INT4 ? sizeof(mg_int4_chunk) : sizeof(mg_mxfp4_chunk);
  return mg_is_packed(weights) ? tile_n / MG_SHELF_ROWS * chunk : tile_n * MG_ROW_BYTES;
}

/* One k step in shared memory: the weights, then the token rows, which start with the swizzle. */
MG_PORTABLE int32_t mg_stage_bytes(int32_t weight_bytes, int32_t height) {
  return mg_round_up(weight_bytes, MG_ROW_STEP * MG_ROW_BYTES) + height * MG_ROW_BYTES;
}

/* Whether a cluster's CTAs each gather a share of a tile. Few rows are sooner gathered than sent.
 */
MG_PORTABLE bool mg_shares_gathering(int32_t rows, int32_t cluster) {
  return cluster > 1 && rows > 32;
}

enum { MG_TOKEN_MAPS = 9 };

/* The token maps have boxes of 8, 16, 24, 32, 64, 96, 128, 192 and 256 rows. */
MG_PORTABLE int32_t mg_token_box_rows(int32_t map) {
  return map < 4 ? 8 * (map + 1) : map < 7 ? 32 * (map - 2) : 64 * (map - 4);
}

MG_PORTABLE int32_t mg_token_map(int32_t box_rows) {
  return box_rows <= 32    ? box_rows / 8 - 1
         : box_rows <= 128 ? box_rows / 32 + 2
                           : box_rows / 64 + 4;
}

/* A tile's tokens load as one box of so many rows, and one of the rest. Either may be empty. */
MG_PORTABLE int32_t mg_bulk_rows(int32_t height) {
  return height & (height < 128 ? -32 : -64);
}

/* One output step: 64 columns of 16 bits. */
MG_PORTABLE int32_t mg_panel_bytes(int32_t height) {
  return height * MG_ROW_BYTES;
}

#endif

/* Cuts segments into output tiles, and numbers the tiles in the order in which they should run.
 *
 * A segment's rows are cut into blocks, and each block crosses every column tile. */
#ifndef MG_KERNELS_SCHEDULE_TILES_H
#define MG_KERNELS_SCHEDULE_TILES_H

#include "kernels/schedule/segments.h"

typedef struct {
  int32_t unit_rows;      /* Blocks start at multiples of this within their segment. */
  int32_t block_units;    /* The most units in a block. */
  int32_t remainder_rows; /* A segment's last block may take this many rows more. */
  int32_t cheap_rows;     /* Up to so many beyond full blocks cost less as a block of their own. */
} mg_row_cut;

typedef struct {
  mg_row_cut cut;
  int32_t tile_n;
  int32_t col_tiles;
  int32_t cohort; /* The most blocks that cross the columns together. */
} mg_tiling;

typedef struct {
  int32_t expert;
  int32_t row;
  int32_t rows;
  int32_t col;
  int32_t readers; /* Tiles that read the same weights, this one included. */
} mg_tile;

MG_PORTABLE int32_t mg_unit_count(const mg_tiling *tiling, int32_t rows) {
  return mg_ceil_div(mg_max(rows - tiling->cut.remainder_rows, mg_min(rows, 1)),
                     tiling->cut.unit_rows);
}

MG_PORTABLE int32_t mg_block_count(const mg_tiling *tiling, int32_t rows) {
  return mg_ceil_div(mg_unit_count(tiling, rows), tiling->cut.block_units);
}

/* No disjoint segments have more blocks than this. Corrupt offsets can make segments overlap, so
 * sums of blocks saturate here, which bounds their work. */
MG_PORTABLE int32_t mg_max_blocks(const mg_tiling *tiling, int32_t total_rows, int32_t segments) {
  return mg_div(total_rows, tiling->cut.unit_rows * tiling->cut.block_units) +
         mg_min(segments, total_rows);
}

/* Tile number `index` of a segment.
 *
 * Blocks are as even as whole units allow: tiles that read the same weights then keep pace, and
 * the later ones find them in L2. For the same reason consecutive tiles go down a cohort of blocks
 * before they go across, so that those running together form a compact patch. */
MG_PORTABLE mg_tile mg_segment_tile(const mg_tiling *tiling, mg_segment segment, int32_t index) {
  const int32_t rows = segment.end - segment.begin;
  const int32_t blocks = mg_block_count(tiling, rows);
  if (blocks == 1) { /* Spares decode the divisions below. */
    const mg_tile whole = {segment.expert, segment.begin, rows, index * tiling->tile_n, 1};
    return whole;
  }
  const int32_t cohort = mg_ceil_div(blocks, mg_ceil_div(blocks, tiling->cohort));
  const int32_t first_block = mg_div(index, cohort * tiling->col_tiles) * cohort;
  const int32_t height = mg_min(cohort, blocks - first_block);
  const int32_t in_cohort = index - first_block * tiling->col_tiles;
  const int32_t col_tile = mg_div(in_cohort, height);
  const int32_t block = first_block + in_cohort - col_tile * height;

  const mg_row_cut cut = tiling->cut;
  const bool ends_cheaply =
      cut.cheap_rows && rows <= (blocks - 1) * cut.block_units * cut.unit_rows + cut.cheap_rows;
  const int32_t units = ends_cheaply ? blocks * cut.block_units : mg_unit_count(tiling, rows);
  const int32_t least = mg_div(units, blocks);
  const int32_t longer = units - least * blocks; /* So many blocks, the first, get a unit more. */
  const int32_t begin = (block * least + mg_min(block, longer)) * cut.unit_rows;
  const int32_t length = (least + (block < longer)) * cut.unit_rows;
  const mg_tile tile = {segment.expert, segment.begin + begin,
                        block == blocks - 1 ? rows - begin : length, col_tile * tiling->tile_n,
                        blocks};
  return tile;
}

/* How many of the segments first, first + stride, ... (32 at most) start at `tile` or before. */
MG_PORTABLE_WARP int32_t mg_probe_segments(const int32_t *tiles_before, int32_t segments,
                                           int32_t first, int32_t stride, int32_t tile) {
  int32_t count = 0;
  MG_FOR_EACH_LANE (lane) {
    const int32_t segment = first + lane * stride;
    count += MG_COUNT_LANES(segment < segments && tiles_before[segment] <= tile);
  }
  return count;
}

/* The segment that holds `tile`, given the tiles before each segment. */
MG_PORTABLE_WARP int32_t mg_find_segment(const int32_t *tiles_before, int32_t segments,
                                         int32_t tile) {
  int32_t stride = 1;
  while (stride * 32 < segments)
    stride *= 32;
  int32_t found = 0;
  for (; stride; stride /= 32)
    found += (mg_probe_segments(tiles_before, segments, found, stride, tile) - 1) * stride;
  return found;
}

#endif

// Deals the warp tiles of a matrix to warps, in turn.
#ifndef MG_KERNELS_STAGES_WARP_TILES_CUH
#define MG_KERNELS_STAGES_WARP_TILES_CUH

#include "kernels/cuda/vectors.cuh"

struct Team {
  int32_t warp; // This one.
  int32_t warps;
};

MG_DEVICE Team whole_grid() {
  return {(int32_t)((blockIdx.x * blockDim.x + threadIdx.x) / 32),
          (int32_t)(gridDim.x * blockDim.x / 32)};
}

// Calls visit(row, col) with whole warps, for the rows [begin, end) in warp tiles of COLS columns.
// `col` is that of the thread's first LANE_COLS, and may be past the row's end.
template <int COLS, int LANE_COLS = VECTOR_COLS, class Visit>
MG_DEVICE void for_each_warp_tile(Team team, int32_t begin, int32_t end, int32_t cols,
                                  Visit visit) {
  const int32_t warp_tiles = mg_ceil_div(cols, COLS);
  const int32_t row_step = mg_div(team.warps, warp_tiles);
  const int32_t warp_tile_step = team.warps - row_step * warp_tiles;
  int32_t row = begin + mg_div(team.warp, warp_tiles);
  int32_t warp_tile = team.warp - (row - begin) * warp_tiles;
  while (row < end) {
    visit(row, warp_tile * COLS + (int32_t)lane_id() * LANE_COLS);
    const bool carries = warp_tile + warp_tile_step >= warp_tiles;
    warp_tile += warp_tile_step - (carries ? warp_tiles : 0);
    row += row_step + carries;
  }
}

#endif

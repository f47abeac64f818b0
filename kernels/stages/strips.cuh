// Deals the strips of a matrix to warps, in turn.
#ifndef MG_KERNELS_STAGES_STRIPS_CUH
#define MG_KERNELS_STAGES_STRIPS_CUH

#include "kernels/cuda/pieces.cuh"

struct Crew {
  int32_t warp; // This one.
  int32_t warps;
};

MG_DEVICE Crew whole_grid() {
  return {(int32_t)((blockIdx.x * blockDim.x + threadIdx.x) / 32),
          (int32_t)(gridDim.x * blockDim.x / 32)};
}

// Calls visit(row, col) with whole warps, for the rows [begin, end) in strips of COLS columns.
// `col` is that of the thread's first piece, and may be past the row's end.
template <int COLS, class Visit>
MG_DEVICE void for_each_strip(Crew crew, int32_t begin, int32_t end, int32_t cols, Visit visit) {
  const int32_t strips = mg_ceil_div(cols, COLS);
  const int32_t row_step = mg_div(crew.warps, strips);
  const int32_t strip_step = crew.warps - row_step * strips;
  int32_t row = begin + mg_div(crew.warp, strips);
  int32_t strip = crew.warp - (row - begin) * strips;
  while (row < end) {
    visit(row, strip * COLS + (int32_t)lane_id() * PIECE_COLS);
    const bool carries = strip + strip_step >= strips;
    strip += strip_step - (carries ? strips : 0);
    row += row_step + carries;
  }
}

#endif

// Moves any number of rows through one tensor map. See mg_ragged.
#ifndef MG_KERNELS_CUDA_RAGGED_CUH
#define MG_KERNELS_CUDA_RAGGED_CUH

#include "kernels/cuda/hopper.cuh"
#include "kernels/cuda/hopper.h"

// The box coordinates that move `count` rows from `row` on.
MG_DEVICE int3 ragged_box(int32_t col, int32_t row, int32_t count, int32_t box_rows) {
  const int32_t moved = mg_min(count, box_rows);
  return make_int3(col, box_rows - moved, row + moved);
}

// Starts to store a panel of the output, whose map is mg_encode_output's.
MG_DEVICE void store_panel(const CUtensorMap *map, int32_t col, int32_t first_row, int32_t rows,
                           uint32_t from) {
#pragma unroll 1
  for (int32_t row = 0; row < rows; row += MG_STORE_ROWS)
    tma_store(map, ragged_box(col, first_row + row, rows - row, MG_STORE_ROWS),
              from + row * MG_ROW_BYTES);
}

#endif

/* Descriptions of tensors for TMA, with the swizzle that wgmma reads. */
#ifndef MG_KERNELS_CUDA_TENSOR_MAP_H
#define MG_KERNELS_CUDA_TENSOR_MAP_H

#include "kernels/cuda/driver.h"
#include "kernels/gemm.h"

/* A tensor of three axes, innermost first, whose box is 128 bytes wide. */
typedef struct {
  uintptr_t address;
  uint32_t element_bytes;
  cuuint64_t extents[3];
  cuuint64_t stride_bytes[2];
  uint32_t box_rows;
} mg_tensor;

CUresult mg_encode_tensor(CUtensorMap *map, mg_tensor of, CUtensorMapL2promotion promotion);

/* A matrix whose box moves only as many rows as it is told to. Its axes are (column, box row, end),
 * of which the outer two both step by one row. Box coordinates (column, box rows - count, first
 * row + count) then start at the first row, and put all but `count` rows out of bounds, so that a
 * load fills them with zeros and a store skips them. */
mg_tensor mg_ragged(const void *matrix, uint32_t element_bytes, int32_t rows, int32_t cols,
                    int64_t stride, uint32_t box_rows);

/* It is ragged. */
CUresult mg_encode_output(CUtensorMap *map, const mg_gemm *gemm);

/* Plain weights, as (k, row, expert). */
CUresult mg_encode_weights(CUtensorMap *map, const mg_gemm *gemm, int32_t box_rows);

#endif

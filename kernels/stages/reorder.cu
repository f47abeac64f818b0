// Copies each packed row of the input with its columns in its expert's order.
//
// A CTA takes a row at a time through shared memory, so that only the reads there are scattered.
// Its rows follow each other, so most find their expert's order in L1.
#include "kernels/cuda/vectors.cuh"
#include "kernels/reorder.h"
#include "kernels/stages/entries.h"

constexpr int THREADS = 256;
constexpr int CTAS = 4;
constexpr int CTA_COLS = THREADS * VECTOR_COLS;

static MG_DEVICE uint32_t pick_pair(const mg_layer &layer, const uint16_t *values, int32_t first,
                                    int32_t second, bool &strays) {
  const uint32_t low = mg_pick_column(&layer, values, first, &strays);
  const uint32_t high = mg_pick_column(&layer, values, second, &strays);
  return low | high << 16;
}

static MG_DEVICE uint4 pick_vector(const mg_layer &layer, const uint16_t *values,
                                   const int32_t *order, bool &strays) {
  const int4 a = ((const int4 *)order)[0], b = ((const int4 *)order)[1];
  return {pick_pair(layer, values, a.x, a.y, strays), pick_pair(layer, values, a.z, a.w, strays),
          pick_pair(layer, values, b.x, b.y, strays), pick_pair(layer, values, b.z, b.w, strays)};
}

static __global__ __launch_bounds__(THREADS,
                                    CTAS) void reorder(const __grid_constant__ mg_layer layer) {
  __shared__ uint4 vectors[MG_MAX_REORDERED_COLS / VECTOR_COLS];
  wait_for_earlier_kernels();
  let_next_kernel_start(); // Only now, since w13 reads dispatch's index as soon as it starts.
  const int32_t *offsets = layer.tables.offsets;
  const int32_t rows = offsets[layer.experts];
  const int32_t each = mg_ceil_div(rows, (int32_t)gridDim.x);
  const int32_t begin = (int32_t)blockIdx.x * each;
  const int32_t first_col = (int32_t)threadIdx.x * VECTOR_COLS;
  bool strays = false;
  for (int32_t row = begin; row < mg_min(begin + each, rows); row++) {
    const int32_t expert = mg_bisect(offsets, layer.experts, row);
    const int32_t source = mg_input_row(&layer, expert, row);
    for (int32_t col = first_col; col < layer.hidden; col += CTA_COLS)
      vectors[col / VECTOR_COLS] = *bits_at(layer.input, source, col);
    __syncthreads();
    const int32_t *order = mg_input_order(&layer, expert);
    for (int32_t col = first_col; col < layer.hidden; col += CTA_COLS)
      *(uint4 *)(mg_reordered_row(&layer, row) + col) =
          pick_vector(layer, (const uint16_t *)vectors, order + col, strays);
    __syncthreads();
  }
  if (strays && layer.status)
    atomicOr(layer.status, MG_STATUS_CLAMPED);
}

mg_stage_entry mg_reorder_entry(void) {
  return {(const void *)reorder, THREADS, CTAS, 0};
}

// The portable grouped GEMM, for every format, shape and GPU. A CTA dequantizes a slice of both
// operands into shared memory, and its warps multiply them in FP32.
#include "kernels/cuda/vectors.cuh"
#include "kernels/schedule/group_map.h"
#include "kernels/schedule/tiles.h"
#include "kernels/simt/entry.h"
#include "kernels/simt/geometry.h"
#include "kernels/simt/multiply_accumulate.cuh"

constexpr int TILE = MG_SIMT_TILE;
constexpr int SLICE = 32; // Along k.
constexpr int OWN = 4;    // A thread has the sums of so many rows by so many columns.
static_assert(MG_SIMT_THREADS * VECTOR_COLS == TILE * SLICE && MG_GROUP_STEP % VECTOR_COLS == 0);

struct Slices {
  alignas(float4) float input[SLICE][TILE];
  alignas(float4) float weights[SLICE][TILE];
};

// This thread's first row and column in the tile. A warp takes 16 by 32, so that in a short tile
// most warps have nothing to multiply.
static MG_DEVICE int2 find_own_sums() {
  constexpr mg_group_map WARPS = {
      {TILE, 16, 4, MG_BLOCKED}, {TILE, 32, 2, MG_BLOCKED}, {SLICE, 1, 1, MG_BLOCKED}};
  constexpr mg_group_map LANES = {
      {16, OWN, 4, MG_BLOCKED}, {32, OWN, 8, MG_BLOCKED}, {SLICE, 1, 1, MG_BLOCKED}};
  const mg_placement warp = mg_place_group(WARPS, threadIdx.x / 32);
  const mg_placement lane = mg_place_group(LANES, lane_id());
  return {warp.m.origin + lane.m.origin, warp.n.origin + lane.n.origin};
}

// Each thread brings a vector of one row of each operand. A vector has one scale.
static MG_DEVICE void load_slices(const mg_gemm &gemm, const mg_tile &tile, int32_t first_k,
                                  Slices &slices) {
  const int32_t at = (int32_t)(threadIdx.x % TILE);
  const int32_t in_slice = (int32_t)(threadIdx.x / TILE) * VECTOR_COLS;
  const int32_t k = first_k + in_slice;
  const int32_t row = tile.row + at;
  const int32_t col = tile.col + at;
  const int32_t inputs = at < tile.rows ? gemm.k - k : 0;
  const int32_t weights = col < gemm.n ? gemm.k - k : 0;
  const float input_scale = inputs > 0 ? mg_input_scale(&gemm, tile.expert, row, k) : 0;
  const int64_t first = inputs > 0 ? mg_input_start(&gemm, row) + k : 0;
  mg_element weight = mg_weight_at(&gemm, tile.expert, col, k);
  const float weight_scale = weights > 0 ? mg_weight_scale(weight, &gemm.weight_scales) : 0;
#pragma unroll
  for (int32_t i = 0; i < VECTOR_COLS; i++, weight.col++) {
    const uint8_t code = i < weights ? mg_weight_code(weight) : 0;
    slices.input[in_slice + i][at] =
        i < inputs ? input_scale * mg_input_value(&gemm, first + i) : 0;
    slices.weights[in_slice + i][at] = weight_scale * mg_code_value(gemm.weight_type, code);
  }
}

// `first` is the site of the first product.
static MG_DEVICE void multiply_slices(const Slices &slices, int2 own, MacSite first,
                                      float (&sums)[OWN][OWN]) {
#pragma unroll 8
  for (int32_t k = 0; k < SLICE; k++)
#pragma unroll
    for (int32_t i = 0; i < OWN; i++)
#pragma unroll
      for (int32_t j = 0; j < OWN; j++)
        sums[i][j] = multiply_accumulate({first.expert, first.row + i, first.col + j, first.k + k},
                                         slices.input[k][own.x + i], slices.weights[k][own.y + j],
                                         sums[i][j]);
}

static MG_DEVICE void store_sums(const mg_gemm &gemm, const mg_tile &tile, int2 own,
                                 const float (&sums)[OWN][OWN]) {
  const int32_t first_row = mg_output_row(&gemm, tile.expert, tile.row) + own.x;
#pragma unroll
  for (int32_t i = 0; i < OWN; i++)
#pragma unroll
    for (int32_t j = 0; j < OWN; j++) {
      const int32_t col = tile.col + own.y + j;
      if (own.x + i < tile.rows && col < gemm.n)
        gemm.output[(first_row + i) * gemm.output_stride + col] =
            gemm.output_type == MG_FP16 ? __half_as_ushort(__float2half(sums[i][j]))
                                        : __bfloat16_as_ushort(__float2bfloat16(sums[i][j]));
    }
}

static MG_DEVICE void compute_tile(const mg_gemm &gemm, const mg_tile &tile) {
  __shared__ Slices slices;
  const int2 own = find_own_sums();
  float sums[OWN][OWN] = {};
  for (int32_t k = 0; k < gemm.k; k += SLICE) {
    load_slices(gemm, tile, k, slices);
    __syncthreads();
    if (own.x < tile.rows)
      multiply_slices(slices, own, {tile.expert, tile.row + own.x, tile.col + own.y, k}, sums);
    __syncthreads();
  }
  store_sums(gemm, tile, own, sums);
}

// Every CTA walks all the segments, and takes its turns at their tiles. That needs no workspace.
static __global__
__launch_bounds__(MG_SIMT_THREADS,
                  MG_SIMT_CTAS) void simt_gemm(const __grid_constant__ mg_gemm gemm) {
  const mg_routing *routing = &gemm.routing;
  const mg_tiling tiling = {{OWN, TILE / OWN, 0}, TILE, mg_ceil_div(gemm.n, TILE), MG_SIMT_COHORT};
  // Corrupt offsets can make segments overlap. This bounds their work.
  int32_t rows_left = mg_total_rows(routing);
  int32_t turn = (int32_t)blockIdx.x;
  for (int32_t cursor = 0; cursor < mg_cursor_end(routing);) {
    const mg_segment segment = mg_next_segment(routing, &cursor);
    const int32_t rows = segment.end - segment.begin;
    if (segment.clamped && gemm.status && blockIdx.x + threadIdx.x == 0)
      atomicOr(gemm.status, MG_STATUS_CLAMPED);
    const int32_t blocks = mg_block_count(&tiling, rows);
    if (!blocks || rows > rows_left)
      continue;
    rows_left -= rows;
    const int32_t tiles = blocks * tiling.col_tiles;
    for (; turn < tiles; turn += (int32_t)gridDim.x)
      compute_tile(gemm, mg_segment_tile(&tiling, segment, turn));
    turn -= tiles;
  }
}

const void *mg_simt_function() {
  return (const void *)simt_gemm;
}

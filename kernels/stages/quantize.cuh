// The quantizer, a vector at a time. It gives the bits of scales/quantize.c.
#ifndef MG_KERNELS_STAGES_QUANTIZE_CUH
#define MG_KERNELS_STAGES_QUANTIZE_CUH

#include "kernels/stages/floats.cuh"
#include "kernels/stages/warp_tiles.cuh"

#include <cuda_fp8.h>

struct QuantizedVector {
  uint2 bits;
  float scale; // Of its group.
};

MG_DEVICE uint32_t round_to_e4m3(const float *four) {
  return __byte_perm(__nv_cvt_float2_to_fp8x2({four[0], four[1]}, __NV_SATFINITE, __NV_E4M3),
                     __nv_cvt_float2_to_fp8x2({four[2], four[3]}, __NV_SATFINITE, __NV_E4M3),
                     0x5410);
}

MG_DEVICE uint32_t round_to_int8(const float *four) {
  uint32_t bits = 0;
#pragma unroll
  for (int i = 0; i < 4; i++)
    bits |= (uint32_t)(uint8_t)__float2int_rn(within(four[i], MG_INT8_TOP)) << 8 * i;
  return bits;
}

MG_DEVICE float vector_amax(const Vector &vector) {
  float amax = MG_LEAST_AMAX;
#pragma unroll
  for (const float value : vector.at)
    amax = larger(amax, fabsf(value));
  return amax;
}

// Over each run of `lanes` lanes, a power of two up to MOST_LANES.
template <int MOST_LANES>
MG_DEVICE float share_amax(float amax, int32_t lanes) {
#pragma unroll
  for (int distance = 1; distance < MOST_LANES; distance *= 2) {
    const float other = __shfl_xor_sync(ALL_LANES, amax, distance);
    amax = distance < lanes ? larger(amax, other) : amax;
  }
  return amax;
}

MG_DEVICE float unless_spoilt(float scale, float amax) {
  return isfinite(amax) ? scale : mg_float_of_bits(MG_NAN_BITS);
}

MG_DEVICE float scale_for(const mg_quantizer &rule, float amax) {
  const Divisor top = rule.type == MG_INT8 ? Divisor{MG_INT8_TOP, 1 / MG_INT8_TOP}
                                           : Divisor{MG_E4M3_TOP, 1 / MG_E4M3_TOP};
  const float scale = top.divide(amax);
  return rule.power_of_two ? mg_next_power_of_two(scale) : scale;
}

// For a whole warp, which reads the row through read(col).
template <class Read>
MG_DEVICE float measure_row(const mg_quantizer &rule, int32_t cols, Read read) {
  float amax = 0;
#pragma unroll 2
  for (int32_t first = 0; first < cols; first += WARP_COLS)
    amax = larger(amax,
                  vector_amax(read(readable_col(first + (int32_t)lane_id() * VECTOR_COLS, cols))));
  amax = share_amax<32>(amax, 32);
  return unless_spoilt(scale_for(rule, amax), amax);
}

MG_DEVICE float given_scale(const mg_quantizer &rule) {
  return rule.given_scale ? *rule.given_scale : 0;
}

// `row_scale`, measured or given, serves where the group is the whole row.
MG_DEVICE Divisor group_scale(const mg_quantizer &rule, float amax, float row_scale) {
  return make_divisor(
      unless_spoilt(rule.group == MG_WHOLE ? row_scale : scale_for(rule, amax), amax));
}

MG_DEVICE uint2 round_scaled(mg_type type, const Vector &vector) {
  if (type == MG_INT8)
    return {round_to_int8(vector.at), round_to_int8(vector.at + 4)};
  return {round_to_e4m3(vector.at), round_to_e4m3(vector.at + 4)};
}

// For a whole warp.
MG_DEVICE Divisor measure_vector(const mg_quantizer &rule, const Vector &vector, float row_scale) {
  return group_scale(rule,
                     share_amax<GROUP_LANES>(vector_amax(vector), mg_div(rule.group, VECTOR_COLS)),
                     row_scale);
}

MG_DEVICE QuantizedVector quantize_vector(const mg_quantizer &rule, Vector vector,
                                          float row_scale) {
  const Divisor scale = measure_vector(rule, vector, row_scale);
#pragma unroll
  for (float &value : vector.at)
    value = scale.divide(value);
  return {round_scaled(rule.type, vector), scale.value};
}

// As for_each_warp_tile over the whole grid, but calls visit(row, col, row_scale). If rows must be
// measured first, through read(row, col), each is left to one warp.
template <int COLS, class Read, class Visit>
MG_DEVICE void for_each_scaled_warp_tile(const mg_quantizer &rule, int32_t rows, int32_t cols,
                                         Read read, Visit visit) {
  const Team team = whole_grid();
  if (!mg_measures_rows(&rule)) {
    const float scale = given_scale(rule);
    for_each_warp_tile<COLS>(team, 0, rows, cols,
                             [&](int32_t row, int32_t col) { visit(row, col, scale); });
    return;
  }
  for (int32_t row = team.warp; row < rows; row += team.warps) {
    const float scale = measure_row(rule, cols, [&](int32_t col) { return read(row, col); });
    for (int32_t first = 0; first < cols; first += COLS)
      visit(row, first + (int32_t)lane_id() * VECTOR_COLS, scale);
  }
}

MG_DEVICE void store_values(const mg_quantized &to, int32_t row, int32_t col, uint2 bits) {
  *(uint2 *)(to.values + (uint32_t)col + row * to.stride) = bits;
}

MG_DEVICE void store_quantized(const mg_quantized &to, int32_t row, int32_t col,
                               const QuantizedVector &vector) {
  store_values(to, row, col, vector.bits);
  if (mg_stores_scale(&to, col))
    *mg_quantized_scale(&to, row, col) = vector.scale;
}

// The vectors of a warp tile of a row, which is what a warp takes at once. With two, there are
// enough loads in flight to keep memory busy.
constexpr int WARP_TILE_VECTORS = 2;
constexpr int WARP_TILE_COLS = WARP_TILE_VECTORS * WARP_COLS;

struct WarpTile {
  QuantizedVector vectors[WARP_TILE_VECTORS];
};

// `col` is that of the thread's first vector, here and below.
template <mg_type TYPE>
MG_DEVICE WarpTile quantize_warp_tile(const mg_quantizer &rule, const mg_matrix &from, int32_t row,
                                      int32_t col, int32_t cols, float row_scale) {
  Vector vectors[WARP_TILE_VECTORS];
#pragma unroll
  for (int i = 0; i < WARP_TILE_VECTORS; i++)
    vectors[i] = load_vector<TYPE>(from, row, readable_col(col + i * WARP_COLS, cols));
  WarpTile warp_tile;
#pragma unroll
  for (int i = 0; i < WARP_TILE_VECTORS; i++)
    warp_tile.vectors[i] = quantize_vector(rule, vectors[i], row_scale);
  return warp_tile;
}

MG_DEVICE void store_warp_tile(const mg_quantized &to, int32_t row, int32_t col, int32_t cols,
                               const WarpTile &warp_tile) {
#pragma unroll
  for (int i = 0; i < WARP_TILE_VECTORS; i++)
    if (col + i * WARP_COLS < cols)
      store_quantized(to, row, col + i * WARP_COLS, warp_tile.vectors[i]);
}

// Quantizes row source(row) of `from` into each row of `to`, with the whole grid.
template <mg_type TYPE, class Source>
MG_DEVICE void quantize_rows(const mg_matrix &from, const mg_quantized &to, int32_t rows,
                             int32_t cols, Source source) {
  for_each_scaled_warp_tile<WARP_TILE_COLS>(
      to.rule, rows, cols,
      [&](int32_t row, int32_t col) { return load_vector<TYPE>(from, source(row), col); },
      [&](int32_t row, int32_t col, float row_scale) {
        store_warp_tile(to, row, col, cols,
                        quantize_warp_tile<TYPE>(to.rule, from, source(row), col, cols, row_scale));
      });
}

#endif

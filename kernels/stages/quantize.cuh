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

MG_DEVICE uint2 quantize_vector(mg_type type, Vector vector, Divisor scale) {
#pragma unroll
  for (float &value : vector.at)
    value = scale.divide(value);
  return round_scaled(type, vector);
}

// As for_each_warp_tile over the whole grid, but calls visit(row, col, row_scale). If rows must be
// measured first, through read(row, col), each is left to one warp.
template <int COLS, int LANE_COLS = VECTOR_COLS, class Read, class Visit>
MG_DEVICE void for_each_scaled_warp_tile(const mg_quantizer &rule, int32_t rows, int32_t cols,
                                         Read read, Visit visit) {
  const Team team = whole_grid();
  if (!mg_measures_rows(&rule)) {
    const float scale = given_scale(rule);
    for_each_warp_tile<COLS, LANE_COLS>(team, 0, rows, cols,
                                        [&](int32_t row, int32_t col) { visit(row, col, scale); });
    return;
  }
  for (int32_t row = team.warp; row < rows; row += team.warps) {
    const float scale = measure_row(rule, cols, [&](int32_t col) { return read(row, col); });
    for (int32_t first = 0; first < cols; first += COLS)
      visit(row, first + (int32_t)lane_id() * LANE_COLS, scale);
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

#endif

// The quantizer, a piece at a time. It gives the bits of scales/quantize.c.
#ifndef MG_KERNELS_SIMT_QUANTIZE_CUH
#define MG_KERNELS_SIMT_QUANTIZE_CUH

#include "kernels/simt/pieces.cuh"

struct QuantizedPiece {
  uint2 bits;
  float scale; // Of its group.
};

MG_DEVICE float approximate_reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

// Division with one reciprocal for many quotients. A correction by the exact remainder rounds each
// as IEEE division does, unless it is so small that E4M3 makes it zero anyway.
struct Divisor {
  float value;
  float reciprocal;

  MG_DEVICE float divide(float x) const {
    const float estimate = x * reciprocal;
    return fmaf(-fmaf(estimate, value, -x), reciprocal, estimate); // These signs keep a zero's.
  }
};

MG_DEVICE Divisor make_divisor(float value) {
  const float estimate = approximate_reciprocal(value);
  return {value, fmaf(estimate, fmaf(-value, estimate, 1), estimate)};
}

MG_DEVICE uint32_t round_to_e4m3(const float *four) {
  uint16_t low = 0;
  uint16_t high = 0;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(low) : "f"(four[1]), "f"(four[0]));
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(high) : "f"(four[3]), "f"(four[2]));
  return __byte_perm(low, high, 0x5410);
}

MG_DEVICE float group_scale(const Piece &piece, bool power_of_two) {
  float amax = MG_LEAST_AMAX;
#pragma unroll
  for (const float value : piece.at)
    amax = fmaxf(amax, fabsf(value));
#pragma unroll
  for (int distance = 1; distance < GROUP_LANES; distance *= 2)
    amax = fmaxf(amax, __shfl_xor_sync(ALL_LANES, amax, distance));
  const float scale = isinf(amax) ? amax : Divisor{MG_E4M3_MAX, 1 / MG_E4M3_MAX}.divide(amax);
  return power_of_two ? __uint_as_float(mg_next_power_of_two(__float_as_uint(scale))) : scale;
}

// For a whole warp.
MG_DEVICE QuantizedPiece quantize_piece(Piece piece, bool power_of_two) {
  const Divisor scale = make_divisor(group_scale(piece, power_of_two));
#pragma unroll
  for (float &value : piece.at)
    value = scale.divide(value);
  return {{round_to_e4m3(piece.at), round_to_e4m3(piece.at + 4)}, scale.value};
}

MG_DEVICE void store_values(const mg_quantized &to, int32_t row, int32_t col, uint2 bits) {
  *(uint2 *)(to.values + (uint32_t)col + row * to.stride) = bits;
}

MG_DEVICE void store_quantized(const mg_quantized &to, int32_t row, int32_t col,
                               const QuantizedPiece &piece) {
  store_values(to, row, col, piece.bits);
  if ((uint32_t)col % MG_GROUP_K == 0)
    *mg_quantized_scale(&to, row, col) = piece.scale;
}

// The pieces of a strip of a row, which is what a warp takes at once. With two, there are enough
// loads in flight to keep memory busy.
constexpr int STRIP_PIECES = 2;
constexpr int STRIP_COLS = STRIP_PIECES * WARP_COLS;

struct Strip {
  QuantizedPiece pieces[STRIP_PIECES];
};

// `col` is that of the thread's first piece, here and below.
template <mg_type TYPE>
MG_DEVICE Strip quantize_strip(const mg_matrix &from, int32_t row, int32_t col, int32_t cols,
                               bool power_of_two) {
  Piece pieces[STRIP_PIECES];
#pragma unroll
  for (int i = 0; i < STRIP_PIECES; i++)
    pieces[i] = load_piece<TYPE>(from, row, readable_col(col + i * WARP_COLS, cols));
  Strip strip;
#pragma unroll
  for (int i = 0; i < STRIP_PIECES; i++)
    strip.pieces[i] = quantize_piece(pieces[i], power_of_two);
  return strip;
}

MG_DEVICE void store_strip(const mg_quantized &to, int32_t row, int32_t col, int32_t cols,
                           const Strip &strip) {
#pragma unroll
  for (int i = 0; i < STRIP_PIECES; i++)
    if (col + i * WARP_COLS < cols)
      store_quantized(to, row, col + i * WARP_COLS, strip.pieces[i]);
}

#endif

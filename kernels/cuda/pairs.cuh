// Arithmetic on a register that holds two 16-bit values.
#ifndef MG_KERNELS_CUDA_PAIRS_CUH
#define MG_KERNELS_CUDA_PAIRS_CUH

#include "kernels/cuda/vectors.cuh"
#include "scales/formats/mxfp4.h"

// Before sm_90, this is the only arithmetic on BF16.
MG_DEVICE uint32_t multiply_add_bf16(uint32_t a, uint32_t b, uint32_t c) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

template <mg_type TYPE>
MG_DEVICE uint32_t subtract_pairs(uint32_t a, uint32_t b) {
  if constexpr (TYPE == MG_FP16)
    asm("sub.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  else if constexpr (ARCHITECTURE >= 90)
    asm("sub.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  else
    a = multiply_add_bf16(b, 0xBF80BF80, a);
  return a;
}

template <mg_type TYPE>
MG_DEVICE uint32_t multiply_pairs(uint32_t a, uint32_t b) {
  if constexpr (TYPE == MG_FP16)
    asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  else if constexpr (ARCHITECTURE >= 90)
    asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  else
    a = multiply_add_bf16(a, b, 0x80008000);
  return a;
}

// Of BF16, with any signs.
MG_DEVICE uint32_t larger_magnitudes(uint32_t a, uint32_t b) {
  asm("max.xorsign.abs.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// From one 16-bit type to another. It rounds only what that cannot hold.
template <mg_type FROM, mg_type TO>
MG_DEVICE uint32_t convert_pair(uint32_t pair) {
  const float2 both = unpack_pair<FROM>(pair);
  const float values[] = {both.x, both.y};
  return FROM == TO ? pair : round_pair<TO>(values);
}

// Two values, in the low bytes, as FP16. Without the instruction, their bits are put into an FP16
// that is 2^-8 times them. Only NaN's then carry into the top bit of the exponent.
MG_DEVICE uint32_t e4m3_pair_to_fp16(uint32_t bytes) {
  if constexpr (ARCHITECTURE < 89) {
    const uint32_t placed = select_bytes(bytes, 0, 0x9180) << 7 & 0xBF80BF80;
    return multiply_pairs<MG_FP16>(placed | ((placed + 0x00800080) & 0x40004000), 0x5C005C00);
  }
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(bytes) : "h"((uint16_t)bytes));
  return bytes;
}

// Four values, as two pairs of FP16.
MG_DEVICE uint2 e4m3_to_fp16(uint32_t bytes) {
  if constexpr (ARCHITECTURE < 89)
    return {e4m3_pair_to_fp16(bytes), e4m3_pair_to_fp16(bytes >> 16)};
  uint2 pairs;
  asm("{ .reg .b16 a, b; mov.b32 {a, b}, %2;"
      "cvt.rn.f16x2.e4m3x2 %0, a; cvt.rn.f16x2.e4m3x2 %1, b; }"
      : "=r"(pairs.x), "=r"(pairs.y)
      : "r"(bytes));
  return pairs;
}

// One value of a pair, twice. The instruction that takes it does this for nothing.
MG_DEVICE uint32_t repeat_half(uint32_t pair, int half) {
  if (half)
    asm("{ .reg .b16 a, b; mov.b32 {a, b}, %0; mov.b32 %0, {b, b}; }" : "+r"(pair));
  else
    asm("{ .reg .b16 a, b; mov.b32 {a, b}, %0; mov.b32 %0, {a, a}; }" : "+r"(pair));
  return pair;
}

// Two INT8, in bytes that `selectors` 0x4140 or 0x4342 pick. A byte, made unsigned, is the low half
// of the FP16 that is 1,024 more.
MG_DEVICE uint32_t int8_pair_to_fp16(uint32_t bytes, uint32_t selectors) {
  return subtract_pairs<MG_FP16>(select_bytes(bytes ^ 0x80808080, 0x64, selectors), 0x64806480);
}

// Takes two E8M0 as the exponents of BF16, and turns zero into 2^-127 and infinity into NaN.
MG_DEVICE uint32_t mend_e8m0(uint32_t pair) {
  asm("{ .reg .b32 least; max.bf16x2 least, %0, %1; fma.rn.bf16x2 %0, %0, %2, least; }"
      : "+r"(pair)
      : "r"(0x00400040), "r"(0));
  return pair;
}

// mg_packed_exponent and mg_e8m0_value for a byte in each half, as BF16.
MG_DEVICE uint32_t mxfp4_scales(uint32_t exponents, uint32_t row_scales) {
  return mend_e8m0((exponents + row_scales + (256 - MG_E8M0_ONE) * 0x10001) << 7 & 0x7F807F80);
}

#endif

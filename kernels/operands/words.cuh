// The arithmetic that makes operand A of the tensor cores from words of packed weights. It is the
// same for mma.sync and wgmma.
#ifndef MG_KERNELS_OPERANDS_WORDS_CUH
#define MG_KERNELS_OPERANDS_WORDS_CUH

#include "kernels/cuda/pairs.cuh"
#include "scales/format.h"

constexpr int BLOCK_K = MG_PACKED_K_STEP;
constexpr int STEP_BLOCKS = MG_GROUP_K / BLOCK_K;

// The four lanes of a quad have the same two rows, 8 apart. Register i is of row i % 2 of those.
using Fragment = uint32_t[4];

template <class T>
MG_DEVICE T from_quad(T value, int lane) {
  return __shfl_sync(ALL_LANES, value, lane, 4);
}

// A scale of plain weights or of inputs.
MG_DEVICE float scale_of_bits(uint32_t bits, mg_type type) {
  const float e8m0 = mg_e8m0_value((uint8_t)bits), fp16 = unpack_pair<MG_FP16>(bits).x;
  const float others = __uint_as_float(bits << (type == MG_BF16 ? 16 : 0));
  return type == MG_E8M0 ? e8m0 : type == MG_FP16 ? fp16 : others;
}

// Four of E4M3 or INT8, as two pairs.
template <mg_type TYPE>
MG_DEVICE uint2 bytes_to_fp16(uint32_t bytes) {
  return TYPE == MG_E4M3
             ? e4m3_to_fp16(bytes)
             : uint2{int8_pair_to_fp16(bytes, 0x4140), int8_pair_to_fp16(bytes, 0x4342)};
}

// ---- NVFP4 ----

// A value's bits, put into a BF16, are 2^-126 times it. Scales undo all of that but this, which
// BF16 has no room for. The products are exact in FP16 too.
constexpr float NVFP4_LEFT = 0x1p7F;

// Takes a quad's part of a record, and gives each group's pair.
MG_DEVICE uint2 raise_nvfp4_scales(uint32_t bytes) {
  const auto raise = [](uint32_t pair) {
    const float2 two = unpack_pair<MG_FP16>(pair);
    const float raised[] = {two.x * (0x1p126F / NVFP4_LEFT), two.y * (0x1p126F / NVFP4_LEFT)};
    return round_pair<MG_BF16>(raised);
  };
  const uint2 four = e4m3_to_fp16(bytes);
  return {raise(four.x), raise(four.y)};
}

template <mg_type INPUT>
MG_DEVICE void decode_nvfp4(uint32_t word, uint32_t scales, Fragment &fragment) {
  // See mg_place_of_bit. The product moves two bits of the last pair, and keeps the others.
  const uint32_t pairs[] = {word, word << 3, word << 6, (word >> 7 & 0x00D800D8) * 0x821};
#pragma unroll
  for (int i = 0; i < 4; i++)
    fragment[i] = convert_pair<MG_BF16, INPUT>(
        multiply_pairs<MG_BF16>(pairs[i] & 0x81C081C0, repeat_half(scales, i % 2)));
}

// ---- INT4 ----

// A nibble in the low bits of a power of two whose last place is 1 adds itself to that. With two
// constants, ptxas would take two instructions.
template <mg_type INPUT>
MG_DEVICE uint32_t raise_nibbles(uint32_t bits) {
  asm("lop3.b32 %0, %0, 0x000F000F, %1, 0xEA;"
      : "+r"(bits)
      : "r"(INPUT == MG_BF16 ? 0x43004300 : 0x64006400));
  return bits;
}

// `byte` is a quad's, and is read only if the weights have zero points.
template <mg_type INPUT>
MG_DEVICE uint32_t raise_zero_points(bool has_them, const uint8_t &byte) {
  return raise_nibbles<INPUT>(0x1001 * (has_them ? byte : 0x11 * MG_INT4_ZERO_POINT));
}

// Without the scales.
template <mg_type INPUT>
MG_DEVICE void decode_int4(uint32_t word, uint32_t zero_points, Fragment &fragment) {
#pragma unroll
  for (int i = 0; i < 4; i++)
    fragment[i] =
        subtract_pairs<INPUT>(raise_nibbles<INPUT>(word >> 4 * i), repeat_half(zero_points, i % 2));
}

// A block's two, by the scales of both rows.
template <mg_type INPUT>
MG_DEVICE void scale_fragments(Fragment *fragments, uint32_t scales) {
#pragma unroll
  for (int i = 0; i < 8; i++)
    fragments[i / 4][i % 4] =
        multiply_pairs<INPUT>(fragments[i / 4][i % 4], repeat_half(scales, i % 2));
}

// Without zero points it also becomes E4M3, whose first 16 codes are evenly spaced, this far
// below 1.
constexpr float INT4_LEFT = 0x1p9F;

// Takes a code in the high half of each byte.
MG_DEVICE uint32_t int4_to_e4m3(uint32_t codes) {
  const uint32_t above = codes >> 4 & 0x07070707; // The zero point, unless the code is below it.
  const uint32_t is_above = select_bytes(codes, 0, 0xBA98);
  return (is_above & above) | (~is_above & (0x88888888 - above));
}

// 8-bit multiplies take four neighbours, which two lanes of the quad have: `words` are the quad's.
MG_DEVICE void decode_int4_bytes(const uint2 *words, uint32_t in_quad, Fragment &fragment) {
  const uint4 both = ((const uint4 *)words)[in_quad % 2];
  const uint32_t selectors = 0x6420 + in_quad / 2 * 0x1111;
  const uint32_t codes[] = {select_bytes(both.x, both.z, selectors),
                            select_bytes(both.y, both.w, selectors)};
#pragma unroll
  for (int i = 0; i < 4; i++)
    fragment[i] = int4_to_e4m3(codes[i / 2] << (i % 2 ? 0 : 4));
}

// A quad's part of a record.
MG_DEVICE float2 unpack_int4_scales(uint32_t pair, mg_type type) {
  return type == MG_FP16 ? unpack_pair<MG_FP16>(pair) : unpack_pair<MG_BF16>(pair);
}

// ---- MXFP4 ----

// A lane's words of a block, by row, cut into fours in the order of a Fragment. See
// mg_place_of_value.
struct Mxfp4Fours {
  Fragment magnitudes; // In the low four nibbles.
  Fragment signs;      // In the high bit of each byte.

  MG_DEVICE explicit Mxfp4Fours(const uint32_t (&words)[2]) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      magnitudes[half] = words[half] & 0x77777777;
      asm("" : "+r"(magnitudes[half])); // This fence spares a second mask of the upper half.
      magnitudes[half + 2] = magnitudes[half] >> 16;
      signs[half] = words[half];
      signs[half + 2] = words[half] << 4;
    }
  }
};

// A byte for each of four magnitudes. The table's first half is in a register: ptxas would make a
// plain constant anew for each use.
MG_DEVICE uint32_t look_up(uint32_t low, uint32_t high, uint32_t magnitudes) {
  return select_bytes(low + threadIdx.z, high, magnitudes);
}

// Four values, times a scale that is in both halves. BF16 holds any of them, even in a wide shelf.
MG_DEVICE uint2 decode_mxfp4(uint32_t magnitudes, uint32_t signs, uint32_t scale) {
  const uint32_t high = look_up(0x3F3F3F00, 0x40404040, magnitudes) | (signs & 0x80808080);
  const uint32_t low = look_up(0xC0800000, 0xC0804000, magnitudes);
  return {multiply_pairs<MG_BF16>(select_bytes(low, high, 0x5140), scale),
          multiply_pairs<MG_BF16>(select_bytes(low, high, 0x7362), scale)};
}

#endif

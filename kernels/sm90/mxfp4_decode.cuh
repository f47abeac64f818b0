// Decodes a thread's part of a packed MXFP4 chunk to E4M3. See scales/formats/mxfp4.h for the
// layout.
#ifndef MG_KERNELS_SM90_MXFP4_DECODE_CUH
#define MG_KERNELS_SM90_MXFP4_DECODE_CUH

#include "kernels/cuda/hopper.cuh"
#include "scales/formats/mxfp4.h"

// A word and an exponent byte for each group of each of the thread's two rows.
struct PackedWords {
  uint32_t words[2][MG_CHUNK_GROUPS];
  uint32_t exponents[2];
};

MG_DEVICE PackedWords read_packed(const mg_mxfp4_chunk &chunk, uint32_t thread) {
  const uint2 exponents = *(const uint2 *)chunk.exponents[thread / 4];
  const uint4 a = *(const uint4 *)chunk.words[0][thread];
  const uint4 b = *(const uint4 *)chunk.words[1][thread];
  return {{{a.x, a.y, a.z, a.w}, {b.x, b.y, b.z, b.w}}, {exponents.x, exponents.y}};
}

// How many of a shelf's steps from `step` on fold, without a break and up to `end`.
MG_DEVICE int32_t count_folding_steps(const mg_shelf_header &shelf, int32_t step, int32_t end) {
  if (!shelf.wide)
    return end - step;
  const uint32_t word = (uint32_t)step / 32;
  const uint32_t bits = word < MG_FOLDING_WORDS ? shelf.folding[word] >> (uint32_t)step % 32 : 0;
  return mg_min(__clz((int)__brev(~bits)), end - step);
}

// Puts 1 in place of each of four exponents that does not fold.
MG_DEVICE uint32_t drop_outliers(uint32_t exponents) {
  constexpr uint32_t EACH = 0x01010101;
  const uint32_t folds = __vcmpleu4(__vsub4(exponents, MG_LEAST_FOLDED * EACH),
                                    (MG_MOST_FOLDED - MG_LEAST_FOLDED) * EACH);
  return (exponents & folds) | (MG_E8M0_ONE * EACH & ~folds);
}

// Decodes one row's word of a group into every other register of `fragment`.
MG_DEVICE void decode_word(uint32_t word, uint32_t exponent, uint32_t *fragment) {
  constexpr uint32_t MAGNITUDES = 0x77777777;
  constexpr uint32_t SIGNS = 0x80808080;
  const mg_fold_table table = mg_fold_exponent(exponent);
  uint32_t magnitudes = word & MAGNITUDES;
  asm("" : "+r"(magnitudes)); // This fence spares a second mask of the upper half.
  fragment[0] = select_bytes(table.low, table.high, magnitudes) | (word & SIGNS);
  fragment[2] = select_bytes(table.low, table.high, magnitudes >> 16) | (word << 4 & SIGNS);
}

// A fragment is wgmma's operand A: the first row's first four values, the second row's, and then
// their second four.
MG_DEVICE void decode_group(const PackedWords &packed, int group, uint32_t (&fragment)[4]) {
#pragma unroll
  for (int half = 0; half < 2; half++)
    decode_word(packed.words[half][group], __byte_perm(packed.exponents[half], 0, 0x4440 + group),
                fragment + half);
}

#endif

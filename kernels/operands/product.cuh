// A warp multiplies a step of its atoms by tokens, on mma.sync. Weights are the instruction's rows,
// and tokens its columns.
#ifndef MG_KERNELS_OPERANDS_PRODUCT_CUH
#define MG_KERNELS_OPERANDS_PRODUCT_CUH

#include "kernels/operands/bytes.cuh"
#include "kernels/operands/multiply_add.cuh"
#include "kernels/operands/mxfp4.cuh"
#include "kernels/operands/nibbles.cuh"

#include <type_traits>

// For 16-bit inputs it also takes UINT4.
template <mg_type INPUT>
using Int4For = std::conditional_t<INPUT == MG_E4M3, Int4Bytes, Int4<INPUT, true>>;

template <mg_type WEIGHTS, mg_type INPUT, int GROUP>
using Dequant =
    std::conditional_t<WEIGHTS == MG_NVFP4, Nvfp4<INPUT>,
                       std::conditional_t<WEIGHTS == MG_INT4, Int4For<INPUT>,
                                          std::conditional_t<WEIGHTS == MG_MXFP4, Mxfp4<INPUT>,
                                                             Bytes<WEIGHTS, INPUT, GROUP>>>>;

// The floats within 2^22 of this are 1 apart, as their bits are. That spares a slow conversion.
constexpr float INTEGER_ORIGIN = 0x1.8p23F;

// A step of tokens in shared memory, as one lane reads them.
template <class Format>
struct Tokens {
  static constexpr int BYTES = mg_type_bytes(Format::INPUT);
  static constexpr int FRAGMENTS = BYTES; // Of a block.
  static constexpr bool IN_FOURS = BYTES == 2 && mg_comes_in_fours(Format::WEIGHTS);

  const uint8_t *row;  // Of the lane's token among the first 8.
  uint32_t pitch;      // Bytes from a token to the next.
  const float *scales; // Of 8-bit tokens, by group and token.

  static MG_DEVICE uint32_t mine(Lane lane) { return IN_FOURS ? lane.quad : lane.id % 8; }

  MG_DEVICE void read(int first_token, int block, Lane lane, uint2 *columns) const {
    const uint8_t *from = row + (first_token * pitch + block * BLOCK_K * BYTES);
    if constexpr (IN_FOURS) {
      columns[0] = ((const uint2 *)from)[lane.in_quad];
      columns[1] = ((const uint2 *)from)[lane.in_quad + 4];
    } else if constexpr (BYTES == 2) {
      const uint4 four = load_four_matrices((const uint4 *)from + lane.id / 8);
      columns[0] = {four.x, four.y};
      columns[1] = {four.z, four.w};
    } else {
      columns[0] = load_two_matrices((const uint4 *)from + lane.id / 8 % 2);
    }
  }
};

// A group of a step of ATOMS, decoded once for all tokens.
template <class Format, int ATOMS>
struct Group {
  // Some GPUs widen E4M3 to multiply it, and have registers for only two such blocks, or for one
  // beside its decoding.
  static constexpr int WIDENED_BLOCKS = mg_is_packed(Format::WEIGHTS) ? 1 : 2;
  static constexpr int BLOCKS =
      mg_clamp(Format::GROUP / BLOCK_K, 1, Format::INPUT == MG_E4M3 ? WIDENED_BLOCKS : STEP_BLOCKS);
  static constexpr int FRAGMENTS = Tokens<Format>::FRAGMENTS;
  static constexpr float ORIGIN = Format::INPUT == MG_INT8 ? INTEGER_ORIGIN : 0;

  int first_block;
  Lane lane;
  Fragment rows[ATOMS][BLOCKS * FRAGMENTS];
  float2 scales[ATOMS];

  MG_DEVICE Group(const Format *atoms, int block, Lane mine) : first_block(block), lane(mine) {
#pragma unroll
    for (int atom = 0; atom < ATOMS; atom++) {
      const Format &format = atoms[atom];
#pragma unroll
      for (int i = 0; i < BLOCKS; i++)
        format.decode(block + i, lane, &rows[atom][i * FRAGMENTS]);
      if constexpr (Format::GROUP == MG_GROUP_K)
        scales[atom] = format.scales;
      else if constexpr (Format::GROUP)
        scales[atom] = {from_quad(format.scales.x, block), from_quad(format.scales.y, block)};
    }
  }

  // Of 8 tokens.
  MG_DEVICE void multiply(Tokens<Format> tokens, int first_token, float (&sums)[ATOMS][4]) const {
    uint2 columns[BLOCKS * FRAGMENTS];
#pragma unroll
    for (int i = 0; i < BLOCKS; i++)
      tokens.read(first_token, first_block + i, lane, &columns[i * FRAGMENTS]);
#pragma unroll
    for (int atom = 0; atom < ATOMS; atom++) {
      float products[] = {ORIGIN, ORIGIN, ORIGIN, ORIGIN};
#pragma unroll
      for (int i = 0; i < BLOCKS * FRAGMENTS; i++)
        multiply_add<Format::INPUT>(Format::GROUP ? products : sums[atom], rows[atom][i],
                                    columns[i]);
#pragma unroll
      for (int i = 0; Format::GROUP && i < 4; i++) {
        float product = ORIGIN ? products[i] - ORIGIN : products[i];
        if constexpr (mg_is_quantized(Format::INPUT))
          product *= tokens.scales[first_block * BLOCK_K / Format::GROUP * MG_MOST_SCALED_TOKENS +
                                   first_token + 2 * lane.in_quad + i % 2];
        sums[atom][i] += (i < 2 ? scales[atom].x : scales[atom].y) * product;
      }
    }
  }
};

// The sums are by 8 tokens, of which there are `count`. Unrolled, a tall tile would have ptxas
// start all its products at once, and spill.
template <int HEIGHT, class Format, int ATOMS>
MG_DEVICE void multiply_step(const Format (&atoms)[ATOMS], Tokens<Format> tokens, int32_t count,
                             Lane lane, float (*sums)[ATOMS][4]) {
  constexpr int UNROLLED = HEIGHT > 16 ? 1 : HEIGHT > 8 && Format::GROUP ? 2 : STEP_BLOCKS;
#pragma unroll UNROLLED
  for (int block = 0; block < STEP_BLOCKS; block += Group<Format, ATOMS>::BLOCKS) {
    const Group<Format, ATOMS> group(atoms, block, lane);
#pragma unroll
    for (int token = 0; token < HEIGHT; token += MG_ATOM_TOKENS) {
      if (token >= (Format::GROUP ? 16 : 32) && token % 16 == 0 && token >= count)
        break;
      group.multiply(tokens, token, sums[token / MG_ATOM_TOKENS]);
    }
  }
}

#endif

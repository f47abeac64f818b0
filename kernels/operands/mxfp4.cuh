// Packed MXFP4 weights. A wide shelf costs no more than another: BF16 holds any value with its
// scale, and for other inputs each group is scaled in FP32.
#ifndef MG_KERNELS_OPERANDS_MXFP4_CUH
#define MG_KERNELS_OPERANDS_MXFP4_CUH

#include "kernels/operands/atoms.cuh"

template <mg_type INPUT_>
struct Mxfp4 {
  static constexpr mg_type WEIGHTS = MG_MXFP4, INPUT = INPUT_;
  static constexpr int GROUP = INPUT == MG_BF16 ? 0 : MG_MXFP4_GROUP;

  struct Values {
    uint4 words[2][32]; // By row of the two, and lane.
  };

  struct Scales {
    uint8_t exponents[8][2][STEP_BLOCKS];
    uint8_t rows[MG_ATOM_ROWS];
  };

  static MG_DEVICE Source source(const mg_weights &weights, Atom atom) {
    const uint8_t *shelf = expert_of(weights, atom) + atom.shelf() * weights.shelf_bytes;
    const uint32_t exponents = sizeof(mg_shelf_header) + offsetof(mg_mxfp4_chunk, exponents) +
                               atom.in_shelf() * sizeof Scales::exponents;
    return {shelf + (sizeof(mg_shelf_header) + atom.in_shelf() * sizeof Values::words[0]),
            shelf + exponents, (int32_t)(atom.in_shelf() * MG_ATOM_ROWS - exponents)};
  }

  struct Copier {
    Lane lane;

    static MG_DEVICE Copier of(const mg_weights &, Lane lane) { return {lane}; }

    MG_DEVICE void copy(Source from, int32_t k, Values &to) const {
      const auto &chunk = ((const mg_mxfp4_chunk *)from.values)[mg_div(k, MG_GROUP_K)];
#pragma unroll
      for (int half = 0; half < 2; half++)
        copy_chunk_if(true, shared_address(&to.words[half][lane.id]), chunk.words[half][lane.id],
                      false);
    }

    // The first lanes take two words each.
    MG_DEVICE void copy(Source from, int32_t k, Scales &to) const {
      const auto mine = (int32_t)(lane.id * sizeof(uint2));
      const int32_t past = mine - (int32_t)sizeof to.exponents;
      const int32_t offset = past < 0
                                 ? mg_div(k, MG_GROUP_K) * (int32_t)sizeof(mg_mxfp4_chunk) + mine
                                 : from.others + past;
      copy_two_words_if(past < MG_ATOM_ROWS, shared_address(&to) + mine, from.scales + offset);
    }
  };

  uint4 words[2];
  uint32_t pair; // Of `scales`, in BF16.
  float2 scales;

  MG_DEVICE Mxfp4(const mg_weights &, const Values &step, const Scales &landed, Lane lane)
      : words{step.words[0][lane.id], step.words[1][lane.id]} {
    const auto &exponents = landed.exponents[lane.quad];
    pair = mxfp4_scales(exponents[0][lane.in_quad] | exponents[1][lane.in_quad] << 16,
                        landed.rows[lane.quad] | landed.rows[lane.quad + 8] << 16);
    scales = unpack_pair<MG_BF16>(pair);
  }

  // Values need only the high byte of an FP16.
  static MG_DEVICE uint2 widen(uint32_t magnitudes, uint32_t signs) {
    const uint32_t high = look_up(0x3E3C3800, 0x46444240, magnitudes) | (signs & 0x80808080);
    return {select_bytes(high, 0, 0x1404), select_bytes(high, 0, 0x3424)};
  }

  MG_DEVICE void decode(int block, Lane, Fragment *fragments) const {
    const auto pick = [=](uint4 four) {
      return block < 2 ? (block ? four.y : four.x) : (block % 2 ? four.w : four.z);
    };
    const Mxfp4Fours fours({pick(words[0]), pick(words[1])});
    const Fragment &magnitudes = fours.magnitudes, &signs = fours.signs;
    if constexpr (INPUT == MG_BF16) {
      const uint32_t both = from_quad(pair, block);
      place_fours(fragments, [&](int i) {
        return decode_mxfp4(magnitudes[i], signs[i], repeat_half(both, i % 2));
      });
    } else if constexpr (INPUT == MG_FP16) {
      place_fours(fragments, [&](int i) { return widen(magnitudes[i], signs[i]); });
    } else {
#pragma unroll
      for (int i = 0; i < 4; i++)
        fragments[0][i] = look_up(0x3C383000, 0x4C484440, magnitudes[i]) | (signs[i] & 0x80808080);
    }
  }

  static MG_DEVICE float2 row_scales(const Scales &, int32_t) { return {1, 1}; }
};

#endif

// E4M3 and INT8 weights, whose scales are a tensor of their own.
#ifndef MG_KERNELS_OPERANDS_BYTES_CUH
#define MG_KERNELS_OPERANDS_BYTES_CUH

#include "kernels/operands/atoms.cuh"

// All but the scales.
template <mg_type WEIGHTS_, mg_type INPUT_>
struct Plain {
  static constexpr mg_type WEIGHTS = WEIGHTS_, INPUT = INPUT_;

  struct Values {
    uint4 chunks[MG_ATOM_ROWS][MG_GROUP_K / sizeof(uint4)]; // Swizzled, against bank conflicts.
  };

  static MG_DEVICE Source source(const mg_weights &weights, Atom atom) {
    const int32_t block = mg_quotient(atom.row, weights.scale_rows);
    return {expert_of(weights, atom) + (int64_t)atom.row * weights.shape.k,
            (const uint8_t *)weights.scales.data +
                mg_scale_index(&weights.scales, atom.expert, block, 0) * weights.scale_bytes,
            0};
  }

  struct ValueCopier {
    Lane lane;
    int32_t cols;

    MG_DEVICE void copy(Source from, int32_t k, Values &to) const {
      const uint32_t chunk = lane.id % 8;
      const int32_t col = k + (int32_t)(chunk * sizeof(uint4));
#pragma unroll
      for (uint32_t i = 0, row = lane.id / 8; i < MG_ATOM_ROWS / 4; i++, row += 4)
        copy_chunk_ahead_if(true, shared_address(&to.chunks[row][chunk ^ row % 8]),
                            from.values + ((uint64_t)row * (uint32_t)cols + (uint32_t)col),
                            col >= cols);
    }
  };

  const Values &values;

  // It drops only zeros, and is faster than rounding.
  static MG_DEVICE uint32_t cut_to_bf16(uint32_t pair) {
    const float2 both = unpack_pair<MG_FP16>(pair);
    return select_bytes(__float_as_uint(both.x), __float_as_uint(both.y), 0x7632);
  }

  static MG_DEVICE uint2 widen(uint32_t bytes) {
    const uint2 pairs = bytes_to_fp16<WEIGHTS>(bytes);
    return INPUT == MG_FP16 ? pairs : uint2{cut_to_bf16(pairs.x), cut_to_bf16(pairs.y)};
  }

  MG_DEVICE void decode(int block, Lane lane, Fragment *fragments) const {
    const uint32_t row = lane.id % MG_ATOM_ROWS, chunk = 2 * block + lane.id / MG_ATOM_ROWS;
    const uint4 four = load_four_matrices(&values.chunks[row][chunk ^ row % 8]);
    const Fragment bytes = {four.x, four.y, four.z, four.w};
    if constexpr (mg_is_16_bit(INPUT))
      place_fours(fragments, [&](int i) { return widen(bytes[i]); });
    else
      memcpy(fragments, bytes, sizeof bytes);
  }

  template <class Scales>
  static MG_DEVICE float2 row_scales(const Scales &, int32_t) {
    return {1, 1};
  }
};

// Scales of any type and strides, which change every GROUP at most.
template <mg_type WEIGHTS, mg_type INPUT, int GROUP_>
struct Bytes : Plain<WEIGHTS, INPUT> {
  static constexpr int GROUP = GROUP_;
  static constexpr uint32_t SCALES = MG_GROUP_K / GROUP * MG_ATOM_ROWS;

  using Base = Plain<WEIGHTS, INPUT>;
  using Scales = LooseScales<SCALES>; // By group and row.

  struct Copier : Base::ValueCopier {
    using Base::ValueCopier::copy, Base::ValueCopier::lane, Base::ValueCopier::cols;

    int32_t bytes; // Of a scale.
    int32_t shift;
    int64_t group_bytes;
    int64_t row_offset;

    static MG_DEVICE Copier of(const mg_weights &weights, Lane lane) {
      const mg_grouping by = weights.shape.scales;
      const uint32_t row = by.rows == 1 ? lane.id % MG_ATOM_ROWS : 0;
      return {{lane, weights.shape.k},
              weights.scale_bytes,
              weights.scale_shift,
              weights.scales.group_stride * weights.scale_bytes,
              weights.scales.row_stride * weights.scale_bytes * row};
    }

    MG_DEVICE void copy(Source from, int32_t k, Scales &to) const {
#pragma unroll
      for (uint32_t first = 0; first < SCALES; first += 32)
        if (const uint32_t i = first + lane.id; i < SCALES) {
          const uint32_t col = mg_min(k + (int32_t)(i / MG_ATOM_ROWS) * GROUP, cols - 1);
          to.copy(i, from.scales + (row_offset + (col >> shift) * group_bytes), bytes);
        }
    }
  };

  float2 scales;

  MG_DEVICE Bytes(const mg_weights &weights, const typename Base::Values &step,
                  const Scales &landed, Lane lane)
      : Base{step} {
    const uint32_t upper = lane.in_quad * BLOCK_K / GROUP * MG_ATOM_ROWS + lane.quad;
    const mg_type type = weights.shape.scales.type;
    scales = type == MG_FP32 // One branch serves both.
                 ? float2{landed.value(upper, MG_FP32), landed.value(upper + 8, MG_FP32)}
                 : float2{landed.value(upper, type), landed.value(upper + 8, type)};
  }
};

// See mg_weights.is_mxfp8. BF16 holds any value with its scale, and for FP16 each group is scaled
// in FP32.
template <mg_type INPUT>
struct Mxfp8 : Plain<MG_E4M3, INPUT> {
  static constexpr int GROUP = INPUT == MG_BF16 ? 0 : BLOCK_K;

  using Base = Plain<MG_E4M3, INPUT>;
  struct Scales {
    uint8_t exponents[MG_ATOM_ROWS][STEP_BLOCKS];
  };

  struct Copier : Base::ValueCopier {
    using Base::ValueCopier::copy, Base::ValueCopier::lane, Base::ValueCopier::cols;

    int64_t row_offset;

    static MG_DEVICE Copier of(const mg_weights &weights, Lane lane) {
      return {{lane, weights.shape.k}, weights.scales.row_stride * lane.id};
    }

    MG_DEVICE void copy(Source from, int32_t k, Scales &to) const {
      if (lane.id < MG_ATOM_ROWS)
        copy_start_of_word(shared_address(to.exponents[lane.id]),
                           from.scales + (row_offset + mg_div(k, BLOCK_K)),
                           mg_min(mg_ceil_div(cols - k, BLOCK_K), STEP_BLOCKS));
    }
  };

  uint32_t pair; // Of `scales`, in BF16.
  float2 scales;

  MG_DEVICE Mxfp8(const mg_weights &, const typename Base::Values &step, const Scales &landed,
                  Lane lane)
      : Base{step}, pair(mend_e8m0(landed.exponents[lane.quad][lane.in_quad] << 7 |
                                   landed.exponents[lane.quad + 8][lane.in_quad] << 23)),
        scales(unpack_pair<MG_BF16>(pair)) {}

  MG_DEVICE void decode(int block, Lane lane, Fragment *fragments) const {
    Base::decode(block, lane, fragments);
    if constexpr (INPUT == MG_BF16)
      scale_fragments<INPUT>(fragments, from_quad(pair, block));
  }
};

#endif

// E4M3 and INT8 weights, whose scales are a tensor of their own and change every GROUP at most.
#ifndef MG_KERNELS_OPERANDS_BYTES_CUH
#define MG_KERNELS_OPERANDS_BYTES_CUH

#include "kernels/operands/atoms.cuh"

template <mg_type WEIGHTS_, mg_type INPUT_, int GROUP_>
struct Bytes {
  static constexpr mg_type WEIGHTS = WEIGHTS_, INPUT = INPUT_;
  static constexpr int GROUP = GROUP_;
  static constexpr uint32_t SCALES = MG_GROUP_K / GROUP * MG_ATOM_ROWS;

  struct Values {
    uint4 chunks[MG_ATOM_ROWS][MG_GROUP_K / sizeof(uint4)]; // Swizzled, against bank conflicts.
  };
  using Scales = LooseScales<SCALES>; // By group and row.

  static MG_DEVICE Source source(const mg_weights &weights, Atom atom) {
    const int32_t block = mg_quotient(atom.row, weights.scale_rows);
    return {expert_of(weights, atom) + (int64_t)atom.row * weights.shape.k,
            (const uint8_t *)weights.scales.data +
                mg_scale_index(&weights.scales, atom.expert, block, 0) * weights.scale_bytes,
            0};
  }

  struct Copier {
    Lane lane;
    int32_t cols;
    int32_t bytes; // Of a scale.
    int32_t shift;
    int64_t group_bytes;
    int64_t row_offset;

    static MG_DEVICE Copier of(const mg_weights &weights, Lane lane) {
      const mg_grouping by = weights.shape.scales;
      const uint32_t row = by.rows == 1 ? lane.id % MG_ATOM_ROWS : 0;
      return {lane,
              weights.shape.k,
              weights.scale_bytes,
              weights.scale_shift,
              weights.scales.group_stride * weights.scale_bytes,
              weights.scales.row_stride * weights.scale_bytes * row};
    }

    MG_DEVICE void copy(Source from, int32_t k, Values &to) const {
      const uint32_t chunk = lane.id % 8;
      const int32_t col = k + (int32_t)(chunk * sizeof(uint4));
#pragma unroll
      for (uint32_t i = 0, row = lane.id / 8; i < MG_ATOM_ROWS / 4; i++, row += 4)
        copy_chunk_ahead(shared_address(&to.chunks[row][chunk ^ row % 8]),
                         from.values + ((uint64_t)row * (uint32_t)cols + (uint32_t)col),
                         col >= cols);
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

  const Values &values;
  float2 scales;

  MG_DEVICE Bytes(const mg_weights &weights, const Values &step, const Scales &landed, Lane lane)
      : values(step) {
    const uint32_t upper = lane.in_quad * BLOCK_K / GROUP * MG_ATOM_ROWS + lane.quad;
    const mg_type type = weights.shape.scales.type;
    scales = type == MG_FP32 // One branch serves both.
                 ? float2{landed.value(upper, MG_FP32), landed.value(upper + 8, MG_FP32)}
                 : float2{landed.value(upper, type), landed.value(upper + 8, type)};
  }

  // It drops only zeros, and is faster than rounding.
  static MG_DEVICE uint32_t cut_to_bf16(uint32_t pair) {
    const float2 both = unpack_pair<MG_FP16>(pair);
    return select_bytes(__float_as_uint(both.x), __float_as_uint(both.y), 0x7632);
  }

  static MG_DEVICE uint2 widen(uint32_t bytes) {
    const uint2 pairs = WEIGHTS == MG_E4M3 ? e4m3_to_fp16(bytes)
                                           : uint2{int8_pair_to_fp16(bytes, 0x4140),
                                                   int8_pair_to_fp16(bytes, 0x4342)};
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

  static MG_DEVICE float2 row_scales(const Scales &, int32_t) { return {1, 1}; }
};

#endif

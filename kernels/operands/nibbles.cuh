// Packed NVFP4, INT4 and UINT4 weights.
#ifndef MG_KERNELS_OPERANDS_NIBBLES_CUH
#define MG_KERNELS_OPERANDS_NIBBLES_CUH

#include "kernels/operands/atoms.cuh"

template <mg_type WEIGHTS_>
struct Nibbles {
  static constexpr mg_type WEIGHTS = WEIGHTS_;

  struct Values {
    uint2 words[STEP_BLOCKS][32]; // By lane.
  };

  // Each block has its own copy of its record.
  struct Scales {
    uint32_t records[STEP_BLOCKS][8]; // By quad.
    union {
      uint8_t zero_points[STEP_BLOCKS][8];
      float global_scales[2];
    };
  };

  static constexpr uint32_t ATOM_BYTES = sizeof Values::words[0]; // Of a block.

  static MG_DEVICE Source source(const mg_weights &weights, Atom atom) {
    const uint8_t *header = expert_of(weights, atom);
    const uint32_t shelf =
        (uint32_t)sizeof(mg_expert_header) + atom.shelf() * (uint32_t)weights.shelf_bytes;
    const uint32_t in_record = atom.in_shelf() * sizeof Scales::records[0];
    const uint32_t records = shelf + mg_blocks_bytes(weights.shape.k) + in_record;
    const uint32_t others =
        WEIGHTS == MG_NVFP4
            ? offsetof(mg_expert_header, global_scales) - records
            : offsetof(mg_int4_record, zero_points) + atom.in_shelf() * sizeof(uint2) - in_record;
    return {header + (shelf + atom.in_shelf() * ATOM_BYTES), header + records, (int32_t)others};
  }

  struct Copier {
    Lane lane;
    int32_t cols;
    mg_type type;
    int32_t shift;

    static MG_DEVICE Copier of(const mg_weights &weights, Lane lane) {
      constexpr int32_t BLOCK_SHIFT = mg_log2(BLOCK_K);
      if constexpr (WEIGHTS == MG_NVFP4)
        return {lane, weights.shape.k, MG_NVFP4, BLOCK_SHIFT};
      return {lane, weights.shape.k, weights.shape.type, weights.scale_shift};
    }

    MG_DEVICE void copy(Source from, int32_t k, Values &to) const {
      const int32_t col = k + (int32_t)lane.id / 16 * BLOCK_K;
      const uint32_t offset = mg_blocks_bytes(col) + lane.id % 16 * sizeof(uint4);
#pragma unroll
      for (int32_t block = 0; block < STEP_BLOCKS; block += 2)
        copy_chunk_if(true, shared_address((uint4 *)to.words[block] + lane.id),
                      (const mg_nibble_block *)(from.values + offset) + block,
                      col + block * BLOCK_K >= cols);
    }

    // The first lanes take two words each.
    MG_DEVICE void copy(Source from, int32_t k, Scales &to) const {
      constexpr uint32_t RECORD_LANES = sizeof to.records / sizeof(uint2);
      const bool has_record = lane.id < RECORD_LANES;
      const int32_t col = k + (int32_t)(has_record ? lane.quad : lane.in_quad) * BLOCK_K;
      const int32_t pitch = type == MG_NVFP4 && !has_record ? 0 : mg_record_bytes(type);
      const int32_t offset = (mg_min(col, cols - 1) >> shift) * pitch +
                             (has_record ? (int32_t)(lane.in_quad * sizeof(uint2)) : from.others);
      copy_two_words_if(lane.id <
                            RECORD_LANES + (type == MG_UINT4 ? STEP_BLOCKS : type == MG_NVFP4),
                        shared_address((uint2 *)&to + lane.id), from.scales + offset);
    }
  };
};

template <mg_type INPUT_>
struct Nvfp4 : Nibbles<MG_NVFP4> {
  static constexpr mg_type INPUT = INPUT_;
  static constexpr int GROUP = 0;

  const Values &values;
  uint2 raised;

  MG_DEVICE Nvfp4(const mg_weights &, const Values &step, const Scales &landed, Lane lane)
      : values(step), raised(raise_nvfp4_scales(landed.records[lane.in_quad][lane.quad])) {}

  MG_DEVICE void decode(int block, Lane lane, Fragment *fragments) const {
    const uint2 words = values.words[block][lane.id];
    decode_nvfp4<INPUT>(words.x, from_quad(raised.x, block), fragments[0]);
    decode_nvfp4<INPUT>(words.y, from_quad(raised.y, block), fragments[1]);
  }

  static MG_DEVICE float2 row_scales(const Scales &landed, int32_t past_half) {
    return {NVFP4_LEFT * landed.global_scales[past_half >= 0],
            NVFP4_LEFT * landed.global_scales[past_half + 8 >= 0]};
  }
};

// If it ROUNDS, it scales each weight in the input's type, which must be that of the scales.
template <mg_type INPUT_, bool ROUNDS>
struct Int4 : Nibbles<MG_INT4> {
  static constexpr mg_type INPUT = INPUT_;
  static constexpr int GROUP = ROUNDS ? 0 : BLOCK_K;

  const Values &values;
  uint32_t pair; // Of `scales`, as they are stored.
  float2 scales;
  uint32_t zero_points;

  MG_DEVICE Int4(const mg_weights &weights, const Values &step, const Scales &landed, Lane lane)
      : values(step), pair(landed.records[lane.in_quad][lane.quad]),
        scales(unpack_int4_scales(pair, weights.shape.scales.type)),
        zero_points(raise_zero_points<INPUT>(weights.shape.type == MG_UINT4,
                                             landed.zero_points[lane.in_quad][lane.quad])) {}

  MG_DEVICE void decode(int block, Lane lane, Fragment *fragments) const {
    const uint2 words = values.words[block][lane.id];
    const uint32_t both = from_quad(zero_points, block);
    decode_int4<INPUT>(words.x, both, fragments[0]);
    decode_int4<INPUT>(words.y, both, fragments[1]);
    if constexpr (ROUNDS)
      scale_fragments<INPUT>(fragments, from_quad(pair, block));
  }

  static MG_DEVICE float2 row_scales(const Scales &, int32_t) { return {1, 1}; }
};

// For E4M3 inputs. It has no zero points, and a scale for the whole step.
struct Int4Bytes : Nibbles<MG_INT4> {
  static constexpr mg_type INPUT = MG_E4M3;
  static constexpr int GROUP = MG_GROUP_K;

  const Values &values;
  float2 scales;

  MG_DEVICE Int4Bytes(const mg_weights &weights, const Values &step, const Scales &landed,
                      Lane lane)
      : values(step),
        scales(unpack_int4_scales(landed.records[0][lane.quad], weights.shape.scales.type)) {}

  MG_DEVICE void decode(int block, Lane lane, Fragment *fragments) const {
    decode_int4_bytes(&values.words[block][(uint32_t)(4 * lane.quad)], lane.in_quad, fragments[0]);
  }

  static MG_DEVICE float2 row_scales(const Scales &, int32_t) { return {INT4_LEFT, INT4_LEFT}; }
};

#endif

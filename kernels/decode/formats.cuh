// How a tile of each format of weights comes into registers, and from there into FP16.
//
// A tile is two octets of rows by STEP_K, and about 2 KB. Lane 4 * g + t holds 8 values of row g of
// either octet for each part, which is 32 along k. A format is such a tile, with:
//
//     load         starts its loads. What lies past the end of k is finite, and meets zeros.
//     widen        this lane's values of an octet and a part
//     scale        of an octet's row and a group, which is SCALE_K along k
//     input_place  where four inputs belong, so that a lane finds a part's eight together
#ifndef MG_KERNELS_DECODE_FORMATS_CUH
#define MG_KERNELS_DECODE_FORMATS_CUH

#include "kernels/cuda/vectors.cuh"
#include "kernels/decode/params.h"
#include "kernels/decode/ptx.cuh"

constexpr int OCTET = MG_ONE_LAUNCH_TILE_ROWS / 2;
constexpr int PART_K = MG_ONE_LAUNCH_SCALE_STEP;

struct Lane {
  uint32_t id;
  uint32_t row = id / 4;
  uint32_t in_row = id % 4;
};

// Where a tile lies.
struct Place {
  uint32_t expert;
  uint32_t row;
  uint32_t k;
};

MG_DEVICE const uint8_t *weights_of(const mg_tiling &of, uint32_t expert) {
  return of.weights + (uint64_t)expert * of.expert_bytes;
}

struct EightValues {
  uint2 fours[2];
};

// ---- Bytes, with scales of their own ----

template <mg_type TYPE>
struct Bytes {
  static constexpr int STEP_K = 128;

  uint2 values[2][STEP_K / PART_K];

  static MG_DEVICE uint2 widen_four(uint32_t bytes) {
    if constexpr (TYPE == MG_E4M3)
      return e4m3_to_fp16(bytes);
    return {int8_pair_to_fp16(bytes, 0x4140), int8_pair_to_fp16(bytes, 0x4342)};
  }

  MG_DEVICE EightValues widen(int octet, int part) const {
    return {{widen_four(values[octet][part].x), widen_four(values[octet][part].y)}};
  }
};

// For weights that mg_decode_run finds regular. A lane loads 16 bytes, its values of two parts.
template <mg_type TYPE, int GROUP>
struct RegularTile : Bytes<TYPE> {
  static constexpr int SCALE_K = GROUP;

  float scales[2][128 / GROUP];

  MG_DEVICE void load(const mg_tiling &of, Place at, Lane lane) {
    const mg_scales &all = of.scales;
    const uint32_t row = at.row + lane.row;
    const uint8_t *top = weights_of(of, at.expert) + (row * of.k + at.k + 16 * lane.in_row);
    const uint32_t first_scale = at.expert * (uint32_t)all.expert_stride +
                                 (at.k >> of.scale_cols.shift) * (uint32_t)all.group_stride;
    const bool is_whole = at.k + 64 < of.k;
#pragma unroll
    for (uint32_t octet = 0; octet < 2; octet++) {
      const uint32_t below = octet * of.octet_pitch * of.k;
      const uint8_t *from = top + below;
      const uint32_t block = (row + octet * of.octet_pitch) >> of.scale_rows.shift;
      const float *scale =
          (const float *)all.data + (first_scale + block * (uint32_t)all.row_stride);
      load_once(&this->values[octet][0], from, true);
      load_once(&this->values[octet][2], from + 64, is_whole);
      scales[octet][0] = __ldg(scale);
      if constexpr (GROUP == 64)
        scales[octet][1] = __ldg(scale + (is_whole ? (uint32_t)all.group_stride : 0));
    }
  }

  MG_DEVICE float scale(const mg_tiling &, int octet, int group) const {
    return scales[octet][group];
  }

  static MG_DEVICE uint32_t input_place(uint32_t four) {
    return (four & ~14U) | (four & 2) << 2 | (four & 12) >> 1;
  }
};

// For any others. It loads its scales only when it needs them, and so is slower.
template <mg_type TYPE>
struct IrregularTile : Bytes<TYPE> {
  static constexpr int SCALE_K = PART_K;

  Place mine;

  MG_DEVICE void load(const mg_tiling &of, Place at, Lane lane) {
    mine = {at.expert, at.row + lane.row, at.k};
#pragma unroll
    for (uint32_t i = 0; i < 8; i++) {
      const uint32_t col = min(at.k + i % 4 * PART_K + 8 * lane.in_row, of.k - 8);
      const uint32_t row = mine.row + i / 4 * of.octet_pitch;
      this->values[i / 4][i % 4] =
          __ldg((const uint2 *)(weights_of(of, at.expert) + (row * of.k + col)));
    }
  }

  MG_DEVICE float scale(const mg_tiling &of, int octet, int group) const {
    const int32_t block = mg_quotient(mine.row + octet * of.octet_pitch, of.scale_rows);
    const int32_t along = mg_quotient(min(mine.k + group * PART_K, of.k - 1), of.scale_cols);
    return mg_scale_value(of.scales.data, of.scales.grouping.type,
                          mg_scale_index(&of.scales, mine.expert, block, along));
  }

  static MG_DEVICE uint32_t input_place(uint32_t four) { return four; }
};

// ---- Packed MXFP4 ----

// It scales each group in FP32, so a wide shelf costs no more than any other.
template <int CHUNKS>
struct Mxfp4Tile {
  static constexpr int STEP_K = CHUNKS * MG_GROUP_K;
  static constexpr int SCALE_K = MG_MXFP4_GROUP;

  uint2 words[2][STEP_K / PART_K / 2];
  uint32_t exponents[2][CHUNKS];
  uint32_t row_scales[2];

  MG_DEVICE void load(const mg_tiling &of, Place at, Lane lane) {
    const uint8_t *weights = weights_of(of, at.expert);
    const uint32_t chunks_before =
        (uint32_t)sizeof(mg_shelf_header) + at.k / MG_GROUP_K * (uint32_t)sizeof(mg_mxfp4_chunk);
    const bool is_whole = at.k + MG_GROUP_K < of.k;
#pragma unroll
    for (uint32_t octet = 0; octet < 2; octet++) {
      const uint32_t first = at.row + octet * of.octet_pitch;
      const uint32_t shelf = first / MG_SHELF_ROWS * (uint32_t)mg_shelf_bytes((int32_t)of.k);
      const uint32_t row = first % MG_SHELF_ROWS;
      const uint32_t quad = row / 16 * 8, half = row / 8 % 2;
      const uint8_t *my_words =
          weights + (shelf + chunks_before + 16 * (128 * half + 4 * quad + lane.id));
      const uint8_t *my_exponents =
          weights + (shelf + chunks_before + 4 * (2 * (quad + lane.row) + half));
      row_scales[octet] = __ldg(weights + (shelf + row + lane.row));
#pragma unroll
      for (int i = 0; i < CHUNKS; i++) {
        const auto &chunk = ((const mg_mxfp4_chunk *)my_exponents)[i];
        load_once(&words[octet][2 * i], my_words + i * sizeof chunk, i == 0 || is_whole);
        exponents[octet][i] = i == 0 || is_whole ? __ldg((const uint32_t *)chunk.exponents)
                                                 : MG_E8M0_ONE * 0x01010101;
      }
    }
  }

  MG_DEVICE float scale(const mg_tiling &, int octet, int group) const {
    const uint32_t two =
        select_bytes(exponents[octet][group / 4], 0, group % 4 / 2 ? 0x4342 : 0x4140);
    const float2 scales = unpack_pair<MG_BF16>(mxfp4_scales(two, row_scales[octet] * 0x10001));
    return group % 2 ? scales.y : scales.x;
  }

  // E2M1 needs only the high byte of an FP16. mg_place_of_value says where its bits lie.
  static MG_DEVICE uint2 widen_four(uint32_t magnitudes, uint32_t signs) {
    const uint32_t high = select_bytes(low_table(), 0x46444240, magnitudes) | (signs & 0x80808080);
    return {select_bytes(high, 0, 0x1404), select_bytes(high, 0, 0x3424)};
  }

  // ptxas would make a plain constant anew for each use.
  static MG_DEVICE uint32_t low_table() { return 0x3E3C3800 + threadIdx.z; }

  MG_DEVICE EightValues widen(int octet, int part) const {
    const uint32_t word = part % 2 ? words[octet][part / 2].y : words[octet][part / 2].x;
    uint32_t magnitudes = word & 0x77777777;
    asm("" : "+r"(magnitudes)); // This fence spares a second mask of the upper half.
    return {{widen_four(magnitudes, word), widen_four(magnitudes >> 16, word << 4)}};
  }

  // A lane has values from both halves of a group.
  static MG_DEVICE uint32_t input_place(uint32_t four) {
    return (four & ~7U) | four % 4 * 2 | four / 4 % 2;
  }
};

#endif

// How a tile of each format of weights comes into shared memory, and from there into FP16.
//
// A tile is two octets of rows by 128 along k, which are four parts of 32. Lane 4 * g + t
// multiplies 8 values of each part of row g of either octet, and finds the scales of those rows'
// part t.
//
//     Octet            where an octet of an expert's rows lies, for this lane
//     locate           makes one
//     move             hands each piece of it that this lane fetches to `mover`
//     scale            of this lane's row and part, once the pieces have come
//     widen            this lane's values of a part
//     input_place      where four inputs belong, so that a lane finds its eight together
#ifndef MG_KERNELS_DECODE_FORMATS_CUH
#define MG_KERNELS_DECODE_FORMATS_CUH

#include "kernels/decode/ptx.cuh"
#include "kernels/one_launch.h"

constexpr int OCTET = MG_ONE_LAUNCH_TILE_ROWS / 2;
constexpr int PART_K = MG_ONE_LAUNCH_SCALE_STEP;
constexpr int PARTS = MG_GROUP_K / PART_K;

MG_DEVICE int32_t lane_row() {
  return (int32_t)lane_id() / PARTS;
}

MG_DEVICE int32_t lane_part() {
  return (int32_t)lane_id() % PARTS;
}

struct EightHalves {
  uint2 fours[2];
};

// Copies are of 4 bytes at least. So a narrower scale comes in the word that holds it, of which
// nothing after it is read.
template <class Mover>
MG_DEVICE void move_narrow(Mover mover, uint32_t *to, const uint8_t *from, uint32_t bytes) {
  const uint32_t before = (uint32_t)(uintptr_t)from % sizeof *to;
  mover.template move<sizeof *to>(to, from - before, before + bytes);
}

// ---- Bytes, with scales of their own ----

template <mg_type TYPE>
struct ByteFormat {
  struct Staged {
    uint4 pieces[OCTET][MG_GROUP_K / 16]; // Each row's parts are permuted, against bank conflicts.
    uint32_t scales[32];
  };

  struct Octet {
    const uint8_t *values; // This lane fetches a piece of two rows, 4 apart.
    const uint8_t *scales;
  };

  static MG_DEVICE Octet locate(const mg_gemm &gemm, int32_t expert, int32_t row) {
    const mg_scales &scales = gemm.weight_scales;
    const int64_t first =
        mg_scale_index(&scales, expert, mg_div(row + lane_row(), scales.grouping.rows), 0);
    return {gemm.weights + ((int64_t)expert * gemm.n + row + lane_id() / 8) * gemm.k,
            (const uint8_t *)scales.data + first * mg_type_bytes(scales.grouping.type)};
  }

  static MG_DEVICE const uint8_t *scale_address(const mg_gemm &gemm, const Octet &octet,
                                                int32_t k) {
    const mg_scales &scales = gemm.weight_scales;
    const int32_t group =
        mg_div(mg_min(k + lane_part() * PART_K, gemm.k - 1), scales.grouping.cols);
    return octet.scales + group * scales.group_stride * mg_type_bytes(scales.grouping.type);
  }

  template <class Mover>
  static MG_DEVICE void move(Mover mover, const mg_gemm &gemm, const Octet &octet, int32_t k,
                             Staged &to) {
    const uint32_t row = lane_id() / 8;
    const uint32_t piece = lane_id() % 8;
    const int32_t col = k + (int32_t)piece * 16;
    const uint8_t *from = octet.values + mg_min(col, gemm.k - 16);
    const uint32_t bytes = col < gemm.k ? 16 : 0;
    mover.template move<16>(&to.pieces[row][piece ^ 2 * row], from, bytes);
    mover.template move<16>(&to.pieces[row + 4][piece ^ 2 * row], from + (int64_t)4 * gemm.k,
                            bytes);
    move_narrow(mover, &to.scales[lane_id()], scale_address(gemm, octet, k),
                mg_type_bytes(gemm.weight_scales.grouping.type));
  }

  static MG_DEVICE float scale(const mg_gemm &gemm, int32_t expert, int32_t row, int32_t k,
                               const Staged &staged) {
    const mg_type type = gemm.weight_scales.grouping.type;
    const uint32_t *word = &staged.scales[lane_id()];
    if (type == MG_FP32)
      return __uint_as_float(*word);
    const uintptr_t place =
        (uintptr_t)scale_address(gemm, locate(gemm, expert, row), k) % sizeof *word;
    return mg_scale_value((const uint8_t *)word + place, type, 0);
  }

  static MG_DEVICE uint2 widen_four(uint32_t bytes) {
    if constexpr (TYPE == MG_E4M3)
      return e4m3_to_halves(bytes);
    // A byte, made unsigned, is the low half of 1,024 plus itself.
    const uint32_t raised = bytes ^ 0x80808080;
    return {subtract_halves(select_bytes(raised, 0x64, 0x4140), 0x64806480),
            subtract_halves(select_bytes(raised, 0x64, 0x4342), 0x64806480)};
  }

  static MG_DEVICE EightHalves widen(const Staged &staged, int32_t part) {
    const uint2 *row = (const uint2 *)staged.pieces[lane_row()];
    const uint2 bytes = row[(part ^ lane_row() % 4) * 4 + lane_part()];
    return {{widen_four(bytes.x), widen_four(bytes.y)}};
  }

  static MG_DEVICE uint32_t input_place(uint32_t four) { return four; }
};

// ---- Packed MXFP4 ----

// It scales each group in FP32, so a wide shelf costs no more than any other.
struct Mxfp4Format {
  struct Staged {
    uint32_t words[32][PARTS];
    uint32_t scales[OCTET][2]; // A row's exponents, and the word of the header with its own scale.
  };

  struct Octet {
    const uint8_t *words; // In the first chunk,
    const uint8_t *scales;
  };

  static MG_DEVICE Octet locate(const mg_gemm &gemm, int32_t expert, int32_t row) {
    const mg_group_place at = mg_place_of_group(gemm.n, gemm.k, expert, row + lane_row(), 0);
    const mg_shelf_header *header = (const mg_shelf_header *)(gemm.weights + at.header);
    const mg_mxfp4_chunk *chunk = mg_chunks_of(header);
    return {(const uint8_t *)chunk->words[at.half][4 * at.quad + lane_part()],
            lane_part() ? &header->row_scales[at.row & ~3U] : chunk->exponents[at.quad][at.half]};
  }

  template <class Mover>
  static MG_DEVICE void move(Mover mover, const mg_gemm &, const Octet &octet, int32_t k,
                             Staged &to) {
    const uint32_t offset = (uint32_t)k / MG_GROUP_K * (uint32_t)sizeof(mg_mxfp4_chunk);
    mover.template move<16>(to.words[lane_id()], octet.words + offset, 16);
    if (lane_part() < 2)
      mover.template move<4>(&to.scales[lane_row()][lane_part()],
                             octet.scales + (lane_part() ? 0 : offset), 4);
  }

  static MG_DEVICE float scale(const mg_gemm &, int32_t, int32_t, int32_t, const Staged &staged) {
    const uint8_t *bytes = (const uint8_t *)staged.scales[lane_row()];
    return mg_e8m0_value((uint8_t)(bytes[lane_part()] + bytes[4 + lane_row() % 4] - MG_E8M0_ONE));
  }

  // E2M1 needs only the high byte of an FP16. mg_place_of_value says where its bits lie.
  static MG_DEVICE uint2 widen_four(uint32_t magnitudes, uint32_t signs) {
    const uint32_t high = select_bytes(0x3E3C3800, 0x46444240, magnitudes) | (signs & 0x80808080);
    return {select_bytes(high, 0, 0x1404), select_bytes(high, 0, 0x3424)};
  }

  static MG_DEVICE EightHalves widen(const Staged &staged, int32_t part) {
    const uint32_t word = staged.words[lane_id()][part];
    const uint32_t magnitudes = word & 0x77777777;
    return {{widen_four(magnitudes, word), widen_four(magnitudes >> 16, word << 4)}};
  }

  // A lane has values from both halves of a group.
  static MG_DEVICE uint32_t input_place(uint32_t four) {
    return (four & ~7U) | four % 4 * 2 | four / 4 % 2;
  }
};

#endif

// MXFP8 by BF16, as checkpoints store it. Its values are loaded as other E4M3 are, and decoded in
// half the instructions: a value's bits, put into a BF16, are 2^-120 times it.
//
// A row's scales for a step are one word. A copy of each would ask L2 for as many lines as the
// values do, so every fourth step of a job brings those of four.
#ifndef MG_KERNELS_DEQUANT_MXFP8_CUH
#define MG_KERNELS_DEQUANT_MXFP8_CUH

#include "kernels/dequant/formats.cuh"

struct Mxfp8 {
  using Plain = Bytes<MG_E4M3, MG_BF16>;
  using Stored = Plain::Stored;
  using Source = Plain::Source;
  static constexpr uint32_t RAISE = 0x7B807B80; // 2^120, twice.
  static constexpr int32_t BATCH_K = 4 * MG_GROUP_K;

  // Batches take the weight slots' room for scales in turn. No more can be in flight than steps.
  template <int SLOTS>
  struct BatchCursor {
    uint32_t slot = 0;

    // For each step, after `done` along k of its job. Returns whether it begins a batch.
    MG_DEVICE bool follow(int32_t done) {
      const bool begins = done % BATCH_K == 0;
      slot = slot + begins == SLOTS ? 0 : slot + begins;
      return begins;
    }
  };

  // A quad copies those of every eighth row, and keeps them side by side.
  template <int SHELVES>
  struct ScaleCopier {
    const Source (&sources)[SHELVES];

    MG_DEVICE ScaleCopier(const mg_deal &, const Source (&of)[SHELVES]) : sources(of) {}

    MG_DEVICE void copy(const mg_deal &deal, int32_t k, Stored (&to)[SHELVES]) const {
      const Lane lane = {lane_id_here()};
      const int32_t col = k + (int32_t)lane.in_quad * MG_GROUP_K;
      const int32_t rows = col < deal.gemm.k ? deal.gemm.n - (int32_t)lane.quad : 0;
      const int64_t pitch = deal.weights.scales.row_stride;
      const char *first = Plain::scales_of(deal, sources[0].shelf.expert, (int32_t)lane.quad) +
                          mg_div(col, BLOCK_K);
#pragma unroll
      for (int i = 0; i < SHELVES; i++) {
        const char *from = first + sources[i].shelf.row * pitch;
#pragma unroll
        for (int row = 0; row < MG_SHELF_ROWS; row += MG_ROW_STEP, from += MG_ROW_STEP * pitch)
          copy_float_if(row < rows - sources[i].shelf.row,
                        shared_address(to[i].scales) + row * sizeof(uint4) +
                            lane.id * sizeof(uint32_t),
                        (const float *)from);
      }
    }
  };

  Thread thread;
  uint32_t scales;          // Of this thread's block.
  uint32_t largest[2] = {}; // The magnitudes of each row, by which a NaN is noticed.

  MG_DEVICE Mxfp8(const mg_deal &, Shelf, Thread mine) : thread(mine) {}

  MG_DEVICE void open(const Stored &batch, int32_t done) {
    const auto exponent = [&](int half) {
      const auto *row = (const uint8_t *)((const uint4 *)batch.scales + thread.row(half));
      return row[(uint32_t)done % BATCH_K / BLOCK_K + thread.in_quad];
    };
    scales = mend_e8m0(exponent(0) << 7 | exponent(1) << 23);
  }

  // Under 2^8, the scales can be raised in place of each value.
  MG_DEVICE bool has_small_scales() const { return !((scales + 0x3C803C80) & 0x80008000); }

  // Takes two bytes, each with its sign spread over the byte above.
  MG_DEVICE uint32_t place(uint32_t pair, int half) {
    const uint32_t placed = pair << 4 & 0x87F087F0;
    largest[half] = larger_magnitudes(largest[half], placed);
    return placed;
  }

  MG_DEVICE void place_pairs(const Stored &stored, int block, Fragment *fragments) {
    const uint32_t mine = 0x9180 + 0x2222 * thread.in_quad;
    // Swizzled offsets alone would each be kept in a register.
    const uint32_t first =
        shared_address((const uint4 *)stored.rows[thread.row(0)] + thread.quad % 8);
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const int along = i / 2, half = i % 2;
      const uint32_t at =
          (first ^ (2 * block + along) * sizeof(uint4)) + half * sizeof(uint8_t[8][MG_ROW_BYTES]);
      const uint4 bytes = *(const uint4 *)shared_pointer(at);
      fragments[along][half] = place(select_bytes(bytes.x, bytes.y, mine), half);
      fragments[along][half + 2] = place(select_bytes(bytes.z, bytes.w, mine), half);
    }
  }

  template <bool IN_FOURS, bool SMALL_SCALES>
  MG_DEVICE void decode(const Stored &stored, int block, Fragment *fragments) {
    if constexpr (IN_FOURS) {
      const uint4 four = Plain::read_fours(stored, block, thread);
      const Fragment bytes = {four.x, four.y, four.z, four.w};
      place_fours(fragments, [&](int i) {
        return uint2{place(select_bytes(bytes[i], 0, 0x9180), i % 2),
                     place(select_bytes(bytes[i], 0, 0xB3A2), i % 2)};
      });
    } else {
      place_pairs(stored, block, fragments);
    }
    if constexpr (!SMALL_SCALES)
      scale_fragments<MG_BF16>(fragments, RAISE);
    scale_fragments<MG_BF16>(
        fragments,
        from_quad(SMALL_SCALES ? multiply_pairs<MG_BF16>(scales, RAISE) : scales, block));
  }

  // NaN's bits have passed for 480, which is more than any value. For a whole warp.
  template <int COUNT>
  MG_DEVICE void restore_nans(float (&sums)[COUNT]) const {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const bool has_nan = (largest[half] + 0x00100010) & 0x08000800;
      const uint32_t lanes = __ballot_sync(ALL_LANES, has_nan);
      if (lanes)
#pragma unroll
        for (int i = 0; i < COUNT; i++)
          if (i / 2 % 2 == half && lanes >> thread.quad % 8 * 4 & 15)
            sums[i] = NAN;
    }
  }

  static MG_DEVICE float row_scale(const mg_deal &, Shelf, int32_t) { return 1; }
};

#endif

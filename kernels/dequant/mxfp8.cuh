// MXFP8 by BF16, as checkpoints store it. It is loaded as other E4M3 is, and decoded in half the
// instructions: a value's bits, put into a BF16, are 2^-120 times it.
#ifndef MG_KERNELS_DEQUANT_MXFP8_CUH
#define MG_KERNELS_DEQUANT_MXFP8_CUH

#include "kernels/dequant/formats.cuh"

struct Mxfp8 {
  using Plain = Bytes<MG_E4M3, MG_BF16>;
  using Stored = Plain::Stored;
  template <int SHELVES>
  using ScaleCopier = Plain::ScaleCopier<SHELVES>;
  static constexpr uint32_t RAISE = 0x7B807B80; // 2^120, twice.

  Thread thread;
  uint32_t scales;          // Of this thread's block.
  uint32_t largest[2] = {}; // The magnitudes of each row, by which a NaN is noticed.

  static MG_DEVICE void request(const mg_deal &deal, Request from, Stored &to) {
    Plain::request(deal, from, to);
  }

  MG_DEVICE Mxfp8(const mg_deal &, Shelf, Thread mine) : thread(mine) {}

  MG_DEVICE void open(const mg_deal &, const Stored &stored, int32_t) {
    const auto exponent = [&](int half) {
      return ((const uint8_t *)&stored.scales[0][thread.row(half)])[thread.in_quad];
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
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const int along = i / 2, half = i % 2;
      const uint4 bytes =
          ((const uint4 *)stored.rows[thread.row(half)])[(2 * block + along) ^ thread.quad % 8];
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

// How the work is cut up.
//
// A strip is 16 rows of a live expert. An item is all that is summed for such rows: one strip in
// the up phase, and that of every live expert in the down phase. A CTA's share is a run of items,
// which it takes a round at a time, and a round is taken a window of k at a time. Its steps, one
// for each tile of weights, are cut evenly among the warps, wherever that falls.
#ifndef MG_KERNELS_DECODE_ROUNDS_CUH
#define MG_KERNELS_DECODE_ROUNDS_CUH

#include "kernels/cuda/scan.cuh"
#include "kernels/decode/roster.cuh"

constexpr int TILE_ROWS = MG_ONE_LAUNCH_TILE_ROWS;

struct Strip {
  int32_t item;
  int32_t live;
  int32_t row;
  bool ends_item;
};

template <int NUMBER>
struct Phase {
  static constexpr bool IS_UP = NUMBER == MG_UP_PHASE;

  const mg_decode_params &params;
  const Roster &roster;
  const mg_tiling &tiling = params.tilings[NUMBER];
  int32_t item_strips = IS_UP ? 1 : roster.live_count;

  MG_DEVICE Span share(int32_t cta) const {
    const int32_t items = tiling.row_tiles.value * (IS_UP ? roster.live_count : 1);
    return {mg_quotient(items * cta, params.ctas), mg_quotient(items * (cta + 1), params.ctas)};
  }

  // A warp's steps of a round. It may end before it begins.
  MG_DEVICE Span stint(Span round, int32_t warp) const {
    const int32_t item_steps = item_strips * tiling.window_steps.value;
    const int32_t each = mg_ceil_div((round.end - round.begin) * item_steps, WARPS);
    const int32_t begin = round.begin * item_steps + warp * each;
    return {begin, mg_min(begin + each, round.end * item_steps)};
  }

  MG_DEVICE Strip strip(int32_t number) const {
    if constexpr (IS_UP) {
      const int32_t live = mg_quotient(number, tiling.row_tiles);
      return {number, live, (number - live * tiling.row_tiles.value) * (int32_t)tiling.tile_pitch,
              true};
    }
    const int32_t item = mg_div(number, item_strips);
    const int32_t live = number - item * item_strips;
    return {item, live, item * TILE_ROWS, live + 1 == item_strips};
  }

  // Of the inputs: a token's going up, and a slot's going down. Negative if there is none.
  MG_DEVICE int32_t rows() const {
    return params.layer.tokens * (IS_UP ? 1 : params.layer.router.top_k);
  }
  MG_DEVICE bool uses_row(int32_t row) const { return IS_UP || roster.experts[row] >= 0; }
  MG_DEVICE int32_t row_of(int32_t live, int32_t token) const {
    return IS_UP ? (token < params.layer.tokens ? token : NO_SLOT) : roster.slots[live][token];
  }
};

// Each warp leaves a partial sum, of 16 rows for every token, for each item that it touches. Its
// number is the item's within the round plus the warp's, which no other pair has.
struct Partials {
  float (*columns)[TILE_ROWS];
  int32_t tokens;
  Span *spans; // Each item's numbers.

  MG_DEVICE float &at(int32_t number, int32_t token, int32_t row) const {
    return columns[(uint32_t)(number * tokens + token)][row];
  }

  MG_DEVICE float total(int32_t item, int32_t token, int32_t row) const {
    float sum = 0;
#pragma unroll 1
    for (int32_t first = spans[item].begin, end = spans[item].end; first < end; first += 8)
#pragma unroll
      for (int32_t i = 0; i < 8; i++)
        sum += first + i < end ? at(first + i, token, row) : 0;
    return sum;
  }
};

#endif

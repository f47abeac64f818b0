// How the work is cut up.
//
// An item is 16 rows of weights, with all that is summed for them: in the up phase all of k in one
// live expert, and in the down phase all of k in every live expert. A CTA's share is a run of
// items, which it takes a round at a time. A round's steps, one for each tile, are cut evenly among
// the warps, wherever that falls. Each warp leaves a partial sum for each item that it touches.
#ifndef MG_KERNELS_DECODE_ROUNDS_CUH
#define MG_KERNELS_DECODE_ROUNDS_CUH

#include "kernels/cuda/scan.cuh"
#include "kernels/decode/formats.cuh"
#include "kernels/decode/roster.cuh"

constexpr int TILE_ROWS = MG_ONE_LAUNCH_TILE_ROWS;
constexpr int PARTIAL_COLUMNS = 26 * MG_ONE_LAUNCH_TOKENS; // Of all partial sums together.

// A tile.
struct Cursor {
  int32_t live;
  int32_t rows; // In 16s.
  int32_t k;
};

struct Phase {
  const mg_one_launch &job;
  Crowd crowd;
  bool is_up;

  MG_DEVICE const mg_gemm &gemm() const { return job.gemms[is_up ? MG_UP_PHASE : MG_DOWN_PHASE]; }
  MG_DEVICE int32_t row_tiles() const { return mg_div(gemm().n, TILE_ROWS); }
  MG_DEVICE int32_t k_steps() const { return mg_ceil_div(gemm().k, MG_GROUP_K); }
  MG_DEVICE int32_t item_steps() const { return k_steps() * (is_up ? 1 : crowd.live); }

  // Of an item's sums. Going up they are an expert's tokens in turn, and going down all tokens.
  MG_DEVICE int32_t columns() const { return is_up ? crowd.most_rows : job.layer.tokens; }
  MG_DEVICE uint32_t live_columns(uint32_t tokens) const {
    return is_up ? (1U << __popc(tokens)) - 1 : tokens;
  }

  MG_DEVICE Span share(uint32_t cta) const {
    const uint32_t items = row_tiles() * (is_up ? crowd.live : 1);
    const auto start = [&](uint32_t c) {
      return (int32_t)(items / gridDim.x * c + items % gridDim.x * c / gridDim.x);
    };
    return {start(cta), start(cta + 1)};
  }

  // Stacked gate rows come with their up rows, so that an item can be activated.
  MG_DEVICE int32_t first_row(int32_t rows, int32_t octet) const {
    const mg_activation &how = job.layer.activation;
    return is_up && how.gating == MG_STACKED ? rows * OCTET + octet * how.width
                                             : rows * TILE_ROWS + octet * OCTET;
  }

  MG_DEVICE Cursor cursor(int32_t item, int32_t step) const {
    const int32_t live = is_up ? mg_div(item, row_tiles()) : mg_div(step, k_steps());
    return is_up ? Cursor{live, item - live * row_tiles(), step * MG_GROUP_K}
                 : Cursor{live, item, (step - live * k_steps()) * MG_GROUP_K};
  }

  // Returns whether that ended an item.
  MG_DEVICE bool advance(Cursor &at) const {
    at.k += MG_GROUP_K;
    if (at.k < gemm().k)
      return false;
    const bool carries = is_up ? at.rows + 1 == row_tiles() : at.live + 1 == crowd.live;
    at = is_up ? Cursor{at.live + carries, carries ? 0 : at.rows + 1, 0}
               : Cursor{carries ? 0 : at.live + 1, at.rows + carries, 0};
    return is_up || carries;
  }
};

// A warp's steps.
struct Stint {
  Cursor first;
  int32_t steps;
  int32_t
      partial; // The first that it leaves. No two pairs of an item and a warp have the same sum.
};

struct Round {
  int32_t first_item;
  int32_t items;
  int32_t warp_steps; // At least 1.

  static MG_DEVICE Round first_of(const Phase &phase, Span share) {
    const int32_t items =
        mg_min(share.end - share.begin, mg_div(PARTIAL_COLUMNS, phase.columns()) - WARPS + 1);
    return {share.begin, items, mg_max(mg_ceil_div(items * phase.item_steps(), WARPS), 1)};
  }

  MG_DEVICE Stint stint(const Phase &phase, int32_t warp) const {
    const int32_t begin = warp * warp_steps;
    const int32_t steps = mg_min(items * phase.item_steps() - begin, warp_steps);
    if (steps <= 0)
      return {};
    const int32_t item = mg_div(begin, phase.item_steps());
    return {phase.cursor(first_item + item, begin - item * phase.item_steps()), steps, item + warp};
  }

  // Those that are to be added up for an item of this round.
  MG_DEVICE Span partials(const Phase &phase, int32_t item) const {
    const int32_t steps = phase.item_steps();
    return {item + mg_div(item * steps, warp_steps),
            item + mg_ceil_div((item + 1) * steps, warp_steps)};
  }
};

#endif

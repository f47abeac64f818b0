// A warp loads its tiles straight into registers, one at a time. On an H100 two were up to 15%
// slower, and asking L2 for later ones gained nothing.
//
// Weights are the 16 rows of an FP16 MMA, and tokens its columns, in BLOCKS of 8.
#ifndef MG_KERNELS_DECODE_STREAM_CUH
#define MG_KERNELS_DECODE_STREAM_CUH

#include "kernels/decode/formats.cuh"
#include "kernels/decode/inputs.cuh"

constexpr int MMA_COLUMNS = 8;

template <class Tile, int BLOCKS, class Phase>
struct Stream {
  struct Step {
    Tile tile;
    int32_t live;
    int32_t col; // Within the window.
    int32_t ends_item;
  };

  const Phase &phase;
  Lane lane;
  Span stint;
  int32_t first_col;
  Step step;

  // Of a lane's sums, as multiply_add orders them.
  MG_DEVICE int32_t token_of(int block, int i) const {
    return block * MMA_COLUMNS + 2 * (int32_t)lane.in_row + i % 2;
  }

  // The last window may reach past the end of k.
  MG_DEVICE bool has_cols(int32_t col) const { return first_col + col < (int32_t)phase.tiling.k; }

  MG_DEVICE void load(int32_t number) {
    if (number >= stint.end)
      return;
    const mg_divisor strip_steps = phase.tiling.window_steps;
    const int32_t strip_number = mg_quotient(number, strip_steps);
    const int32_t within = number - strip_number * strip_steps.value;
    const Strip strip = phase.strip(strip_number);
    step.live = strip.live;
    step.col = within * Tile::STEP_K;
    step.ends_item = strip.ends_item && within + 1 == strip_steps.value;
    if (has_cols(step.col))
      step.tile.load(
          phase.tiling,
          {phase.roster.live[strip.live], (uint32_t)strip.row, (uint32_t)(first_col + step.col)},
          lane);
  }

  // A token that did not choose the expert multiplies some other's inputs, and is left out.
  MG_DEVICE void multiply(const Inputs<Phase> &inputs, float (&sums)[BLOCKS][4]) const {
    constexpr int GROUP_PARTS = Tile::SCALE_K / PART_K;
    const uint4 *columns[BLOCKS];
#pragma unroll
    for (int block = 0; block < BLOCKS; block++) {
      const int32_t row = phase.row_of(step.live, block * MMA_COLUMNS + (int32_t)lane.row);
      columns[block] = inputs.values(mg_max(row, 0), step.col) + lane.in_row;
    }
    float scaled[BLOCKS][4] = {};
#pragma unroll
    for (int group = 0; group < Tile::STEP_K / Tile::SCALE_K; group++) {
      // Without this branch ptxas starts all of a long tile's groups at once, and spills.
      if (group * Tile::SCALE_K == MG_GROUP_K && !has_cols(step.col + MG_GROUP_K))
        break;
      float products[BLOCKS][4] = {};
#pragma unroll
      for (int part = group * GROUP_PARTS; part < (group + 1) * GROUP_PARTS; part++) {
        const EightValues top = step.tile.widen(0, part), bottom = step.tile.widen(1, part);
#pragma unroll
        for (int block = 0; block < BLOCKS; block++) {
          const uint4 eight = columns[block][4 * part];
          multiply_add(products[block], top.fours[0], bottom.fours[0], {eight.x, eight.y});
          multiply_add(products[block], top.fours[1], bottom.fours[1], {eight.z, eight.w});
        }
      }
#pragma unroll
      for (int i = 0; i < 4 * BLOCKS; i++)
        scaled[i / 4][i % 4] +=
            step.tile.scale(phase.tiling, i % 4 / 2, group) * products[i / 4][i % 4];
    }
#pragma unroll
    for (int i = 0; i < 4 * BLOCKS; i++) {
      const int32_t row = phase.row_of(step.live, token_of(i / 4, i));
      const float term = inputs.factor(mg_max(row, 0), step.col) * scaled[i / 4][i % 4];
      sums[i / 4][i % 4] += Phase::IS_UP || row >= 0 ? term : 0;
    }
  }

  // Later windows add to what the first has left.
  MG_DEVICE void leave(float (&sums)[BLOCKS][4], Partials partials, int32_t number) const {
#pragma unroll
    for (int i = 0; i < 2 * BLOCKS; i++) {
      float *both = sums[i / 2] + i % 2;
      if (const int32_t token = token_of(i / 2, i); token < partials.tokens) {
        float *to = &partials.at(number, token, (int32_t)lane.row);
        const float2 earlier = {to[0], to[OCTET]};
        to[0] = first_col ? earlier.x + both[0] : both[0];
        to[OCTET] = first_col ? earlier.y + both[2] : both[2];
      }
      both[0] = both[2] = 0;
    }
  }

  MG_DEVICE void run(const Inputs<Phase> &inputs, Partials partials, int32_t first_item,
                     int32_t warp) {
    if (stint.begin >= stint.end)
      return;
    int32_t item =
        phase.strip(mg_quotient(stint.begin, phase.tiling.window_steps)).item - first_item;
    float sums[BLOCKS][4] = {};
#pragma unroll 1
    for (int32_t number = stint.begin;; load(number)) {
      if (has_cols(step.col))
        multiply(inputs, sums);
      const bool is_last = ++number == stint.end;
      if (step.ends_item || is_last)
        leave(sums, partials, item + warp);
      if (step.ends_item) {
        partials.spans[item].end = item + warp + 1;
        partials.spans[item + 1].begin = item + warp + 1 + is_last;
        item++;
      }
      if (is_last)
        return;
    }
  }
};

#endif

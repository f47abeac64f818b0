// A warp streams its tiles through a ring of its own, and multiplies them as they come.
//
// Weights are the 16 rows of an FP16 MMA, and tokens its columns. Inputs travel with their tile.
// Each row of them gets a power of two that fits its 128 values to FP16's range.
#ifndef MG_KERNELS_DECODE_STREAM_CUH
#define MG_KERNELS_DECODE_STREAM_CUH

#include "kernels/cuda/vectors.cuh"
#include "kernels/decode/rounds.cuh"

constexpr int RING_BYTES = 12800; // Two steps of 8-bit weights with 16 tokens, or five with one.
constexpr int MOST_DEPTH = 6;
constexpr int PREFETCHED_STEPS = 4;
constexpr int MMA_COLUMNS = 8;

using InputRow = uint2[32]; // Four values in each.
using PartialColumn = float[TILE_ROWS];

struct __align__(16) WarpMemory {
  uint8_t ring[RING_BYTES];
  float scales[2][OCTET][PARTS];       // Of the current step,
  float factors[MG_ONE_LAUNCH_TOKENS]; // and its inputs', by column.
};

// A step in the ring. The rows of its inputs follow it.
template <class Format>
struct __align__(16) Step {
  typename Format::Staged octets[2];

  MG_DEVICE InputRow &inputs(int32_t row) { return ((InputRow *)(this + 1))[row]; }
};

// Odd rows have their parts permuted, against bank conflicts.
MG_DEVICE uint32_t swizzled_four(uint32_t four, uint32_t row) {
  return four ^ row % 2 * 8;
}

// Calls visit(rank, number) for each bit that is set.
template <class Visit>
MG_DEVICE void for_each_bit(uint32_t bits, Visit visit) {
#pragma unroll 1
  for (int32_t rank = 0; bits; bits &= bits - 1, rank++)
    visit(rank, __ffs((int32_t)bits) - 1);
}

struct Copier {
  template <int PIECE>
  MG_DEVICE void move(void *to, const void *from, uint32_t bytes) const {
    copy_async<PIECE>(to, from, bytes);
  }
};

struct Prefetcher {
  template <int PIECE>
  MG_DEVICE void move(void *, const void *from, uint32_t) const {
    prefetch_to_l2(from);
  }
};

// Walks a warp's tiles, ahead of their use.
template <class Format>
struct Loader {
  const Phase &phase;
  const Roster &roster;
  Cursor at;
  bool is_located = false;
  typename Format::Octet octets[2] = {};

  template <class Mover>
  MG_DEVICE void move_weights(Mover mover, Step<Format> &to) {
#pragma unroll
    for (int i = 0; i < 2; i++) {
      if (!is_located)
        octets[i] =
            Format::locate(phase.gemm(), roster.live[at.live].expert, phase.first_row(at.rows, i));
      Format::move(mover, phase.gemm(), octets[i], at.k, to.octets[i]);
    }
  }

  MG_DEVICE void copy_inputs(Step<Format> &to) const {
    const mg_one_launch &job = phase.job;
    const LiveExpert live = roster.live[at.live];
    const int32_t k = phase.gemm().k;
    const int32_t col = at.k + 4 * (int32_t)lane_id();
    for_each_bit(live.tokens, [&](int32_t row, int32_t token) {
      const uint16_t *from =
          phase.is_up ? (const uint16_t *)job.layer.input.data + token * job.layer.input.stride
                      : job.activations + (int64_t)roster.serving[live.leader][token] * k;
      copy_async<sizeof(uint2)>(&to.inputs(row)[lane_id()], from + mg_min(col, k - 4),
                                col < k ? sizeof(uint2) : 0);
    });
  }

  MG_DEVICE void advance() {
    phase.advance(at);
    is_located = at.k > 0;
  }
};

// Turns a row of inputs into FP16 where it lies. Returns what they must be multiplied by.
template <class Format>
MG_DEVICE float fit_row(InputRow &inputs, uint32_t row, mg_type type) {
  constexpr uint32_t BIAS = 127;
  constexpr uint32_t TOP = 14; // The largest value gets this exponent.
  const uint2 bits = inputs[lane_id()];
  const float2 low = type == MG_FP16 ? unpack_pair<MG_FP16>(bits.x) : unpack_pair<MG_BF16>(bits.x);
  const float2 high = type == MG_FP16 ? unpack_pair<MG_FP16>(bits.y) : unpack_pair<MG_BF16>(bits.y);
  const float largest =
      fmaxf(fmaxf(fabsf(low.x), fabsf(low.y)), fmaxf(fabsf(high.x), fabsf(high.y)));
  const uint32_t exponent =
      mg_clamp((int32_t)(warp_max(__float_as_uint(largest)) >> 23), TOP + 1, 2 * BIAS);
  const float up = __uint_as_float((2 * BIAS + TOP - exponent) << 23);
  const float fitted[] = {low.x * up, low.y * up, high.x * up, high.y * up};
  __syncwarp();
  inputs[swizzled_four(Format::input_place(lane_id()), row)] = {round_pair<MG_FP16>(fitted),
                                                                round_pair<MG_FP16>(fitted + 2)};
  return __uint_as_float((exponent - TOP) << 23);
}

// Fits the inputs of a step that has come, and fills in the scales and factors.
template <class Format>
MG_DEVICE void prepare_step(const Phase &phase, const Roster &roster, Cursor at, Step<Format> &step,
                            WarpMemory &memory) {
  const LiveExpert live = roster.live[at.live];
  const bool is_past_end = at.k + lane_part() * PART_K >= phase.gemm().k;
#pragma unroll
  for (int i = 0; i < 2; i++) {
    const float scale =
        Format::scale(phase.gemm(), live.expert, phase.first_row(at.rows, i), at.k, step.octets[i]);
    memory.scales[i][lane_row()][lane_part()] = is_past_end ? 0 : scale;
  }
  const mg_type type = phase.is_up ? phase.job.layer.input.type : MG_BF16;
  for_each_bit(phase.live_columns(live.tokens), [&](int32_t row, int32_t column) {
    const float factor = fit_row<Format>(step.inputs(row), row, type);
    if (lane_id() == 0)
      memory.factors[column] =
          phase.is_up ? factor : factor * roster.total_weights[roster.serving[live.leader][column]];
  });
}

// A lane's sums, by 8 columns, and as multiply_halves orders them.
struct Sums {
  float at[MG_ONE_LAUNCH_TOKENS / MMA_COLUMNS][4];
};

MG_DEVICE int32_t column_of(int block, int i) {
  return block * MMA_COLUMNS + 2 * lane_part() + i % 2;
}

// A column that is not live multiplies some other's inputs, and is left out of the sums.
template <class Format, int BLOCKS>
MG_DEVICE void multiply_step(Step<Format> &step, uint32_t columns, const WarpMemory &memory,
                             Sums &sums) {
  float scaled[BLOCKS][4] = {};
#pragma unroll
  for (int part = 0; part < PARTS; part++) {
    const EightHalves top = Format::widen(step.octets[0], part);
    const EightHalves bottom = Format::widen(step.octets[1], part);
#pragma unroll
    for (int block = 0; block < BLOCKS; block++) {
      const uint32_t row =
          mg_max(__popc(columns & ((2U << (block * MMA_COLUMNS + lane_row())) - 1)) - 1, 0);
      const uint4 eight =
          (const uint4 &)step.inputs((int32_t)row)[swizzled_four(8 * part + 2 * lane_part(), row)];
      float products[4] = {};
      multiply_halves(products, top.fours[0], bottom.fours[0], {eight.x, eight.y});
      multiply_halves(products, top.fours[1], bottom.fours[1], {eight.z, eight.w});
#pragma unroll
      for (int i = 0; i < 4; i++)
        scaled[block][i] =
            fmaf(memory.scales[i / 2][lane_row()][part], products[i], scaled[block][i]);
    }
  }
#pragma unroll
  for (int block = 0; block < BLOCKS; block++)
#pragma unroll
    for (int i = 0; i < 4; i++)
      if (columns >> column_of(block, i) & 1)
        sums.at[block][i] =
            fmaf(memory.factors[column_of(block, i)], scaled[block][i], sums.at[block][i]);
}

MG_DEVICE void leave_partial(const Sums &sums, int32_t columns, PartialColumn *to) {
#pragma unroll
  for (int block = 0; block < MG_ONE_LAUNCH_TOKENS / MMA_COLUMNS; block++)
#pragma unroll
    for (int i = 0; i < 4; i++)
      if (column_of(block, i) < columns)
        to[column_of(block, i)][i / 2 * OCTET + lane_row()] = sums.at[block][i];
}

template <int DEPTH = MOST_DEPTH>
MG_DEVICE void wait_for_oldest(int32_t depth) {
  if (depth == DEPTH)
    wait_for_copies<DEPTH - 1>();
  else if constexpr (DEPTH > 1)
    wait_for_oldest<DEPTH - 1>(depth);
}

// The first `depth` turns only fill the ring, and the last only drain it.
template <class Format>
MG_DEVICE void stream_tiles(const Phase &phase, const Roster &roster, Stint stint,
                            WarpMemory &memory, PartialColumn *partials) {
  const int32_t step_bytes =
      (int32_t)(sizeof(Step<Format>) + phase.crowd.most_rows * sizeof(InputRow));
  const int32_t depth = mg_min(mg_div(RING_BYTES, step_bytes), MOST_DEPTH);
  Loader<Format> loader = {phase, roster, stint.first};
  Cursor at = stint.first;
  Sums sums = {};
#pragma unroll 1
  for (int32_t turn = -depth, place = 0; turn < stint.steps;
       turn++, place = place + 1 < depth ? place + 1 : 0) {
    Step<Format> &step = (Step<Format> &)memory.ring[(uint32_t)(place * step_bytes)];
    if (turn >= 0) {
      const uint32_t columns = phase.live_columns(roster.live[at.live].tokens);
      wait_for_oldest(depth);
      __syncwarp();
      prepare_step(phase, roster, at, step, memory);
      __syncwarp();
      if (columns >> MMA_COLUMNS)
        multiply_step<Format, 2>(step, columns, memory, sums);
      else
        multiply_step<Format, 1>(step, columns, memory, sums);
      if (phase.advance(at) || turn + 1 == stint.steps) {
        leave_partial(sums, phase.columns(),
                      &partials[(uint32_t)(stint.partial++ * phase.columns())]);
        sums = {};
      }
      __syncwarp();
    }
    if (turn + depth < stint.steps) {
      loader.move_weights(Copier{}, step);
      loader.copy_inputs(step);
      loader.advance();
    }
    commit_copies();
  }
}

// Keeps memory busy while the CTAs wait for one another's activations.
template <class Format>
MG_DEVICE void prefetch_tiles(const Phase &phase, const Roster &roster, Stint stint,
                              WarpMemory &memory) {
  Loader<Format> loader = {phase, roster, stint.first};
#pragma unroll 1
  for (int32_t turn = 0; turn < mg_min(stint.steps, PREFETCHED_STEPS); turn++, loader.advance())
    loader.move_weights(Prefetcher{}, (Step<Format> &)memory.ring);
}

#endif

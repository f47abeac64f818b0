// Adds up a round's partial sums, in a fixed order, and makes activations or output of them.
// Half a warp takes a column of an item, with a lane for each row.
#ifndef MG_KERNELS_DECODE_EPILOGUE_CUH
#define MG_KERNELS_DECODE_EPILOGUE_CUH

#include "kernels/decode/stream.cuh"
#include "kernels/stages/activate.cuh"

// Zero if the matrix is absent.
MG_DEVICE float value_at(const mg_matrix &matrix, int32_t row, int32_t col) {
  return matrix.data ? mg_scale_value(matrix.data, matrix.type, row * matrix.stride + col) : 0;
}

MG_DEVICE uint16_t round_value(float value, mg_type type) {
  const float pair[] = {value, 0};
  return (uint16_t)(type == MG_FP16 ? round_pair<MG_FP16>(pair) : round_pair<MG_BF16>(pair));
}

MG_DEVICE float activate_value(const mg_activation &how, float gate, float up) {
  Vector gates = {{gate}};
  Vector ups = {{up}};
  bend_gate(how, how.curve, gates);
  bend_up(how, how.curve, ups);
  return gates.at[0] * (how.gating == MG_UNGATED ? 1 : ups.at[0] + how.up_offset);
}

struct RowSum {
  int32_t item;
  int32_t column;
  int32_t row; // Of the tile.
  float value;
};

// For a whole warp. Only lanes that `store` leave anything.
MG_DEVICE void finish_activation(const Phase &phase, const Roster &roster, RowSum sum, bool store) {
  const mg_activation &how = phase.job.layer.activation;
  const Cursor at = phase.cursor(sum.item, 0);
  const LiveExpert live = roster.live[at.live];
  const int32_t w13_row = phase.first_row(at.rows, sum.row / OCTET) + sum.row % OCTET;
  const float gate = sum.value + value_at(how.bias, live.expert, w13_row);
  const int32_t up_bit = how.gating == MG_STACKED ? OCTET : how.gating == MG_ALTERNATING;
  const float activation = activate_value(how, gate, __shfl_xor_sync(ALL_LANES, gate, up_bit));
  for_each_bit(store && !(sum.row & up_bit) ? live.tokens : 0, [&](int32_t column, int32_t token) {
    if (column == sum.column)
      phase.job.activations[(int64_t)roster.serving[live.leader][token] * how.width +
                            (w13_row >> (how.gating == MG_ALTERNATING))] =
          round_value(activation, MG_BF16);
  });
}

MG_DEVICE void finish_output(const mg_layer &layer, const Roster &roster, RowSum sum) {
  const int32_t token = sum.column;
  const int32_t col = sum.item * TILE_ROWS + sum.row;
  const int32_t top_k = layer.router.top_k;
  for (int32_t slot = token * top_k; layer.bias.data && slot < (token + 1) * top_k; slot++)
    if (roster.slot_experts[slot] >= 0)
      sum.value = fmaf(roster.slot_weights[slot],
                       value_at(layer.bias, roster.slot_experts[slot], col), sum.value);
  layer.output[token * layer.output_stride + col] =
      round_value(sum.value + value_at(layer.addend, token, col), layer.output_type);
}

// For all workers.
MG_DEVICE void finish_round(const Phase &phase, const Roster &roster, Round round,
                            const PartialColumn *partials) {
  const int32_t columns = phase.columns();
  const int32_t count = round.items * columns;
#pragma unroll 1
  for (int32_t first = (int32_t)threadIdx.x / 32 * 2; first < count; first += 2 * WARPS) {
    const int32_t mine = first + (int32_t)lane_id() / TILE_ROWS;
    const int32_t item = mg_div(mg_min(mine, count - 1), columns);
    RowSum sum = {round.first_item + item, mg_min(mine, count - 1) - item * columns,
                  (int32_t)lane_id() % TILE_ROWS, 0};
    const Span span = round.partials(phase, item);
    for (int32_t partial = span.begin; partial < span.end; partial++)
      sum.value += partials[partial * columns + sum.column][sum.row];
    if (phase.is_up)
      finish_activation(phase, roster, sum, mine < count);
    else if (mine < count)
      finish_output(phase.job.layer, roster, sum);
  }
}

#endif

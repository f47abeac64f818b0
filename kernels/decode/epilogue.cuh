// Adds up a round's partial sums, in a fixed order, and makes activations or output of them.
// Half a warp takes a token of an item, with a lane for each row.
#ifndef MG_KERNELS_DECODE_EPILOGUE_CUH
#define MG_KERNELS_DECODE_EPILOGUE_CUH

#include "kernels/decode/stream.cuh"
#include "kernels/stages/activate.cuh"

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
  int32_t token;
  int32_t row; // Of the tile.
  float value;
};

// For half a warp.
MG_DEVICE void finish(const Phase<MG_UP_PHASE> &phase, RowSum sum) {
  const mg_activation &how = phase.params.layer.activation;
  const Strip strip = phase.strip(sum.item);
  const int32_t slot = phase.roster.slots[strip.live][sum.token];
  if (slot == NO_SLOT)
    return;
  const auto row =
      (int32_t)(strip.row + sum.row / OCTET * phase.tiling.octet_pitch + sum.row % OCTET);
  const float gate = sum.value + mg_value_at(&how.bias, phase.roster.live[strip.live], row);
  const int32_t up_bit = how.gating == MG_STACKED ? OCTET : how.gating == MG_ALTERNATING;
  const float up = __shfl_xor_sync(0xFFFFU << (lane_id() & TILE_ROWS), gate, up_bit);
  auto *activations = (uint16_t *)bits_at(phase.params.tilings[MG_DOWN_PHASE].inputs, slot, 0);
  if (!(sum.row & up_bit))
    activations[row >> (how.gating == MG_ALTERNATING)] =
        round_value(activate_value(how, gate, up), MG_BF16);
}

MG_DEVICE void finish(const Phase<MG_DOWN_PHASE> &phase, RowSum sum) {
  const mg_layer &layer = phase.params.layer;
  const Roster &roster = phase.roster;
  const int32_t col = sum.item * TILE_ROWS + sum.row;
  const int32_t top_k = layer.router.top_k;
#pragma unroll 1
  for (int32_t slot = sum.token * top_k; layer.bias.data && slot < (sum.token + 1) * top_k; slot++)
    if (roster.experts[slot] >= 0)
      sum.value += roster.weights[slot] * mg_value_at(&layer.bias, roster.experts[slot], col);
  layer.output[sum.token * layer.output_stride + col] =
      round_value(sum.value + mg_value_at(&layer.addend, sum.token, col), layer.output_type);
}

// For the whole CTA.
template <class Phase>
MG_DEVICE void finish_round(const Phase &phase, Span round, Partials partials, int32_t thread) {
  const int32_t shift = 32 - __clz(partials.tokens - 1); // Half warps go by a power of two of them.
  const int32_t row = thread & (TILE_ROWS - 1);
#pragma unroll 1
  for (int32_t half = mg_div(thread, TILE_ROWS); half < (round.end - round.begin) << shift;
       half += 2 * WARPS) {
    const int32_t item = half >> shift;
    if (const int32_t token = half - (item << shift); token < partials.tokens)
      finish(phase, {round.begin + item, token, row,
                     phase.item_strips ? partials.total(item, token, row) : 0});
  }
}

#endif

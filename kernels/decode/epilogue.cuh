// Adds up a round's partial sums, in a fixed order, and makes activations or output of them.
// Half a warp takes a token of an atom, with a lane for each row.
#ifndef MG_KERNELS_DECODE_EPILOGUE_CUH
#define MG_KERNELS_DECODE_EPILOGUE_CUH

#include "kernels/decode/passes.cuh"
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

// `atom` is within the round, and gate's if there is a pair. `rank` counts its expert's choosers.
MG_DEVICE void finish_activation(const mg_decode_params &params, const Pass &pass, int32_t atom,
                                 int32_t rank, int32_t row) {
  const mg_activation &how = params.layer.activation;
  const Roster &roster = control().roster;
  const Term term = pass.term(params, atom, 0);
  if (rank >= roster.choosers[term.live].count)
    return;
  const uint8_t *rows = roster.choosers[term.live].rows[rank];
  const auto output = [&](int32_t of_atom, int32_t col) {
    return Partials{params}.total(of_atom, rows[MG_UP_PHASE], row) +
           mg_value_at(&how.bias, roster.live[term.live], col);
  };
  const int32_t col = term.row + row, alternates = how.gating == MG_ALTERNATING;
  const float gate = output(atom, col);
  const float up = how.gating == MG_STACKED
                       ? output(atom + 1, col + how.width)
                       : __shfl_xor_sync(0xFFFFU << (lane_id() & MG_ATOM_ROWS), gate, 1);
  auto *activations =
      (uint16_t *)bits_at(params.phases[MG_DOWN_PHASE].inputs, rows[MG_DOWN_PHASE], 0);
  if (!(row & alternates))
    activations[col >> alternates] = round_value(activate_value(how, gate, up), MG_BF16);
}

MG_DEVICE void finish_output(const mg_decode_params &params, const Pass &pass, int32_t atom,
                             int32_t token, int32_t row) {
  const mg_layer &layer = params.layer;
  const Roster &roster = control().roster;
  const int32_t col = (pass.atoms.begin + atom) * MG_ATOM_ROWS + row;
  const int32_t top_k = layer.router.top_k;
  float sum = Partials{params}.total(atom, token, row);
#pragma unroll 1
  for (int32_t slot = token * top_k; layer.bias.data && slot < (token + 1) * top_k; slot++)
    if (roster.experts[slot] >= 0)
      sum += roster.weights[slot] * mg_value_at(&layer.bias, roster.experts[slot], col);
  layer.output[token * layer.output_stride + col] =
      round_value(sum + mg_value_at(&layer.addend, token, col), layer.output_type);
}

// For the whole CTA. Half warps go by a power of two of tokens.
MG_DEVICE void finish_round(const mg_decode_params &params, const Pass &pass) {
  const auto thread = (int32_t)thread_id_here();
  const int32_t token_shift = 32 - __clz(params.layer.tokens - 1);
  const int32_t pair_shift = params.phases[pass.number].pair_shift;
  const int32_t halves = pass.round_atoms(params) >> pair_shift << token_shift;
  const int32_t row = thread & (MG_ATOM_ROWS - 1);
#pragma unroll 1
  for (int32_t half = mg_div(thread, MG_ATOM_ROWS); half < halves; half += 2 * WARPS) {
    const int32_t item = half >> token_shift, token = half - (item << token_shift);
    if (pass.is_up())
      finish_activation(params, pass, item << pair_shift, token, row);
    else if (token < params.layer.tokens)
      finish_output(params, pass, item, token, row);
  }
}

#endif

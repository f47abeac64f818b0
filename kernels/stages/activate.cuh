// The activation of one vector. w13's epilogue and the separate stage share it, and so their bits.
#ifndef MG_KERNELS_STAGES_ACTIVATE_CUH
#define MG_KERNELS_STAGES_ACTIVATE_CUH

#include "kernels/activation.h"
#include "kernels/stages/quantize.cuh"

// The two vectors of w13's output that make one vector of activations.
struct GateUp {
  uint4 bits[2];
};

// Where they start, if the activations start at `col` and stacked up columns at `first_up`.
MG_DEVICE int2 gate_up_cols(mg_gating gating, int32_t col, int32_t first_up) {
  return gating == MG_ALTERNATING ? make_int2(2 * col, 2 * col + VECTOR_COLS)
                                  : make_int2(col, first_up + col);
}

// An activation's form tells a kernel what it can know of the activation when it is compiled.
template <mg_gating GATING, bool BIASED>
struct Swiglu {
  static MG_DEVICE mg_curve curve(const mg_activation &) { return MG_SILU; }
  static MG_DEVICE mg_gating gating(const mg_activation &) { return GATING; }
  static MG_DEVICE bool biased(const mg_activation &) { return BIASED; }
};

struct AnyActivation {
  static MG_DEVICE mg_curve curve(const mg_activation &how) { return how.curve; }
  static MG_DEVICE mg_gating gating(const mg_activation &how) { return how.gating; }
  static MG_DEVICE bool biased(const mg_activation &how) { return how.bias.data; }
};

template <class Function>
MG_DEVICE void transform(Vector &vector, Function function) {
#pragma unroll
  for (float &value : vector.at)
    value = function(value);
}

// Of factor * x.
MG_DEVICE float sigmoid(float factor, float x) {
  constexpr float LOG2_E = 1.44269504F;
  return approximate_reciprocal(1 + approximate_exp2(-LOG2_E * factor * x));
}

MG_DEVICE void cap_softly(Vector &vector, float limit) {
  const float reciprocal = make_divisor(limit).reciprocal;
  if (isfinite(limit))
    transform(vector, [&](float x) { return limit * tanhf(x * reciprocal); });
}

// These two turn gate and up into their factors of the activation.
MG_DEVICE void bend_gate(const mg_activation &how, mg_curve curve, Vector &gate) {
  if (curve == MG_SILU) {
    transform(gate, [&](float g) { return at_most(g, how.limit); });
    transform(gate, [&](float m) { return m * sigmoid(how.alpha, m); });
  } else if (curve == MG_GELU_TANH) {
    transform(gate, [](float g) {
      return g * sigmoid(fmaf((float)MG_GELU_CUBIC * g, g, (float)MG_GELU_LINEAR), g);
    });
  } else if (curve == MG_SQUARED_RELU) {
    transform(gate, [](float g) { return larger(g, 0) * larger(g, 0); });
  } else if (curve == MG_CAPPED_SILU) {
    transform(gate, [&](float g) { return at_most(g * sigmoid(1, g), how.limit); });
  } else if (curve == MG_GELU) {
    transform(gate, [](float g) { return g / 2 * (1 + erff(g * (float)M_SQRT1_2)); });
  } else {
    const Vector plain = gate;
    cap_softly(gate, how.limit);
#pragma unroll
    for (int i = 0; i < VECTOR_COLS; i++)
      gate.at[i] *= sigmoid(1, plain.at[i]);
  }
}

MG_DEVICE void bend_up(const mg_activation &how, mg_curve curve, Vector &up) {
  if (curve == MG_SITU)
    cap_softly(up, how.up_limit);
  else
    transform(up, [&](float u) { return within(u, how.limit); });
}

MG_DEVICE float row_weight(const mg_activation &how, int32_t row) {
  return how.row_weights ? how.row_weights[row] : 1;
}

MG_DEVICE void split_alternating(Vector &first, Vector &second) {
  const Vector both[2] = {first, second};
#pragma unroll
  for (int i = 0; i < VECTOR_COLS; i++) {
    const float *pair = both[2 * i / VECTOR_COLS].at + 2 * i % VECTOR_COLS;
    first.at[i] = pair[0];
    second.at[i] = pair[1];
  }
}

// `expert` and `col` matter only with a bias.
template <class Form>
MG_DEVICE Vector activate_vector(const mg_activation &how, const GateUp &gate_up, float weight,
                                 int32_t expert, int32_t col) {
  const mg_gating gating = Form::gating(how);
  const int2 cols = gate_up_cols(gating, col, how.width);
  Vector gate = unpack_vector<MG_BF16>(gate_up.bits[0]);
  Vector up = unpack_vector<MG_BF16>(gate_up.bits[1]);
  if (Form::biased(how))
    add_vector(gate, 1, how.bias, expert, cols.x);
  if (Form::biased(how) && gating != MG_UNGATED)
    add_vector(up, 1, how.bias, expert, cols.y);
  if (gating == MG_ALTERNATING)
    split_alternating(gate, up);
  bend_gate(how, Form::curve(how), gate);
  if (gating == MG_UNGATED) {
    transform(gate, [&](float g) { return g * weight; });
    return gate;
  }
  bend_up(how, Form::curve(how), up);
#pragma unroll
  for (int i = 0; i < VECTOR_COLS; i++)
    gate.at[i] *= fmaf(up.at[i], weight, how.up_offset * weight);
  return gate;
}

MG_DEVICE void store_16_bits(const mg_quantized &to, int32_t row, int32_t col,
                             const Vector &vector) {
  *(uint4 *)((uint16_t *)to.values + row * to.stride + col) =
      to.rule.type == MG_FP16 ? round_vector<MG_FP16>(vector) : round_vector<MG_BF16>(vector);
}

// Activations are approximate anyway, so the scale's reciprocal serves without a correction.
MG_DEVICE QuantizedVector quantize_activations(mg_type type, Vector vector, Divisor scale) {
  transform(vector, [&](float value) { return value * scale.reciprocal; });
  return {round_scaled(type, vector), scale.value};
}

#endif

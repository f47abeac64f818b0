// A window of a phase's inputs in shared memory: a row for each token going up, and for each slot
// going down. Most weights widen to FP16 in fewer instructions than to BF16, so inputs become FP16.
//
// A fit is 256 values of a row, which a warp then scales by the power of two that suits FP16's
// range. Its factor undoes that, and going down also has the slot's router weight.
#ifndef MG_KERNELS_DECODE_INPUTS_CUH
#define MG_KERNELS_DECODE_INPUTS_CUH

#include "kernels/decode/passes.cuh"

static_assert(MG_FITTED_COLS == WARP_COLS);

// Returns what the values must then be multiplied by.
MG_DEVICE float fit_to_fp16(Vector &values) {
  constexpr int32_t BIAS = 127;
  constexpr int32_t TOP = 14; // The largest value gets this exponent.
  float largest = 0;
  for (const float value : values.at)
    largest = fmaxf(largest, fabsf(value));
  const int32_t exponent =
      mg_clamp((int32_t)(warp_max(__float_as_uint(largest)) >> 23), TOP + 1, 2 * BIAS);
  const float up = __int_as_float((2 * BIAS + TOP - exponent) << 23);
  transform(values, [&](float value) { return value * up; });
  return __int_as_float((exponent - TOP) << 23);
}

template <class Format>
struct Fit {
  static constexpr int BYTES = mg_fit_bytes(Format::WEIGHTS);

  uint4 values[32];
  float factor;
  uint8_t padding[BYTES - sizeof values - sizeof factor];

  // All rows' first come first.
  static MG_DEVICE Fit *at(const mg_decode_params &params, uint32_t number) {
    return (Fit *)shared_memory(params.layout.inputs_at) + number;
  }
};

// The fits of a pass that one of several warps takes.
template <class Format>
struct Fetcher {
  static constexpr int BATCH = 3; // Fits that are scaled together, to overlap their latencies.

  const mg_decode_params &params;
  const Pass &pass;
  int32_t first;
  int32_t warps;
  mg_divisor rows = params.phases[pass.number].input_rows;
  int32_t count = rows.value * mg_div(params.layout.window_cols[pass.number], MG_FITTED_COLS);
  uint32_t lane = lane_id_here();

  // Past the end of k, and for slots that do not serve, there are zeros.
  MG_DEVICE void copy() const {
    const mg_matrix from = params.phases[pass.number].inputs;
    const int32_t cols = params.phases[pass.number].weights.shape.k;
#pragma unroll 1
    for (int32_t number = first; number < count; number += warps) {
      const int32_t along = mg_quotient(number, rows), row = number - along * rows.value;
      const int32_t col = pass.first_col + along * MG_FITTED_COLS + VECTOR_COLS * (int32_t)lane;
      Fit<Format> &fit = *Fit<Format>::at(params, number);
      copy_chunk_if(true, shared_address(&fit.values[lane]), bits_at(from, row, col),
                    col >= cols || (!pass.is_up() && control().roster.experts[row] < 0));
      if (lane == 0)
        fit.factor = pass.is_up() ? 1 : control().roster.weights[row];
    }
  }

  MG_DEVICE void scale() const {
    const bool is_fp16 = params.phases[pass.number].inputs.type == MG_FP16;
#pragma unroll 1
    for (int32_t number = first; number < count; number += BATCH * warps) {
      Fit<Format> *fits[BATCH];
      Vector vectors[BATCH];
      float factors[BATCH];
#pragma unroll
      for (int i = 0; i < BATCH; i++) { // Past the last, it repeats the first.
        fits[i] = Fit<Format>::at(params, number + (number + i * warps < count ? i * warps : 0));
        const uint4 bits = fits[i]->values[lane];
        vectors[i] = is_fp16 ? unpack_vector<MG_FP16>(bits) : unpack_vector<MG_BF16>(bits);
        factors[i] = lane == 0 ? fits[i]->factor : 0;
      }
#pragma unroll
      for (int i = 0; i < BATCH; i++) {
        factors[i] *= fit_to_fp16(vectors[i]);
        fits[i]->values[lane] = round_vector<MG_FP16>(vectors[i]);
        if (lane == 0)
          fits[i]->factor = factors[i];
      }
    }
  }

  MG_DEVICE void run() const {
    copy();
    wait_for_copies();
    if constexpr (Format::INPUT == MG_FP16)
      scale();
  }
};

#endif

// A phase's inputs in shared memory, as FP16. Weights widen to that in a quarter of the
// instructions that BF16 would take.
//
// A fit is 256 values of a row, which a warp scales by the power of two that suits FP16's range.
// Its factor undoes that, and going down also has the slot's router weight.
#ifndef MG_KERNELS_DECODE_INPUTS_CUH
#define MG_KERNELS_DECODE_INPUTS_CUH

#include "kernels/decode/rounds.cuh"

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

template <class Phase>
struct Inputs {
  const Phase &phase;
  uint8_t *memory;
  uint32_t lane;

  MG_DEVICE uint4 *values(int32_t row, int32_t col) const {
    return (uint4 *)(memory + (uint32_t)(row * phase.tiling.row_bytes + 2 * col));
  }

  MG_DEVICE float &factor(int32_t row, int32_t col) const {
    float *all = (float *)(memory + phase.params.factors_at);
    return all[row * phase.tiling.window_fits.value + mg_div(col, MG_FITTED_COLS)];
  }

  // Calls visit(row, col) for this warp's fits. The clerk is busy, and has none.
  template <class Visit>
  MG_DEVICE void for_my_fits(int32_t warp, Visit visit) const {
    const mg_divisor fits = phase.tiling.window_fits;
#pragma unroll 1
    for (int32_t fit = CLERK - 1 - warp; warp != CLERK && fit < phase.rows() * fits.value;
         fit += CLERK)
      if (const int32_t row = mg_quotient(fit, fits); phase.uses_row(row))
        visit(row, (fit - row * fits.value) * MG_FITTED_COLS);
  }

  // Starts to copy a window. Past the end of k it has zeros.
  MG_DEVICE void copy(int32_t first_col, int32_t warp) const {
    for_my_fits(warp, [&](int32_t row, int32_t col) {
      const int32_t mine = first_col + col + VECTOR_COLS * (int32_t)lane;
      copy_async(values(row, col) + lane, bits_at(phase.tiling.inputs, row, mine),
                 mine >= (int32_t)phase.tiling.k);
    });
  }

  template <class Format>
  MG_DEVICE void fit(int32_t warp) const {
    wait_for_all_copies();
    for_my_fits(warp, [&](int32_t row, int32_t col) {
      const uint4 bits = values(row, col)[lane];
      const bool is_fp16 = Phase::IS_UP && phase.tiling.inputs.type == MG_FP16;
      Vector mine = is_fp16 ? unpack_vector<MG_FP16>(bits) : unpack_vector<MG_BF16>(bits);
      factor(row, col) = fit_to_fp16(mine) * (Phase::IS_UP ? 1 : phase.roster.weights[row]);
      const uint4 fitted = round_vector<MG_FP16>(mine);
      uint2 *fours = (uint2 *)values(row, col);
      __syncwarp();
      fours[Format::input_place(2 * lane)] = {fitted.x, fitted.y};
      fours[Format::input_place(2 * lane + 1)] = {fitted.z, fitted.w};
    });
  }
};

#endif

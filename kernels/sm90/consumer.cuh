// What a consumer does with one job: it multiplies in the mainloop for the job's height, and ends
// in the code that the height's class shares. See geometry.h for both.
#ifndef MG_KERNELS_SM90_CONSUMER_CUH
#define MG_KERNELS_SM90_CONSUMER_CUH

#include "kernels/sm90/channel_scales.cuh"
#include "kernels/sm90/epilogue.cuh"
#include "kernels/sm90/integer_mainloop.cuh"
#include "kernels/sm90/packed_mainloop.cuh"
#include "kernels/sm90/reduce.cuh"
#include "kernels/sm90/wide_mainloop.cuh"

template <class K, int HEIGHT>
MG_DEVICE void run_mainloop(Pipeline<K> &pipe, const mg_gemm &gemm, uint32_t group, int32_t steps,
                            float *sums) {
  if constexpr (K::INPUT == MG_INT8 && K::PARTS == 1)
    if (!pipe.scale_step && steps <= MOST_EXACT_STEPS)
      return multiply_integer_steps<K, HEIGHT>(pipe, group, steps, sums);
  if constexpr (K::decodes(HEIGHT))
    multiply_packed_steps<K, HEIGHT>(pipe, gemm, group, steps, sums);
  else
    multiply_steps<K, HEIGHT>(pipe, group, steps, sums);
}

// Branches, by bisection, to the mainloop for `height`, which lies in [LOW, HIGH].
template <class K, int LOW, int HIGH, int VALUES>
MG_DEVICE void multiply_height(int32_t height, Pipeline<K> &pipe, const mg_gemm &gemm,
                               uint32_t group, int32_t steps, float (&sums)[VALUES]) {
  constexpr int MIDDLE = (LOW + HIGH) / 2 / MG_ROW_STEP * MG_ROW_STEP;
  if constexpr (LOW < HIGH) {
    if (height > MIDDLE)
      multiply_height<K, MIDDLE + MG_ROW_STEP, HIGH>(height, pipe, gemm, group, steps, sums);
    else
      multiply_height<K, LOW, MIDDLE>(height, pipe, gemm, group, steps, sums);
  } else {
    run_mainloop<K, LOW>(pipe, gemm, group, steps, sums);
    clear_registers<VALUES - Bands<K, LOW>::VALUES>(sums + Bands<K, LOW>::VALUES);
  }
}

// MXFP4's steps that fold come in runs, between those with an outlying group.
template <class K, int LOW, int TOP, int VALUES>
MG_DEVICE void multiply_job(int32_t height, Pipeline<K> &pipe, const mg_gemm &gemm, uint32_t group,
                            const mg_slice &slice, float (&sums)[VALUES]) {
  if constexpr (K::FOLDED) {
#pragma unroll 1
    for (int32_t step = warp_uniform(slice.begin); step < warp_uniform(slice.end);) {
      const int32_t run = count_folding_steps(pipe, group, step, slice.end);
      if (run)
        multiply_height<K, LOW, TOP>(height, pipe, gemm, group, run, sums);
      else if constexpr (!K::decodes(TOP))
        multiply_wide_step<K, TOP>(height, pipe, gemm, group, step, sums);
      else
        multiply_packed_wide_step<K, TOP>(height, pipe, group, sums);
      step += mg_max(run, 1);
    }
  } else {
    multiply_height<K, LOW, TOP>(height, pipe, gemm, group, warp_uniform(slice.end - slice.begin),
                                 sums);
  }
}

// For a job of the height class [LOW, TOP]. Returns where in the ring it staged the first panel.
template <class K, int LOW, int TOP>
MG_DEVICE uint32_t consume_job(int32_t height, Pipeline<K> &pipe, uint32_t group,
                               const mg_sm90_params &params) {
  const mg_slice &slice = pipe.job_slot().job.slice;
  float sums[Bands<K, TOP>::VALUES] = {};
  multiply_job<K, LOW, TOP>(height, pipe, params.gemm, group, slice, sums);
  if (has_constant_scales<K>(params))
    pipe.next_scales(1);
  if constexpr (K::K_GROUPS > 1)
    add_k_groups(pipe.control(), group, sums);
  const bool split = warp_uniform(slice.peers) > 1;
  const bool complete = owns_sums<K>(group) &&
                        (!split || add_slices<TOP - LOW>(pipe, params, slice, TOP - height, sums));
  if (K::FOLDED || params.by_channel)
    scale_channels<K, TOP>(pipe, group, sums);
  const uint32_t first_panel = pipe.place(mg_panel_bytes(height));
  if (K::FULL && params.gemm.output_type == MG_FP16)
    stage_output<K, LOW, TOP, MG_FP16>(height, pipe, group, sums, complete);
  else
    stage_output<K, LOW, TOP, MG_BF16>(height, pipe, group, sums, complete);
  return first_panel;
}

// Branches, by bisection, to the height class of `height`. [LOW, HIGH] holds whole classes.
template <class K, int LOW = MG_ROW_STEP, int HIGH = K::ROWS>
MG_DEVICE uint32_t consume_height_class(int32_t height, Pipeline<K> &pipe, uint32_t group,
                                        const mg_sm90_params &params) {
  constexpr int FIRST_TOP = mg_height_class_top(LOW, K::ROWS, K::TALL);
  if constexpr (FIRST_TOP == HIGH) {
    return consume_job<K, LOW, HIGH>(height, pipe, group, params);
  } else {
    constexpr int MIDDLE = mg_tile_height((LOW + HIGH) / 2, K::ROWS, K::TALL);
    constexpr int MIDDLE_TOP = mg_height_class_top(MIDDLE, K::ROWS, K::TALL);
    constexpr int CUT = MIDDLE_TOP < HIGH ? MIDDLE_TOP : FIRST_TOP;
    constexpr int ABOVE = mg_tile_height(CUT + 1, K::ROWS, K::TALL);
    return height > CUT ? consume_height_class<K, ABOVE, HIGH>(height, pipe, group, params)
                        : consume_height_class<K, LOW, CUT>(height, pipe, group, params);
  }
}

#endif

// The activation as a stage of its own, for plans whose w13 does not fuse it.
#include "kernels/stages/activate.cuh"
#include "kernels/stages/entries.h"

constexpr int THREADS = 256;
constexpr int CTAS = 4;

template <class Form, bool QUANTIZES = true>
static __global__ __launch_bounds__(THREADS,
                                    CTAS) void activation(const __grid_constant__ mg_layer layer) {
  const mg_activation &how = layer.activation;
  const int32_t *offsets = layer.tables.offsets;
  let_next_kernel_start();
  acquire_early(); // Dispatch has ended, or w13 had not let this kernel start.
  const int32_t rows = offsets[layer.experts];
  wait_for_earlier_kernels();
  const auto read = [&](int32_t row, int32_t col) {
    const int2 cols = gate_up_cols(Form::gating(how), col, how.width);
    const GateUp gate_up = {
        {*bits_at(layer.gate_up, row, cols.x),
         Form::gating(how) == MG_UNGATED ? uint4{} : *bits_at(layer.gate_up, row, cols.y)}};
    const int32_t expert = Form::biased(how) ? mg_bisect(offsets, layer.experts, row) : 0;
    return activate_vector<Form>(how, gate_up, row_weight(how, row), expert, col);
  };
  const mg_quantizer &rule = how.output.rule;
  if constexpr (!QUANTIZES)
    for_each_warp_tile<WARP_COLS>(whole_grid(), 0, rows, how.width, [&](int32_t row, int32_t col) {
      if (col < how.width)
        store_16_bits(how.output, row, col, read(row, col));
    });
  else
    for_each_scaled_warp_tile<WARP_COLS>(
        rule, rows, how.width, read, [&](int32_t row, int32_t col, float row_scale) {
          const Vector vector = read(row, readable_col(col, how.width));
          const Divisor scale = measure_vector(rule, vector, row_scale);
          if (col < how.width)
            store_quantized(how.output, row, col, quantize_activations(rule.type, vector, scale));
        });
}

mg_stage_entry mg_16_bit_activation_entry(void) {
  return {(const void *)activation<AnyActivation, false>, THREADS, CTAS, WARP_COLS};
}

mg_stage_entry mg_activation_entry(bool swiglu, bool alternating, bool biased) {
  void (*const swiglus[2][2])(mg_layer) = {
      {activation<Swiglu<MG_STACKED, false>>, activation<Swiglu<MG_STACKED, true>>},
      {activation<Swiglu<MG_ALTERNATING, false>>, activation<Swiglu<MG_ALTERNATING, true>>}};
  return {(const void *)(swiglu ? swiglus[alternating][biased] : activation<AnyActivation>),
          THREADS, CTAS, WARP_COLS};
}

// The activation as a stage of its own, for plans whose w13 does not fuse it.
#include "kernels/simt/activate.cuh"
#include "kernels/simt/entries.h"
#include "kernels/simt/strips.cuh"

constexpr int THREADS = 256;
constexpr int CTAS = 5;

template <bool ALTERNATING, bool BIASED>
static __global__ __launch_bounds__(THREADS,
                                    CTAS) void activation(const __grid_constant__ mg_layer layer) {
  const mg_activation &how = layer.activation;
  const int32_t *offsets = layer.tables.offsets;
  let_next_kernel_start();
  const int32_t rows = offsets[layer.experts]; // Dispatch has ended, or w13 had not let this start.
  wait_for_earlier_kernels();
  for_each_strip<WARP_COLS>(whole_grid(), 0, rows, how.width, [&](int32_t row, int32_t col) {
    const int32_t read_col = readable_col(col, how.width);
    const int2 cols = gate_up_cols(ALTERNATING, read_col, how.width);
    const GateUp gate_up = {
        {*bits_at(layer.gate_up, row, cols.x), *bits_at(layer.gate_up, row, cols.y)}};
    const int32_t expert = BIASED ? mg_row_expert(offsets, layer.experts, row) : 0;
    const QuantizedPiece piece =
        activate_piece<ALTERNATING, BIASED>(how, gate_up, row_weight(how, row), expert, read_col);
    if (col < how.width)
      store_quantized(how.output, row, col, piece);
  });
}

mg_simt_entry mg_activation_entry(bool alternating, bool biased) {
  void (*const kernels[2][2])(mg_layer) = {{activation<false, false>, activation<false, true>},
                                           {activation<true, false>, activation<true, true>}};
  return {(const void *)kernels[alternating][biased], THREADS, CTAS, WARP_COLS};
}

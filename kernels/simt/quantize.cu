// The quantizer alone.
#include "kernels/simt/entries.h"
#include "kernels/simt/quantize.cuh"
#include "kernels/simt/strips.cuh"

constexpr int THREADS = 256;
constexpr int CTAS = 6;

template <mg_type TYPE>
static __global__
__launch_bounds__(THREADS, CTAS) void quantize(const __grid_constant__ mg_quantization job) {
  let_next_kernel_start();
  wait_for_earlier_kernels();
  for_each_strip<STRIP_COLS>(whole_grid(), 0, job.rows, job.cols, [&](int32_t row, int32_t col) {
    store_strip(job.output, row, col, job.cols,
                quantize_strip<TYPE>(job.input, row, col, job.cols, job.output.power_of_two));
  });
}

mg_simt_entry mg_quantize_entry(mg_type input) {
  const auto kernel = input == MG_FP32   ? quantize<MG_FP32>
                      : input == MG_FP16 ? quantize<MG_FP16>
                                         : quantize<MG_BF16>;
  return {(const void *)kernel, THREADS, CTAS, STRIP_COLS};
}

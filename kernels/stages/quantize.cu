// The quantizer alone.
#include "kernels/stages/entries.h"
#include "kernels/stages/strips.cuh"

constexpr int THREADS = 256;
constexpr int CTAS = 4;

template <mg_type TYPE>
static __global__
__launch_bounds__(THREADS, CTAS) void quantize(const __grid_constant__ mg_quantization job) {
  let_next_kernel_start();
  wait_for_earlier_kernels();
  quantize_rows<TYPE>(job.input, job.output, job.rows, job.cols, [](int32_t row) { return row; });
}

mg_stage_entry mg_quantize_entry(mg_type input) {
  const auto kernel = input == MG_FP32   ? quantize<MG_FP32>
                      : input == MG_FP16 ? quantize<MG_FP16>
                                         : quantize<MG_BF16>;
  return {(const void *)kernel, THREADS, CTAS, WARP_STRIP_COLS};
}

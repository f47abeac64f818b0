// Fills the segment table, before a GEMM whose segments are too many or too irregular for each CTA
// to find them itself.
#include "kernels/sm90/numbering.cuh"
#include "kernels/sm90/workspace.h"

static MG_DEVICE int32_t list_experts(const mg_sm90_params &params) {
  const mg_routing *routing = &params.gemm.routing;
  for (int32_t expert = (int32_t)threadIdx.x; expert < routing->experts;
       expert += MG_PREPARE_THREADS)
    params.table.segments[expert] = mg_expert_segment(routing, expert);
  return routing->experts;
}

// A bit for each row of the window.
struct EdgeBits {
  uint32_t opens[MG_WINDOW_ROWS / 32];
  uint32_t closes[MG_WINDOW_ROWS / 32];
};

static MG_DEVICE void mark_edges(const mg_sm90_params &params, int32_t words, EdgeBits &bits) {
  const int32_t begin = params.window_begin;
  const int32_t end = params.window_end;
#pragma unroll 8
  for (int32_t word = (int32_t)threadIdx.x / 32; word < words; word += MG_PREPARE_THREADS / 32) {
    const int32_t row = begin + word * 32 + (int32_t)lane_id();
    const mg_edges edges = mg_row_edges(&params.gemm.routing, mg_min(row, end - 1), begin, end);
    const uint32_t opens = __ballot_sync(ALL_LANES, row < end && edges.opens);
    const uint32_t closes = __ballot_sync(ALL_LANES, row < end && edges.closes);
    if (lane_id() == 0) {
      bits.opens[word] = opens;
      bits.closes[word] = closes;
    }
  }
}

// Calls visit(i, bit) for the i-th set bit of `words`. The last thread gets their number back.
template <class Visit>
static MG_DEVICE int32_t visit_bits(const uint32_t *bits, int32_t words, int32_t *warp_totals,
                                    Visit visit) {
  const Span span = my_span<MG_PREPARE_THREADS>(words);
  __syncthreads();
  int32_t count = 0;
  for (int32_t word = span.begin; word < span.end; word++)
    count += __popc(bits[word]);
  int32_t i = sum_before<MG_PREPARE_THREADS>(count, MG_WINDOW_ROWS, warp_totals);
  for (int32_t word = span.begin; word < span.end; word++)
    for (uint32_t left = bits[word]; left; left &= left - 1)
      visit(i++, word * 32 + __ffs((int32_t)left) - 1);
  return i;
}

static MG_DEVICE int32_t list_runs(const mg_sm90_params &params, int32_t *warp_totals) {
  __shared__ EdgeBits bits;
  __shared__ int32_t total;
  const int32_t first_row = params.window_begin;
  const int32_t words = mg_ceil_div(params.window_end - first_row, 32);
  mg_segment *runs = params.table.segments;
  mark_edges(params, words, bits);
  visit_bits(bits.opens, words, warp_totals, [&](int32_t run, int32_t bit) {
    runs[run] = {params.gemm.routing.index[first_row + bit], first_row + bit, 0, false};
  });
  const int32_t count = visit_bits(bits.closes, words, warp_totals, [&](int32_t run, int32_t bit) {
    runs[run].end = first_row + bit + 1;
  });
  if (threadIdx.x == MG_PREPARE_THREADS - 1)
    total = count;
  __syncthreads();
  return total;
}

static __global__
__launch_bounds__(MG_PREPARE_THREADS) void prepare(const __grid_constant__ mg_sm90_params params) {
  __shared__ int32_t warp_totals[MG_PREPARE_THREADS / 32];
  let_next_kernel_start();
  wait_for_earlier_kernels();
  const int32_t segments = params.gemm.routing.layout == MG_ROW_IDS ? list_runs(params, warp_totals)
                                                                    : list_experts(params);
  __syncthreads();
  number_tiles<MG_PREPARE_THREADS>(params, params.tiling, segments, params.table.tiles_before,
                                   warp_totals);
  if (threadIdx.x == 0)
    *params.table.count = segments;
}

const void *mg_sm90_prepare_entry() {
  return (const void *)prepare;
}

// Fills the segment table, before a GEMM whose segments are too many or too irregular for each CTA
// to find them itself.
#include "kernels/sm90/numbering.cuh"

static MG_DEVICE int32_t list_experts(const mg_sm90_params &params) {
  const mg_routing *routing = &params.gemm.routing;
  for (int32_t expert = (int32_t)threadIdx.x; expert < routing->experts;
       expert += MG_PREPARE_THREADS)
    params.table.segments[expert] = mg_expert_segment(routing, expert);
  return routing->experts;
}

static MG_DEVICE int32_t list_runs(const mg_sm90_params &params, int32_t *warp_totals) {
  __shared__ int32_t total;
  const mg_routing *routing = &params.gemm.routing;
  const Span span = my_span<MG_PREPARE_THREADS>(params.window_begin, params.window_end);
  int32_t opened = 0;
  for (int32_t row = span.begin; row < span.end; row++)
    opened += mg_row_opens_run(routing, row, params.window_begin);

  int32_t runs = sum_before<MG_PREPARE_THREADS>(opened, params.max_blocks, warp_totals);
  for (int32_t row = span.begin; row < span.end; row++) {
    if (mg_row_opens_run(routing, row, params.window_begin)) {
      mg_segment &segment = params.table.segments[runs++];
      segment.expert = routing->index[row];
      segment.begin = row;
      segment.clamped = false;
    }
    if (mg_row_closes_run(routing, row, params.window_end - 1))
      params.table.segments[runs - 1].end = row + 1;
  }
  if (threadIdx.x == MG_PREPARE_THREADS - 1)
    total = runs;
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

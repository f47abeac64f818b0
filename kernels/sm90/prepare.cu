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

// Each warp reads its rows 32 at a time: once to count the runs, and once to list them.
static MG_DEVICE int32_t list_runs(const mg_sm90_params &params, int32_t *warp_totals) {
  __shared__ int32_t total;
  const mg_routing *routing = &params.gemm.routing;
  const int32_t lane = (int32_t)lane_id();
  const Span span =
      span_of<MG_PREPARE_THREADS / 32>(threadIdx.x / 32, params.window_begin, params.window_end);
  int32_t opened = 0;
#pragma unroll 8
  for (int32_t row = span.begin + lane; row < span.end; row += 32)
    opened += mg_row_edges(routing, row, params.window_begin, params.window_end).opens;

  const int32_t before = sum_before<MG_PREPARE_THREADS>(opened, params.max_blocks, warp_totals);
  int32_t runs = __shfl_sync(ALL_LANES, before, 0);
#pragma unroll 4
  for (int32_t first = span.begin; first < span.end; first += 32) {
    const int32_t row = mg_min(first + lane, span.end - 1);
    const mg_edges edges = mg_row_edges(routing, row, params.window_begin, params.window_end);
    const bool mine = row == first + lane;
    const uint32_t openers = __ballot_sync(ALL_LANES, mine && edges.opens);
    mg_segment *run = params.table.segments + runs + __popc(openers << (31 - lane)) - 1;
    if (mine && edges.opens) {
      run->expert = edges.id;
      run->begin = row;
      run->clamped = false;
    }
    if (mine && edges.closes)
      run->end = row + 1;
    runs += __popc(openers);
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

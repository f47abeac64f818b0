// The router as a stage of its own. A warp takes a token.
#include "kernels/stages/entries.h"
#include "kernels/stages/top_k.cuh"
#include "kernels/stages/warp_tiles.cuh"

constexpr int THREADS = 128;
constexpr int CTAS = 6;

static __global__ __launch_bounds__(THREADS,
                                    CTAS) void route(const __grid_constant__ mg_layer layer) {
  __shared__ KeyMemory keys[THREADS / 32];
  const mg_top_k &rule = layer.top_k;
  const Team team = whole_grid();
  let_next_kernel_start();
  wait_for_earlier_kernels();
  for (int32_t token = team.warp; token < layer.tokens; token += team.warps) {
    const mg_choice choice = choose_experts(rule, (int32_t)warp_max(token), keys[threadIdx.x / 32]);
    if ((int32_t)lane_id() < rule.slots)
      mg_record_choice(&rule, token, (int32_t)lane_id(), choice);
  }
}

mg_stage_entry mg_route_entry(void) {
  return {(const void *)route, THREADS, CTAS, MG_MAX_ROUTER_EXPERTS};
}

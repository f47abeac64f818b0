#include "kernels/dequant/cost.h"

#include <math.h>

/* The cycles of a step and a tile come from timings on an H100. The rest are estimates. */
static const double decode_cycles = 300;      /* Of an SM, for a step of a shelf of 4 bits, */
static const double byte_decode_cycles = 600; /* and of 8. */
static const double step_cycles = 260;        /* For a step's barriers. */
static const double tensor_efficiency = 0.8;
static const double l2_bytes_per_cycle = 24; /* To each SM, while all read. */
static const double tile_cycles = 1200;      /* For the epilogue, */
static const double value_cycles = 0.07;     /* and for each value of the tile. */
static const double start_us = 1.5;
static const double split_us = 1.5;
static const double partial_bytes_per_us = 3e4;
static const double peer_latency_us = 0.1;

/* The tiles that an even routing gives. */
typedef struct {
  double count;
  double readers; /* Of the same weights. */
  int32_t height;
} tile_set;

static tile_set expect_tiles(const mg_problem *problem, int32_t tile_n) {
  const double live = mg_live_experts(problem);
  const double rows = problem->expected_rows / live;
  const double blocks = ceil(rows / (double)MG_DEQUANT_ROWS);
  return (tile_set){live * blocks * mg_ceil_div(problem->n, tile_n), blocks,
                    mg_dequant_height((int32_t)ceil(rows / blocks))};
}

/* With memory to itself. */
static double cycles_of_step(const mg_kernel *kernel, int32_t height, double weight_bytes) {
  const int32_t shelves = kernel->tile_n / MG_SHELF_ROWS;
  const double decoding =
      shelves * (mg_is_packed(kernel->weights) ? decode_cycles : byte_decode_cycles);
  const double multiplying = 4 * shelves * height / tensor_efficiency;
  const double reading = (weight_bytes / 2 + 2 * MG_GROUP_K * height) / l2_bytes_per_cycle;
  return step_cycles + fmax(decoding, fmax(multiplying, reading));
}

mg_cost mg_dequant_predict(const mg_problem *problem, const mg_profile *profile,
                           mg_launch *launch) {
  const mg_kernel *kernel = &mg_kernels[launch->config.kernel];
  const tile_set tiles = expect_tiles(problem, kernel->tile_n);
  const int32_t steps = mg_ceil_div(problem->k, MG_GROUP_K);
  const int32_t values = kernel->tile_n * tiles.height;
  const double weight_bytes =
      mg_live_experts(problem) *
      (double)mg_weight_bytes(mg_shape_of(&problem->formats, problem->n, problem->k));
  const double row_bytes = 2.0 * problem->expected_rows * (problem->n + problem->k);
  const double step_bytes = weight_bytes / (tiles.count * steps);
  const double bytes_per_us = profile->memory_gbps * 1e3;
  const double step_us =
      mg_cycles_to_us(profile, cycles_of_step(kernel, tiles.height, step_bytes * tiles.readers));
  const double tile_us = mg_cycles_to_us(profile, tile_cycles + value_cycles * values);
  launch->policy = (mg_split_policy){
      .peers = launch->config.split,
      .step_us = (float)step_us,
      .memory_us = (float)(step_bytes / bytes_per_us),
      .base_us = (float)split_us,
      .peer_us = (float)(peer_latency_us + values * (double)sizeof(float) / partial_bytes_per_us)};

  const mg_partition cut = mg_partition_tiles(
      &launch->policy, (int32_t)fmin(ceil(tiles.count), INT32_MAX / 2), steps, launch->workers);
  const int32_t tail_steps = cut.tail ? mg_ceil_div(cut.tail * steps, cut.shares) : 0;
  mg_cost cost = {.memory_us = (weight_bytes + row_bytes) / bytes_per_us,
                  .sm_us = mg_ceil_div(cut.whole, cut.workers) * (steps * step_us + tile_us) +
                           (cut.tail ? tail_steps * step_us + tile_us : 0),
                  .overhead_us =
                      profile->launch_us + start_us +
                      (cut.tail ? mg_reduction_us(&launch->policy, cut.tail, cut.shares) : 0)};
  /* The two never overlap wholly. */
  cost.total_us = cost.overhead_us + pow(pow(cost.memory_us, 6) + pow(cost.sm_us, 6), 1.0 / 6);
  return cost;
}

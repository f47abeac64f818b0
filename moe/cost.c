#include "moe/cost.h"

#include "kernels/sm90/geometry.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Cycles of an SM, or bytes in one, measured on an H100. */
static double tall_stretch = 1.1;         /* Of a tall step, over its tensor cores' time. */
static double spill_cycles = 130;         /* For a swapped remainder below tall blocks. */
static double swapped_cycles = 100;       /* Of a swapped step, for each warp group, */
static double swapped_row_cycles = 2;     /* and more for each row. */
static double shortest_step_cycles = 300; /* Of one CTA: its loader's, or one wgmma's latency. */
static double job_cycles = 900;           /* From one tile to the next, */
static double job_row_cycles = 6;         /* and more for each row. */
static double memory_fetch_bytes = 34;    /* TMA from device memory, bound by its latency. */
static double l2_fetch_bytes = 100;       /* TMA from L2, beside that. */
static double l2_bytes = 39;              /* Each SM's share of L2's bandwidth. */
static double partial_bytes = 32;         /* Storing or loading partial sums. */

/* Microseconds, and shares of the whole time, fitted to the tuner's timings. */
static double start_us = 2;     /* From launch to the first bytes. */
static double prepare_us = 0.7; /* The kernel that zeroes the counters. */
static double cluster_us = 1.5;
static double split_us = 4; /* A fence, a counter and cold code, beside busy memory. */
static double peer_us = 0.3;
static double drift = 1;         /* Of tiles dealt in turn, in standard deviations. */
static double unfairness = 0.01; /* Some SMs get less of the memory than others. */
static double overlap = 6;       /* The p of the p-norm that joins two bounds. */
__attribute__((constructor)) static void lab(void) {
  const char *e = getenv("MG_FIT");
  if (e)
    sscanf(e, "%lf %lf %lf %lf %lf %lf %lf %lf %lf %lf %lf %lf %lf %lf %lf %lf %lf %lf %lf",
           &tall_stretch, &spill_cycles, &swapped_cycles, &swapped_row_cycles,
           &shortest_step_cycles, &job_cycles, &job_row_cycles, &memory_fetch_bytes,
           &l2_fetch_bytes, &l2_bytes, &partial_bytes, &start_us, &prepare_us, &cluster_us,
           &split_us, &peer_us, &drift, &unfairness, &overlap);
}

/* The hint gives only a mean. Experts are taken to have these multiples of it, equally often, and
 * the tiles to number these multiples of what that makes. */
static const double row_spread[] = {0.5, 0.85, 1.15, 1.5};
static const double tile_spread[] = {0.92, 1, 1.08};
enum {
  ROW_SAMPLES = sizeof row_spread / sizeof *row_spread,
  TILE_SAMPLES = sizeof tile_spread / sizeof *tile_spread
};

/* The average tile of a problem, as one worker sees it. */
typedef struct {
  double count;
  double height;
  double compute_us; /* Of a step, with the SM to itself, */
  double fetch_us;   /* likewise, */
  double memory_us;  /* and as a claim on the whole device's memory, */
  double l2_us;      /* and L2. */
  double variation;  /* The standard deviation of the heights, over their mean. */
} tile_model;

static double cycles_to_us(const mg_profile *profile, double cycles) {
  return cycles / (profile->clock_ghz * 1e3);
}

static double join(double a_us, double b_us) {
  return pow(pow(a_us, overlap) + pow(b_us, overlap), 1 / overlap);
}

static double step_compute_us(const mg_profile *profile, const mg_kernel *kernel, int32_t height) {
  const double flop = 2.0 * kernel->tile_n * height * MG_GROUP_K;
  const double tensor_us = flop * profile->sm_count / (profile->fp8_tflops * 1e6);
  const int32_t swapped = mg_swapped_rows(height, kernel->tall);
  if (swapped < height)
    return tensor_us * tall_stretch + cycles_to_us(profile, swapped ? spill_cycles : 0);
  const double groups = kernel->n_groups * kernel->k_groups;
  return fmax(tensor_us,
              cycles_to_us(profile, groups * (swapped_cycles + swapped_row_cycles * height)));
}

static tile_model model_tiles(const mg_problem *problem, const mg_profile *profile,
                              const mg_config *config) {
  const mg_kernel *kernel = &mg_kernels[config->kernel];
  const mg_tiling tiling = mg_kernel_tiling(kernel, problem->n, config->cluster, config->cohort);
  const double experts = problem->capacity.experts;
  const double live = experts * (1 - pow(1 - 1 / experts, problem->expected_rows));

  double blocks = 0;
  double squares = 0;
  tile_model tile = {0};
  for (int i = 0; i < ROW_SAMPLES; i++) {
    const double wanted = ceil(row_spread[i] * problem->expected_rows / live);
    const int32_t rows = (int32_t)fmax(fmin(wanted, problem->capacity.rows), 1);
    const int32_t count = mg_block_count(&tiling, rows);
    const int32_t height = mg_tile_height(mg_ceil_div(rows, count), kernel->tall);
    blocks += count;
    squares += (double)count * height * height;
    tile.height += (double)count * height;
    tile.compute_us += count * step_compute_us(profile, kernel, height);
  }
  tile.height /= blocks;
  tile.compute_us /= blocks;
  tile.variation = sqrt(fmax(squares / blocks / (tile.height * tile.height) - 1, 0));
  tile.count = blocks / ROW_SAMPLES * live * tiling.col_tiles;

  const double weight_bytes = (double)kernel->tile_n * MG_ROW_BYTES;
  const double token_bytes = tile.height * MG_ROW_BYTES;
  const double fresh_bytes = weight_bytes * ROW_SAMPLES / blocks; /* The rest is found in L2. */
  tile.fetch_us =
      cycles_to_us(profile, fresh_bytes / memory_fetch_bytes +
                                (weight_bytes - fresh_bytes + token_bytes) / l2_fetch_bytes);
  tile.l2_us = cycles_to_us(profile, (weight_bytes * config->cluster + token_bytes) / l2_bytes) /
               profile->sm_count;
  const double all_bytes =
      live * problem->n * problem->k + problem->expected_rows * (problem->k + 2.0 * problem->n);
  tile.memory_us =
      all_bytes / (profile->memory_gbps * 1e3) / (tile.count * mg_ceil_div(problem->k, MG_GROUP_K));
  return tile;
}

/* Of one CTA, while `resident` of them share its SM. */
static double step_us(const mg_profile *profile, const tile_model *tile, double resident) {
  return fmax(resident * join(tile->compute_us, tile->fetch_us),
              cycles_to_us(profile, shortest_step_cycles));
}

static mg_split_policy make_policy(const mg_profile *profile, const mg_config *config,
                                   const tile_model *tile) {
  const double sums_bytes = mg_kernels[config->kernel].tile_n * tile->height * sizeof(float);
  const double move_us = cycles_to_us(profile, sums_bytes / partial_bytes);
  return (mg_split_policy){.peers = config->split,
                           .trim = config->trim,
                           .step_us = (float)step_us(profile, tile, 1),
                           .memory_us = (float)tile->memory_us,
                           .base_us = (float)(split_us + move_us),
                           .peer_us = (float)(peer_us + move_us)};
}

mg_split_policy mg_split_costs(const mg_problem *problem, const mg_profile *profile,
                               const mg_launch *launch) {
  const tile_model tile = model_tiles(problem, profile, &launch->config);
  return make_policy(profile, &launch->config, &tile);
}

/* Adds `waves` in each of which `workers` take `steps` steps side by side. */
static void add_waves(mg_cost *cost, const mg_profile *profile, const mg_config *config,
                      const tile_model *tile, double waves, int32_t workers, double steps) {
  const double resident = ceil((double)workers * config->cluster / profile->sm_count);
  const double between_us = cycles_to_us(profile, job_cycles + job_row_cycles * tile->height);
  const double sm_us = waves * (steps * step_us(profile, tile, resident) + between_us);
  const double memory_us = waves * workers * steps * join(tile->memory_us, tile->l2_us);
  cost->sm_us += sm_us;
  cost->memory_us += memory_us;
  cost->total_us += join(sm_us, memory_us);
}

static mg_cost predict_tiles(const mg_problem *problem, const mg_profile *profile,
                             const mg_launch *launch, const tile_model *tile, int32_t tiles) {
  const mg_config *config = &launch->config;
  const mg_split_policy *policy = &launch->policy;
  const int32_t steps = mg_ceil_div(problem->k, MG_GROUP_K);
  const mg_partition partition = mg_partition_tiles(policy, tiles, steps, launch->workers);
  const int32_t waves = tiles / partition.workers;
  const int32_t tail = tiles % partition.workers;
  const int32_t shares = mg_max(partition.shares, tail);

  mg_cost cost = {0};
  add_waves(&cost, profile, config, tile, waves, partition.workers, steps);
  if (tail)
    add_waves(&cost, profile, config, tile, 1, shares, (double)steps * tail / shares);
  if (waves && !config->queue) {
    const double uneven_us =
        drift * tile->variation * cost.sm_us / sqrt(waves) + unfairness * cost.memory_us;
    cost.sm_us += uneven_us;
    cost.total_us += uneven_us;
  }
  cost.overhead_us = tail ? mg_reduction_us(policy, tail, shares) : 0;
  return cost;
}

mg_cost mg_predict(const mg_problem *problem, const mg_profile *profile, const mg_launch *launch) {
  const mg_config *config = &launch->config;
  const tile_model tile = model_tiles(problem, profile, config);
  mg_cost mean = {.overhead_us = profile->launch_us + start_us +
                                 (config->queue || config->split != 1 ? prepare_us : 0) +
                                 (config->cluster > 1 ? cluster_us : 0)};
  for (int i = 0; i < TILE_SAMPLES; i++) {
    const double tiles = fmin(ceil(tile.count * tile_spread[i]), INT32_MAX);
    const mg_cost cost = predict_tiles(problem, profile, launch, &tile, (int32_t)tiles);
    mean.total_us += cost.total_us / TILE_SAMPLES;
    mean.memory_us += cost.memory_us / TILE_SAMPLES;
    mean.sm_us += cost.sm_us / TILE_SAMPLES;
    mean.overhead_us += cost.overhead_us / TILE_SAMPLES;
  }
  mean.total_us += mean.overhead_us;
  return mean;
}

#include "kernels/sm90/cost.h"

#include "kernels/sm90/family.h"

#include <math.h>

/* The constants are fitted to timings on an H100, from measured starting values. */

/* One SM, in its cycles. */
static const double tall_stretch = 0.99;        /* A tall step, over its tensor cores' time. */
static const double remainder_cycles = 160;     /* More for a swapped remainder below it. */
static const double swapped_cycles = 110;       /* A swapped step, for each warp group, */
static const double swapped_row_cycles = 2;     /* and for each of its rows. */
static const double shortest_step_cycles = 230; /* The loader's loop, or one wgmma's latency. */
static const double stage_cycles = 1400;        /* From one load into a stage to the next. */
static const double job_cycles = 820;           /* From one tile to the next, */
static const double job_row_cycles = 13;        /* and for each row. */
static const double gather_row_cycles = 7.7; /* More in the loader's loop, for each gathered row. */
static const double activate_cycles = 540;   /* A fused activation, for each tile, */
static const double activate_row_cycles = 11; /* and for each row. */
static const double ungated_stretch = 2; /* Without a gate, a tile has twice the activations. */

/* MXFP4, likewise. */
static const double decode_cycles = 130;        /* A swapped step, for each warp group, */
static const double decode_row_cycles = 2.4;    /* and for each of its rows. */
static const double decode_job_row_cycles = 20; /* More from one tile to the next, for each row. */
static const double decoder_cycles = 530;       /* A step that a decoder feeds, */
static const double decoder_row_cycles = 4.2;   /* and for each row. */
static const double decoder_multicast = 0.89; /* Its time between tiles in a cluster, over alone. */

/* These are estimates, and not fitted. */
static const double int8_stretch = 1.2; /* Converting the products. */
static const double further_part = 0.3; /* Of a step, added for each further promotion. */

/* Bytes that one SM moves in a cycle. */
static const double memory_fetch_bytes = 70; /* By TMA from device memory, */
static const double l2_fetch_bytes = 150;    /* and from L2 beside that. */
static const double l2_bytes = 41;           /* Its share of L2, when all SMs read. */
static const double partial_bytes = 50;      /* Of partial sums, either way. */

/* Fixed costs. */
static const double start_us = 0.44;           /* From the launch to the first bytes. */
static const double tall_start_us = 1.3;       /* More for a tall kernel. */
static const double resident_us = 0.3;         /* For each further CTA of an SM. */
static const double decode_resident_us = 0.17; /* The same with MXFP4, */
static const double decode_start_us = 0.54;    /* and more for each warp group. */
static const double cluster_us = 0.14;
static const double counters_us = 0.43; /* Zeroing them. */
static const double split_us = 0.86;    /* A slice's fence and counter. */
static const double peer_us = 0.11;     /* Each partial sum's latency. */
static const double exchange_us = 0.24; /* A fused activation idles memory, in each wave. */
static const double fused_us = 0.33;    /* And once, for each CTA of its cluster. */
static const double gather_us = 1.1;    /* Both GEMMs of the layer run their full instance. */

/* Fractions. */
static const double lockstep = 0.1;     /* Of a step's compute time, lost in a cluster of 4. */
static const double reread = 0.028;     /* Of shared weights, which L2 has lost meanwhile. */
static const double token_reread = 0.1; /* Of tokens, which come again for other columns. */
static const double scatter = 0.32; /* Of shared operands, lost when readers are at different k. */
static const double spreading = 0.65; /* Of the SMs, which get a CTA before any gets another. */
static const double cold_job =
    1.1; /* Of the time between tiles, which cold code adds to the first. */
static const double crowding = 0.0092; /* Of the bandwidth, lost as CTAs make rings shallower. */
static const double ramp = 0.13;       /* Of a tile's time, by which workers finish apart. */
static const double staggering = 0.33; /* Of a last wave's idle time, which a queue fills. */
static const double drift = 0.18;      /* Of a standard deviation, that tiles dealt in turn lose, */
static const double unfairness = 0.013; /* and of the memory's time, which SMs share unevenly. */

/* Two bounds are joined by a p-norm. These are its p. */
static const double step_overlap = 14;  /* For the parts of a step, */
static const double wave_overlap = 4.4; /* and for an SM and memory. */

/* The hint gives only a mean. Experts are taken to have these multiples of it, equally often, and
 * the tiles to number these multiples of what that makes. */
#define ROW_SAMPLES 8
#define TILE_SAMPLES 3
static const double row_spread[ROW_SAMPLES] = {0.4, 0.65, 0.8, 0.92, 1.02, 1.14, 1.32, 1.75};
static const double tile_spread[TILE_SAMPLES] = {0.92, 1, 1.08};

/* The average tile of a problem, as one worker sees it. */
typedef struct {
  double count;
  double readers; /* Of the same weights. */
  double columns; /* Tiles that read the same tokens. */
  double height;
  double compute_us;   /* Of a step, with the SM to itself, */
  double fetch_us;     /* likewise, */
  double memory_us;    /* and as a claim on the whole device's memory, */
  double l2_us;        /* and L2. */
  double scattered_us; /* As in mg_split_policy. */
  double loader_us;    /* The least that a step takes. */
  double between_us;   /* From a tile's last step to the next one's first. */
  double variation;    /* The standard deviation of the heights, over their mean. */
} tile_model;

static double join(double a_us, double b_us, double overlap) {
  return pow(pow(a_us, overlap) + pow(b_us, overlap), 1 / overlap);
}

static double step_compute_us(const mg_profile *profile, const mg_kernel *kernel, int32_t height) {
  const double flop = 2 * kernel->tile_n * height * MG_GROUP_K;
  const double tensor_us = flop * profile->sm_count / (profile->fp8_tflops * 1e6);
  const int32_t swapped = mg_swapped_rows(height, kernel->tall);
  if (mg_has_decoder(kernel->weights, kernel->tall))
    return fmax(tensor_us * tall_stretch,
                mg_cycles_to_us(profile, decoder_cycles + decoder_row_cycles * height));
  if (swapped < height)
    return tensor_us * tall_stretch + mg_cycles_to_us(profile, swapped ? remainder_cycles : 0);
  const double cycles = kernel->weights == MG_MXFP4 ? decode_cycles + decode_row_cycles * height
                                                    : swapped_cycles + swapped_row_cycles * height;
  return fmax(tensor_us, mg_cycles_to_us(profile, kernel->n_groups * kernel->k_groups * cycles));
}

/* Fills in all but the overheads and the traffic. */
static tile_model sample_tiles(const mg_problem *problem, const mg_profile *profile,
                               const mg_config *config) {
  const mg_kernel *kernel = &mg_kernels[config->kernel];
  const mg_tiling tiling = mg_kernel_tiling(kernel, problem->n, config->cluster, config->cohort);
  const mg_tiling one_column = mg_kernel_tiling(kernel, 1, 1, 1);
  const double live = mg_live_experts(problem);
  double blocks = 0;
  double heights = 0;
  double squares = 0;
  double compute_us = 0;
  for (int i = 0; i < ROW_SAMPLES; i++) {
    const double wanted = ceil(row_spread[i] * problem->expected_rows / live);
    const int32_t rows = (int32_t)fmax(fmin(wanted, problem->capacity.rows), 1);
    const int32_t count = mg_block_count(&tiling, rows);
    blocks += count;
    for (int last = 0; last < 2; last++) { /* The first block and the last stand for all. */
      const mg_tile tile =
          mg_segment_tile(&one_column, (mg_segment){.end = rows}, last ? count - 1 : 0);
      const int32_t height = mg_kernel_height(kernel, tile.rows);
      const double like_it = last ? 1 : count - 1;
      heights += like_it * height;
      squares += like_it * height * height;
      compute_us += like_it * step_compute_us(profile, kernel, height);
    }
  }
  return (tile_model){.count = blocks / ROW_SAMPLES * live * tiling.col_tiles,
                      .readers = blocks / ROW_SAMPLES,
                      .columns = tiling.col_tiles,
                      .height = heights / blocks,
                      .variation = sqrt(fmax(squares * blocks / (heights * heights) - 1, 0)),
                      .compute_us = compute_us / blocks};
}

double mg_sm90_expected_tiles(const mg_problem *problem, const mg_profile *profile,
                              const mg_config *config) {
  return sample_tiles(problem, profile, config).count;
}

static void model_overheads(const mg_problem *problem, const mg_profile *profile,
                            const mg_config *config, tile_model *tile) {
  const mg_kernel *kernel = &mg_kernels[config->kernel];
  const bool decodes = kernel->weights == MG_MXFP4 && !mg_has_decoder(MG_MXFP4, kernel->tall);
  double loader = shortest_step_cycles;
  double between =
      job_cycles + (job_row_cycles + (decodes ? decode_job_row_cycles : 0)) * tile->height;
  if (mg_has_decoder(kernel->weights, kernel->tall) && config->cluster > 1)
    between *= decoder_multicast;
  if (problem->gathers)
    loader += gather_row_cycles * tile->height;
  if (problem->activates)
    between += (problem->gating == MG_UNGATED ? ungated_stretch : 1) *
               (activate_cycles + activate_row_cycles * tile->height);
  else if (problem->gathers) /* The storer relays no rows until it has stored the tile before. */
    between += job_row_cycles * tile->height;
  tile->loader_us = mg_cycles_to_us(profile, fmax(loader, stage_cycles / config->stages));
  tile->between_us = mg_cycles_to_us(profile, between);
  tile->compute_us *= (config->cluster > 2 ? 1 + lockstep : 1) *
                      (kernel->weights == MG_INT8 ? int8_stretch : 1) *
                      (1 + further_part * ((double)MG_GROUP_K / kernel->group - 1));
}

static tile_model model_tiles(const mg_problem *problem, const mg_profile *profile,
                              const mg_config *config) {
  tile_model tile = sample_tiles(problem, profile, config);
  model_overheads(problem, profile, config, &tile);
  const mg_type type = problem->formats.weights;
  const double weight_bytes = mg_step_weight_bytes(type, mg_kernels[config->kernel].tile_n);
  const double token_bytes = tile.height * (double)MG_ROW_BYTES;
  const double fresh_bytes = weight_bytes / tile.readers; /* The rest is found in L2. */
  const double found_bytes = weight_bytes - fresh_bytes + token_bytes;
  tile.fetch_us =
      mg_cycles_to_us(profile, fresh_bytes / memory_fetch_bytes + found_bytes / l2_fetch_bytes);
  const double token_reads = problem->gathers ? config->cluster : 1;
  tile.l2_us =
      mg_cycles_to_us(profile,
                      (weight_bytes * config->cluster + token_bytes * token_reads) / l2_bytes) /
      profile->sm_count;

  const double all_weight_bytes =
      mg_live_experts(problem) * (double)mg_weight_bytes(type, problem->n, problem->k);
  const double input_rows = problem->gathers ? mg_expected_tokens(problem) : problem->expected_rows;
  const double output_row_bytes =
      problem->n * (problem->activates ? 1.0 / mg_w13_cols(problem->gating, 1) : 2.0);
  const double all_bytes = all_weight_bytes * (1 + reread * (tile.readers - 1)) +
                           input_rows * problem->k * (1 + token_reread * (1 - 1 / tile.columns)) +
                           problem->expected_rows * output_row_bytes;
  const double bytes_per_us =
      profile->memory_gbps * 1e3 / (1 + crowding * pow(config->ctas - 1, 2));
  tile.memory_us = all_bytes / bytes_per_us / (tile.count * mg_ceil_div(problem->k, MG_GROUP_K));
  const double shared_bytes = (weight_bytes - fresh_bytes) * config->cluster + token_bytes;
  tile.scattered_us = scatter * shared_bytes / bytes_per_us;
  return tile;
}

/* Of one CTA, while `resident` of them share its SM. */
static double step_us(const tile_model *tile, double resident) {
  return fmax(resident * join(tile->compute_us, tile->fetch_us, step_overlap), tile->loader_us);
}

static double sums_bytes(const mg_config *config, const tile_model *tile) {
  return mg_kernels[config->kernel].tile_n * tile->height * sizeof(float);
}

static mg_split_policy make_policy(const mg_profile *profile, const mg_config *config,
                                   const tile_model *tile) {
  const double move_us = mg_cycles_to_us(profile, sums_bytes(config, tile) / partial_bytes);
  return (mg_split_policy){.peers = config->split,
                           .trim = config->trim,
                           .queue = config->queue,
                           .step_us = (float)step_us(tile, 1),
                           .memory_us = (float)tile->memory_us,
                           .scattered_us = (float)tile->scattered_us,
                           .base_us = (float)(split_us + move_us),
                           .peer_us = (float)(peer_us + move_us)};
}

/* Adds `waves` in each of which `workers` take `steps` steps side by side. Unless they are `spread`
 * over the SMs as at the launch, some SM has all its CTAs among them. */
static void add_waves(mg_cost *cost, const mg_profile *profile, const mg_config *config,
                      const tile_model *tile, double waves, int32_t workers, double steps,
                      bool spread) {
  const double rounds = ceil(workers * config->cluster / (spreading * profile->sm_count));
  const double resident = spread ? fmin(rounds, config->ctas) : config->ctas;
  const double sm_us = waves * (steps * step_us(tile, resident) + tile->between_us);
  const double memory_us =
      waves * workers * steps * join(tile->memory_us, tile->l2_us, step_overlap);
  cost->sm_us += sm_us;
  cost->memory_us += memory_us;
  cost->total_us += join(sm_us, memory_us, wave_overlap);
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
  const double smooth = waves && config->queue && shares == tail ? staggering : 0;
  add_waves(&cost, profile, config, tile, waves + smooth * tail / partition.workers,
            partition.workers, steps, true);
  if (tail) {
    tile_model last = *tile;
    last.memory_us += mg_is_one_region(tail, shares) ? tile->scattered_us : 0;
    add_waves(&cost, profile, config, &last, 1 - smooth, shares, (double)steps * tail / shares,
              !waves || !config->queue);
  }
  double uneven_us = ramp * step_us(tile, 1) * steps * (tail ? (double)tail / shares : 1);
  if (waves && !config->queue)
    uneven_us += drift * tile->variation * cost.sm_us / sqrt(waves) + unfairness * cost.memory_us;
  if (problem->activates)
    uneven_us += exchange_us * (mg_ceil_div(tiles, partition.workers) - 1);
  cost.sm_us += uneven_us;
  cost.total_us += uneven_us;
  if (shares > tail) { /* L2 writes the partial sums back to memory, though none is read again. */
    const double written_bytes = shares * config->cluster * sums_bytes(config, tile);
    cost.overhead_us =
        mg_reduction_us(policy, tail, shares) + written_bytes / (profile->memory_gbps * 1e3);
  }
  return cost;
}

static double fixed_us(const mg_problem *problem, const mg_profile *profile,
                       const mg_config *config) {
  const mg_kernel *kernel = &mg_kernels[config->kernel];
  double us = profile->launch_us + start_us + (config->cluster - 1) * cluster_us +
              (config->ctas - 1) * (kernel->weights == MG_MXFP4 ? decode_resident_us : resident_us);
  if (config->queue || config->split != 1)
    us += counters_us;
  if (kernel->tall)
    us += tall_start_us;
  if (kernel->weights == MG_MXFP4)
    us += decode_start_us * kernel->n_groups;
  if (problem->activates)
    us += fused_us * config->cluster;
  if (problem->gathers)
    us += gather_us;
  return us;
}

mg_cost mg_sm90_predict(const mg_problem *problem, const mg_profile *profile, mg_launch *launch) {
  const tile_model tile = model_tiles(problem, profile, &launch->config);
  launch->policy = make_policy(profile, &launch->config, &tile);
  mg_cost mean = {.overhead_us =
                      fixed_us(problem, profile, &launch->config) + cold_job * tile.between_us};
  /* A lone token whose experts are all local has one row on each. */
  const bool certain =
      problem->expected_tokens == 1 && problem->expected_rows == problem->capacity.rows;
  for (int i = 0; i < TILE_SAMPLES; i++) {
    const double tiles =
        fmin(certain ? round(tile.count) : ceil(tile.count * tile_spread[i]), INT32_MAX);
    const mg_cost cost = predict_tiles(problem, profile, launch, &tile, (int32_t)tiles);
    mean.total_us += cost.total_us / TILE_SAMPLES;
    mean.memory_us += cost.memory_us / TILE_SAMPLES;
    mean.sm_us += cost.sm_us / TILE_SAMPLES;
    mean.overhead_us += cost.overhead_us / TILE_SAMPLES;
  }
  mean.total_us += mean.overhead_us;
  return mean;
}

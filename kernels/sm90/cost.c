#include "kernels/sm90/cost.h"

#include "kernels/sm90/family.h"

#include <math.h>

/* integration/cost fits each `static const double` that is one number to timings on an H100. */

/* One step of one SM, in its cycles. */
static const double tensor_stretch = 0.899;     /* The tensor cores' time, over the profile's. */
static const double swapped_cycles = 129;       /* A swapped step, for each warp group, */
static const double swapped_row_cycles = 2.34;  /* and for each of its rows. */
static const double decoder_cycles = 469;       /* A step that MXFP4's decoder feeds, */
static const double decoder_row_cycles = 3.93;  /* and for each row. */
static const double spared_stretch = 1.21;      /* A step that it hands on, over a swapped one. */
static const double shortest_step_cycles = 226; /* The loader's loop, or one wgmma's latency. */
static const double gather_row_cycles = 7.53;   /* More in that loop, for each gathered row. */
static const double shared_stretch = 0.722;     /* Of that, if a cluster shares the rows out. */
static const double gather_decode_cycles = 4;   /* More for a row in a lone CTA's decoding. */
static const double stage_cycles = 1710;        /* From one load into a stage to the next. */
static const double int8_stretch = 1.17;        /* Converting the products. */
static const double promotion = 0.448;          /* Of a step, for each further scale group in it. */
static const double lockstep = 0.0606; /* Of a step, by the square of a cluster's further CTAs. */

/* From one tile to the next, in cycles. */
static const double job_cycles = 837;
static const double job_row_cycles = 12.2;
static const double decode_job_cycles = 484; /* For each warp group, to decode a first step. */
static const double refetch_cycles =
    88.3; /* For each further MXFP4 height, whose code a cluster shares. */
static const double decoder_multicast = 0.752; /* The decoder's kernel in a cluster, over alone. */
static const double activate_cycles = 1710;    /* A fused activation. */
static const double ungated_stretch = 2.02; /* Without a gate, a tile has twice the activations. */
static const double contention = 0.223;     /* Of all that, more for each further CTA of the SM. */

/* Fixed costs. */
static const double cold_job = 2.05;        /* Of the time between tiles, for cold code, once. */
static const double cold_height_us = 0.589; /* An SM's first MXFP4 tile of each height. */
static const double tall_start_us = 0.551;
static const double counters_us = 0.843; /* Zeroing them. */
static const double gather_us = 2.17;    /* Both GEMMs of the layer run their full instance. */

/* Memory. */
static const double l2_bytes = 38;     /* An SM's share of L2 in a cycle, when all SMs read. */
static const double reread = 0.0535;   /* Of shared weights, which L2 has lost meanwhile. */
static const double crowding = 0.0205; /* Of the bandwidth, lost as more CTAs get fewer stages. */

/* A p-norm joins an SM's time to memory's. These are its p. */
static const double swapped_overlap = 4.74;
static const double tall_overlap = 2.83;

/* Sharing tiles among SMs. */
static const double spreading = 0.579; /* Of the SMs, which get a CTA before any gets another. */
static const double ramp = 0.118;      /* Of a tile's time, by which workers finish apart. */
static const double blur = 0.722;      /* How soon unequal heights make the waves run together. */
static const double drift = 0.462;     /* Of a standard deviation, that tiles dealt in turn lose, */
static const double unfairness = 0.0119; /* and of the memory's time, which SMs share unevenly. */

/* What the kernel weighs before it splits K. Timings depend on these, so a fit leaves them. */
static const struct {
  double fence_us;  /* A slice's fence and counter. */
  double peer_us;   /* Each partial sum's latency. */
  double sum_bytes; /* Of partial sums that an SM moves in a cycle, either way. */
  double scatter;   /* Of shared operands, lost when readers are at different k. */
} stream_k = {0.86, 0.11, 50, 0.32};

/* The least that a step of all an SM's CTAs takes, if they decode short tiles in registers. An
 * H200's memory is faster than that. An H100's is not, so a fit leaves them. */
static const struct {
  double cycles;
  double warp_cycles; /* More for each warp, the loaders' too. */
  double most_rows;   /* Of a short tile. */
} decoding = {220, 20, 32};

/* The hint gives only a mean. A prediction is the average over three skews, each the sigma of the
 * experts' log-normal popularity, and over three draws of the tile count for each. */
enum { SKEWS = 3, USUAL_SKEW = 1, ROW_SAMPLES = 8, COUNT_SAMPLES = 3 };
static const double skews[SKEWS] = {0, 0.35, 0.6};

/* Equally likely values of a standard normal variable. */
static const double row_draws[ROW_SAMPLES] = {-1.65, -0.89, -0.49, -0.16, 0.16, 0.49, 0.89, 1.65};
static const double count_draws[COUNT_SAMPLES] = {-1.22, 0, 1.22};

/* The average tile of a problem, as one worker sees it. */
typedef struct {
  double blocks;          /* Of rows, in all experts, */
  double block_deviation; /* and their standard deviation from one routing to the next. */
  double readers;         /* Of the same weights. */
  double columns;         /* Tiles that read the same tokens. */
  double height;
  double variation;    /* The standard deviation of the heights, over their mean. */
  double mainloops;    /* How many different heights there are. */
  double spared;       /* The share of tiles that the decoder only hands on. */
  double compute_us;   /* Of a step, with the SM to itself, */
  double memory_us;    /* and as a claim on the whole device's memory, */
  double l2_us;        /* L2, */
  double decoding_us;  /* and warps. */
  double scattered_us; /* As in mg_split_policy. */
  double loader_us;    /* The least that a step takes. */
  double between_us;   /* From a tile's last step to the next one's first. */
} tile_model;

static double square(double x) {
  return x * x;
}

static bool spares_decoder(const mg_kernel *kernel, int32_t height) {
  return mg_has_decoder(kernel->weights, kernel->tall) && !mg_needs_decoder(height, kernel->group);
}

static double step_compute_us(const mg_profile *profile, const mg_kernel *kernel, int32_t height) {
  const double flop = 2 * kernel->tile_n * height * MG_GROUP_K;
  const double tensor_us = tensor_stretch * flop * profile->sm_count / (profile->fp8_tflops * 1e6);
  if (mg_has_decoder(kernel->weights, kernel->tall) && !spares_decoder(kernel, height))
    return fmax(tensor_us, mg_cycles_to_us(profile, decoder_cycles + decoder_row_cycles * height));
  if (mg_swapped_rows(height, kernel->tall) < height)
    return tensor_us;
  const double cycles = (swapped_cycles + swapped_row_cycles * height) *
                        (spares_decoder(kernel, height) ? spared_stretch : 1);
  return fmax(tensor_us, mg_cycles_to_us(profile, kernel->n_groups * kernel->k_groups * cycles));
}

/* Of the number of experts that get a row. */
static double live_variance(const mg_problem *problem, double live) {
  const double idle = 1 - live / problem->capacity.experts;
  /* A lone token whose experts are all local has one row on each. */
  const bool certain =
      problem->expected_tokens == 1 && problem->expected_rows == problem->capacity.rows;
  return certain || idle <= 0 ? 0 : problem->capacity.experts * idle * (1 - idle * (1 - log(idle)));
}

/* Fills in all but the overheads and the traffic. */
static tile_model sample_tiles(const mg_problem *problem, const mg_profile *profile,
                               const mg_config *config, double skew) {
  const mg_kernel *kernel = &mg_kernels[config->kernel];
  const mg_tiling one_column = mg_kernel_tiling(kernel, 1, 1, 1);
  const double live = fmax(mg_live_experts(problem), 1);
  const double mean = fmax(problem->expected_rows / live, 1);
  /* Chance adds to the skew, and a lone expert has all rows. */
  const double sigma = sqrt((square(skew) + (mean - 1) / square(mean)) * (1 - 1 / live));
  struct {
    double blocks, squared_blocks, heights, squared_heights, spared, compute_us;
  } sum = {0};
  int32_t lowest = INT32_MAX;
  int32_t highest = 0;
  for (int i = 0; i < ROW_SAMPLES; i++) {
    const double wanted = round(mean * exp(sigma * (row_draws[i] - sigma / 2)));
    const int32_t rows = (int32_t)fmax(fmin(wanted, problem->capacity.rows), 1);
    const int32_t count = mg_block_count(&one_column, rows);
    sum.blocks += count;
    sum.squared_blocks += square(count);
    for (int last = count == 1; last < 2; last++) { /* The first and last block stand for all. */
      const mg_tile tile =
          mg_segment_tile(&one_column, (mg_segment){.end = rows}, last ? count - 1 : 0);
      const int32_t height = mg_kernel_height(kernel, tile.rows);
      const double like_it = last ? 1 : count - 1;
      sum.heights += like_it * height;
      sum.squared_heights += like_it * square(height);
      sum.spared += like_it * spares_decoder(kernel, height);
      sum.compute_us += like_it * step_compute_us(profile, kernel, height);
      lowest = mg_min(lowest, height);
      highest = mg_max(highest, height);
    }
  }
  const double readers = sum.blocks / (double)ROW_SAMPLES;
  const double variance = live * (sum.squared_blocks / (double)ROW_SAMPLES - square(readers)) +
                          live_variance(problem, live) * square(readers);
  return (tile_model){
      .blocks = live * readers,
      .block_deviation = sqrt(fmax(variance, 0)),
      .readers = readers,
      .columns = mg_kernel_tiling(kernel, problem->n, config->cluster, config->cohort).col_tiles,
      .height = sum.heights / sum.blocks,
      .variation = sqrt(fmax(sum.squared_heights * sum.blocks / square(sum.heights) - 1, 0)),
      .mainloops = fmin(1 + (highest - lowest) / (double)MG_ROW_STEP, live),
      .spared = sum.spared / sum.blocks,
      .compute_us = sum.compute_us / sum.blocks};
}

double mg_sm90_expected_tiles(const mg_problem *problem, const mg_profile *profile,
                              const mg_config *config) {
  const tile_model tile = sample_tiles(problem, profile, config, skews[USUAL_SKEW]);
  return tile.blocks * tile.columns;
}

static double decoded_share(const mg_kernel *kernel, const tile_model *tile) {
  return mg_has_decoder(kernel->weights, kernel->tall) ? 1 - tile->spared : 0;
}

static double between_cycles(const mg_problem *problem, const mg_config *config,
                             const tile_model *tile) {
  const mg_kernel *kernel = &mg_kernels[config->kernel];
  double cycles = job_cycles + job_row_cycles * tile->height;
  const double decoded = decoded_share(kernel, tile);
  const double in_registers = mg_is_packed(kernel->weights) ? 1 - decoded : 0;
  cycles *= config->cluster > 1 ? pow(decoder_multicast, decoded) : 1;
  cycles += in_registers * (decode_job_cycles * kernel->n_groups +
                            refetch_cycles * (tile->mainloops - 1) / config->cluster);
  if (problem->activates)
    cycles += activate_cycles * (problem->gating == MG_UNGATED ? ungated_stretch : 1);
  else if (problem->gathers) /* The storer relays no rows until it has stored the tile before. */
    cycles += job_row_cycles * tile->height;
  return cycles;
}

static bool shares_rows(const mg_config *config, const tile_model *tile) {
  return mg_shares_gathering((int32_t)tile->height, config->cluster);
}

static double claim_on_warps_us(const mg_profile *profile, const mg_config *config,
                                const tile_model *tile) {
  const mg_kernel *kernel = &mg_kernels[config->kernel];
  if (!mg_is_packed(kernel->weights) || kernel->tall || tile->height > decoding.most_rows)
    return 0;
  const double cycles = decoding.cycles + decoding.warp_cycles * kernel->warps * config->ctas;
  return mg_cycles_to_us(profile, cycles) * config->cluster / (config->ctas * profile->sm_count);
}

static void model_overheads(const mg_problem *problem, const mg_profile *profile,
                            const mg_config *config, tile_model *tile) {
  const mg_kernel *kernel = &mg_kernels[config->kernel];
  const double row_cycles = gather_row_cycles * (shares_rows(config, tile) ? shared_stretch : 1);
  /* Gathered rows are on their way for longer than the ring can hide, the more so past a decoder.
   */
  const double gathering = row_cycles * tile->height + decoded_share(kernel, tile) * decoder_cycles;
  const double loader = shortest_step_cycles + problem->gathers * gathering;
  tile->loader_us = mg_cycles_to_us(profile, fmax(loader, stage_cycles / config->stages));
  tile->decoding_us = claim_on_warps_us(profile, config, tile);
  tile->between_us = mg_cycles_to_us(profile, between_cycles(problem, config, tile));
  if (problem->gathers && mg_is_packed(kernel->weights) && config->ctas == 1)
    tile->compute_us += mg_cycles_to_us(profile, gather_decode_cycles * tile->height);
  tile->compute_us *= (1 + lockstep * square(config->cluster - 1)) *
                      (kernel->weights == MG_INT8 ? int8_stretch : 1) *
                      (1 + promotion * ((double)MG_GROUP_K / kernel->group - 1));
}

static void model_traffic(const mg_problem *problem, const mg_profile *profile,
                          const mg_config *config, tile_model *tile) {
  const mg_type type = problem->formats.weights;
  const int32_t tile_n = mg_kernels[config->kernel].tile_n;
  const double element_bytes = (double)mg_step_weight_bytes(type, tile_n) / (tile_n * MG_GROUP_K);
  const double weight_bytes = config->cluster * tile_n * MG_GROUP_K * element_bytes;
  const double token_bytes = tile->height * (double)MG_ROW_BYTES;
  const double token_reads = problem->gathers && !shares_rows(config, tile) ? config->cluster : 1;
  tile->l2_us = mg_cycles_to_us(profile, (weight_bytes + token_bytes * token_reads) / l2_bytes) /
                profile->sm_count;

  const double all_weight_bytes =
      mg_live_experts(problem) *
      (double)mg_weight_bytes(mg_shape_of(&problem->formats, problem->n, problem->k));
  const double input_rows = problem->gathers ? mg_expected_tokens(problem) : problem->expected_rows;
  const double output_row_bytes =
      problem->n * (problem->activates ? 1.0 / mg_w13_cols(problem->gating, 1) : 2.0);
  const double all_bytes = all_weight_bytes * (1 + reread * (tile->readers - 1)) +
                           input_rows * problem->k + problem->expected_rows * output_row_bytes;
  const double all_steps = tile->blocks * tile->columns * mg_ceil_div(problem->k, MG_GROUP_K);
  const double shared_bytes = weight_bytes * (1 - 1 / tile->readers) + token_bytes;
  const double bytes_per_us =
      profile->memory_gbps * 1e3 / (1 + crowding * element_bytes * square(config->ctas - 1));
  tile->memory_us = all_bytes / all_steps / bytes_per_us;
  tile->scattered_us = stream_k.scatter * shared_bytes / bytes_per_us;
}

static tile_model model_tiles(const mg_problem *problem, const mg_profile *profile,
                              const mg_config *config, double skew) {
  tile_model tile = sample_tiles(problem, profile, config, skew);
  model_overheads(problem, profile, config, &tile);
  model_traffic(problem, profile, config, &tile);
  return tile;
}

/* Of one CTA, while `resident` of them share its SM. */
static double step_us(const tile_model *tile, double resident) {
  return fmax(resident * tile->compute_us, tile->loader_us);
}

static double sums_bytes(const mg_config *config, const tile_model *tile) {
  return mg_kernels[config->kernel].tile_n * tile->height * sizeof(float);
}

static mg_split_policy make_policy(const mg_profile *profile, const mg_config *config,
                                   const tile_model *tile) {
  const double move_us = mg_cycles_to_us(profile, sums_bytes(config, tile) / stream_k.sum_bytes);
  return (mg_split_policy){.peers = config->split,
                           .trim = config->trim,
                           .queue = config->queue,
                           .step_us = (float)step_us(tile, 1),
                           .memory_us = (float)tile->memory_us,
                           .scattered_us = (float)tile->scattered_us,
                           .base_us = (float)(stream_k.fence_us + move_us),
                           .peer_us = (float)(stream_k.peer_us + move_us)};
}

/* Adds `waves` in each of which `workers` take `steps` steps side by side. */
static void add_waves(mg_cost *cost, const mg_profile *profile, const mg_config *config,
                      const tile_model *tile, double waves, int32_t workers, double steps) {
  const double rounds = fmax(workers * config->cluster / (spreading * profile->sm_count), 1);
  const double resident = fmin(rounds, config->ctas);
  const double between_us = tile->between_us * (1 + contention * (resident - 1));
  const double sm_us = steps * step_us(tile, resident) + between_us;
  const double memory_us =
      workers * steps * fmax(tile->memory_us, fmax(tile->l2_us, tile->decoding_us));
  const double tall = mg_kernels[config->kernel].tall ? 1 - tile->spared : 0;
  const double overlap = tall * tall_overlap + (1 - tall) * swapped_overlap;
  cost->sm_us += waves * sm_us;
  cost->memory_us += waves * memory_us;
  cost->total_us += waves * sm_us * pow(1 + pow(memory_us / sm_us, overlap), 1 / overlap);
}

/* Even with a queue, the scheduler deals the first wave in turn, and the second if k is short. */
static bool draws_tickets(const mg_config *config, const mg_partition *partition) {
  const int32_t dealt_waves = partition->steps <= 2 * MG_STAGES ? 2 : 1;
  return config->queue && mg_unit_total(partition) > dealt_waves * partition->workers;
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
  const double last_steps = tail ? (double)steps * tail / shares : steps;
  /* As far as waves run together, the tail costs only its share of a full one. */
  const double blurred = shares > tail ? 0 : 1 - exp(-blur * tile->variation * sqrt(waves));

  mg_cost cost = {0};
  add_waves(&cost, profile, config, tile, waves + blurred * tail / partition.workers,
            partition.workers, steps);
  if (tail) {
    tile_model last = *tile;
    last.memory_us += mg_is_one_region(tail, shares) ? tile->scattered_us : 0;
    add_waves(&cost, profile, config, &last, 1 - blurred, shares, last_steps);
  }
  double late_us = ramp * step_us(tile, 1) * last_steps;
  if (waves && !draws_tickets(config, &partition))
    late_us += drift * tile->variation * cost.sm_us / sqrt(waves) / config->ctas +
               unfairness * cost.memory_us;
  if (mg_is_packed(problem->formats.weights)) {
    const double tiles_per_sm = (double)tiles * config->ctas / partition.workers;
    late_us += cold_height_us * tile->mainloops * (1 - exp(-tiles_per_sm / tile->mainloops));
  }
  cost.sm_us += late_us;
  cost.total_us += late_us;
  if (shares > tail) { /* L2 writes the partial sums back to memory, though none is read again. */
    const double written_bytes = shares * config->cluster * sums_bytes(config, tile);
    cost.overhead_us =
        mg_reduction_us(policy, tail, shares) + written_bytes / (profile->memory_gbps * 1e3);
  }
  return cost;
}

static double fixed_us(const mg_problem *problem, const mg_profile *profile,
                       const mg_config *config, const tile_model *tile) {
  double us = profile->launch_us + cold_job * tile->between_us;
  if (config->queue || config->split != 1)
    us += counters_us;
  if (mg_kernels[config->kernel].tall)
    us += tall_start_us;
  if (problem->gathers)
    us += gather_us;
  return us;
}

/* Adds `share` of the cost, averaged over the tile counts that chance gives. */
static void add_draws(mg_cost *sum, const mg_problem *problem, const mg_profile *profile,
                      const mg_launch *launch, const tile_model *tile, double share) {
  const double weight = share / (double)COUNT_SAMPLES;
  mg_cost cost = {0};
  for (int32_t i = 0, before = 0; i < COUNT_SAMPLES; i++) {
    const double blocks = fmax(round(tile->blocks + count_draws[i] * tile->block_deviation), 1);
    const int32_t tiles =
        (int32_t)fmin(blocks * tile->columns, INT32_MAX / 2); /* Shares add to it. */
    if (tiles != before)
      cost = predict_tiles(problem, profile, launch, tile, tiles);
    before = tiles;
    sum->total_us += cost.total_us * weight;
    sum->memory_us += cost.memory_us * weight;
    sum->sm_us += cost.sm_us * weight;
    sum->overhead_us += cost.overhead_us * weight;
  }
}

mg_cost mg_sm90_predict(const mg_problem *problem, const mg_profile *profile, mg_launch *launch) {
  tile_model tiles[SKEWS];
  for (int i = 0; i < SKEWS; i++)
    tiles[i] = model_tiles(problem, profile, &launch->config, skews[i]);
  launch->policy = make_policy(profile, &launch->config, &tiles[USUAL_SKEW]);
  mg_cost mean = {.overhead_us = fixed_us(problem, profile, &launch->config, &tiles[USUAL_SKEW])};
  for (int i = 0; i < SKEWS; i++)
    add_draws(&mean, problem, profile, launch, &tiles[i], 1 / (double)SKEWS);
  mean.total_us += mean.overhead_us;
  return mean;
}

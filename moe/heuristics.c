#include "moe/heuristics.h"

#include "kernels/simt/geometry.h"
#include "kernels/sm90/geometry.h"
#include "kernels/sm90/workspace.h"

#include <stddef.h>

enum { DEFAULT_COHORT = 8, GPC_SMS = 16, MULTICAST_FROM_ROWS = 128 };

/* Evicting weights first leaves L2 to the output's dirty lines, which is slower where there are
 * many. It pays while k is this many times an expert's rows, so that output is 3% of the bytes. */
enum { EVICT_FROM_K_PER_ROW = 64 };

/* The weights in flight to an SM that keep memory busy. With more, short tiles are slower. */
enum { BYTES_IN_FLIGHT = 72 << 10, FEWEST_STAGES = 5 };

/* Up to this many rows an expert, one 8-bit warp group can keep up with its SM's share of memory.
 * A lone CTA then has the stages of two, which pays where tiles are few. */
enum { LONE_CTA_ROWS = 32 };

/* After this many waves, queued tiles of unequal height end too far apart for trimming to pay. */
enum { BLURRED_FROM_WAVES = 3 };

/* Where tensor cores are slow for the memory, as on the H20 (75 FLOP a byte, the H100 has 475),
 * large batches are bound by the mainloop. Promoting by grouped scales needs two sets of
 * accumulators, for which 3 CTAs per SM leave too few registers. Humming measured 5.6 ms at 3 CTAs
 * and 4.2 ms at 2 on an H20, and caps them from this many rows up. */
enum { CAPPED_FROM_ROWS = 6144, CAPPED_CTAS = 2 };
static const double capped_below_flop_per_byte = 150;

static bool occupancy_is_capped(const mg_problem *problem, const mg_profile *profile) {
  return profile->fp8_tflops * 1e3 < capped_below_flop_per_byte * profile->memory_gbps &&
         problem->formats.input_scales.cols != MG_WHOLE && problem->capacity.layout != MG_MASKED &&
         problem->expected_rows >= CAPPED_FROM_ROWS;
}

/* Under a limit, CTAs would spread over the SMs that were to stay free, so each counts as one.
 * A cluster lies within a GPC, whose even number of SMs may leave two CTAs over for clusters of 4.
 */
static int32_t count_workers(const mg_profile *profile, const mg_config *config) {
  const int32_t sms = mg_usable_sms(profile);
  const int32_t stranded =
      config->cluster > 2 && config->ctas % 2 ? profile->sm_count / GPC_SMS * 2 : 0;
  const int32_t ctas = sms < profile->sm_count ? sms : sms * config->ctas - stranded;
  return mg_min(ctas, MG_MAX_WORKERS) / config->cluster;
}

/* The scale group of the Hopper kernels that fit: the largest in which no scale changes, or 0. */
static int32_t scale_group(const mg_formats *formats) {
  const mg_grouping blocks = formats->weight_scales;
  const int32_t along_k[] = {formats->input_scales.cols, blocks.cols};
  int32_t group = MG_GROUP_K;
  for (int i = 0; i < 2; i++) {
    if (along_k[i] != MG_WHOLE && MG_GROUP_K % along_k[i])
      return 0;
    group = mg_min(group, along_k[i]);
  }
  while (!mg_is_per_channel(blocks) && blocks.rows % group)
    group /= 2;
  return group < MG_WGMMA_K ? 0 : group;
}

/* A tile may start only at a multiple of so many columns, or its weights would cross into another
 * shelf or block. */
static int32_t tile_col_step(const mg_formats *formats, const mg_kernel *kernel) {
  if (formats->weights == MG_MXFP4)
    return MG_SHELF_ROWS;
  const mg_grouping blocks = formats->weight_scales;
  return blocks.rows == 1 || blocks.rows == MG_WHOLE ? 1 : mg_min(kernel->tile_n, kernel->group);
}

static const char *find_activation_fault(const mg_problem *problem, const mg_config *config) {
  const mg_kernel *kernel = &mg_kernels[config->kernel];
  if (kernel->tile_n * config->cluster != MG_GATED_TILE_N)
    return "to fuse the activation, a cluster's tile must have 256 columns";
  if (config->split != 1)
    return "a fused activation cannot wait for the other slices of a split tile";
  if (kernel->group != mg_min(problem->formats.input_scales.cols, MG_GROUP_K))
    return "to fuse the activation, no block of weights may be smaller than an input group";
  if (problem->gating == MG_STACKED && problem->n / 2 % tile_col_step(&problem->formats, kernel))
    return "to fuse the activation, stacked up rows must start where a tile can";
  return NULL;
}

/* Why a Hopper kernel cannot run a problem, however it is configured. NULL if it can. */
static const char *find_misfit(const mg_problem *problem, const mg_profile *profile,
                               const mg_kernel *kernel) {
  const int32_t group = scale_group(&problem->formats);
  if (profile->compute_capability != MG_SM90_CAPABILITY)
    return "it needs a Hopper GPU (compute capability 9.0)";
  if (kernel->weights != problem->formats.weights)
    return "it is for weights of another type";
  if (!group)
    return "it needs scales per 32, 64, 128 or all of k, and per channel or multiple of 32 rows";
  if (kernel->group != group)
    return "it is for input groups or weight blocks of another size";
  return mg_is_aligned(problem) ? NULL : "it needs n and k to be multiples of 16";
}

static const char *find_simt_fault(const mg_problem *problem, const mg_profile *profile) {
  if (profile->compute_capability < MG_SIMT_CAPABILITY)
    return "it needs a GPU of compute capability 7.5 or later";
  return problem->gathers || problem->activates ? "it neither gathers nor fuses the activation"
                                                : NULL;
}

static const char *find_fault(const mg_problem *problem, const mg_profile *profile,
                              const mg_launch *launch) {
  const mg_config *config = &launch->config;
  const mg_kernel *kernel = &mg_kernels[config->kernel];
  if (config->kernel == MG_KERNEL_CPU)
    return profile->compute_capability ? "it runs on the CPU backend only" : NULL;
  if (config->kernel == MG_KERNEL_SIMT)
    return find_simt_fault(problem, profile);
  const char *misfit = find_misfit(problem, profile, kernel);
  if (misfit)
    return misfit;
  if (config->ctas * mg_kernel_cta_registers(kernel) > MG_SM_REGISTERS)
    return "its registers do not fit so many CTAs on an SM";
  if (config->ctas > CAPPED_CTAS && occupancy_is_capped(problem, profile))
    return "on this card, large batches with grouped scales need the registers of 2 CTAs per SM";
  if (!launch->workers)
    return "the SM limit leaves no room for a cluster";
  if (problem->batch_invariant && (config->split != 1 || kernel->k_groups > 1))
    return "splitting k changes the order of sums, and the plan is batch-invariant";
  if (mg_sm90_workspace(launch).bytes > MG_WORKSPACE_LIMIT_BYTES)
    return "its partial sums would not fit the workspace limit";
  return problem->activates ? find_activation_fault(problem, config) : NULL;
}

static mg_candidate assess(const mg_problem *problem, const mg_profile *profile, mg_config config) {
  mg_candidate candidate = {.launch = {.config = config,
                                       .workers = count_workers(profile, &config),
                                       .capacity = problem->capacity}};
  candidate.fault = find_fault(problem, profile, &candidate.launch);
  if (config.kernel == MG_KERNEL_SIMT && !candidate.fault)
    candidate.cost = mg_predict_simt(problem, profile);
  if (config.kernel >= MG_FIRST_SM90_KERNEL && !candidate.fault) {
    candidate.cost = mg_predict(problem, profile, &candidate.launch);
    candidate.workspace_bytes = mg_sm90_workspace(&candidate.launch).bytes;
  }
  return candidate;
}

static bool outranks(const mg_candidate *a, const mg_candidate *b) {
  if (a->fault || b->fault)
    return !a->fault;
  return a->tuned != b->tuned ? a->tuned : a->cost.total_us < b->cost.total_us;
}

/* Keeps the ranking sorted and free of repeats. Of equals, the one inserted first stays ahead. */
static void insert(mg_ranking *ranking, mg_candidate candidate) {
  for (int32_t i = 0; i < ranking->count; i++)
    if (mg_same_config(&ranking->candidates[i].launch.config, &candidate.launch.config))
      return;
  int32_t at = ranking->count++;
  for (; at > 0 && outranks(&candidate, &ranking->candidates[at - 1]); at--)
    ranking->candidates[at] = ranking->candidates[at - 1];
  ranking->candidates[at] = candidate;
}

static int32_t count_stages(const mg_kernel *kernel, int32_t ctas) {
  const int32_t step_bytes = ctas * mg_step_weight_bytes(kernel->weights, kernel->tile_n);
  const int32_t enough = mg_ceil_div(BYTES_IN_FLIGHT, step_bytes);
  return kernel->tall ? MG_STAGES : mg_clamp(enough, FEWEST_STAGES, MG_STAGES);
}

static int32_t mean_rows(const mg_problem *problem) {
  return problem->expected_rows / problem->capacity.experts;
}

/* Not with MXFP4, whose decoder is slow enough that an idle CTA is missed. */
static bool may_trim_queue(const mg_problem *problem, const mg_profile *profile,
                           const mg_config *config) {
  return problem->formats.weights != MG_MXFP4 &&
         mg_expected_tiles(problem, profile, config) <
             BLURRED_FROM_WAVES * count_workers(profile, config);
}

static mg_config plain_config(const mg_problem *problem, int32_t kernel, const mg_config *pins) {
  const int32_t ctas = pins->ctas == MG_UNPINNED ? mg_kernels[kernel].ctas_per_sm : pins->ctas;
  const bool pipelined = kernel >= MG_FIRST_SM90_KERNEL;
  return (mg_config){.kernel = kernel,
                     .ctas = pipelined ? ctas : mg_kernels[kernel].ctas_per_sm,
                     .stages = pipelined ? count_stages(&mg_kernels[kernel], ctas) : 1,
                     .cluster = 1,
                     .split = 1,
                     .cohort = DEFAULT_COHORT,
                     .evict = mean_rows(problem) <= problem->k / EVICT_FROM_K_PER_ROW,
                     .pdl = 1,
                     .prefetch = 1};
}

static void insert_variants(mg_ranking *ranking, const mg_problem *problem,
                            const mg_profile *profile, int32_t kernel, const mg_config *pins) {
  /* Dealt in turn or queued, tiles may trim the workers or use stream-K. */
  static const mg_config schedules[] = {{.split = 1},
                                        {.split = 1, .trim = 1},
                                        {.split = 1, .queue = 1},
                                        {.split = 1, .trim = 1, .queue = 1},
                                        {.split = 0},
                                        {.split = 0, .queue = 1}};
  mg_config config = plain_config(problem, kernel, pins);
  if (kernel < MG_FIRST_SM90_KERNEL) {
    insert(ranking, assess(problem, profile, config));
    return;
  }
  /* Multicast saves too little on short tiles to be worth ranking. */
  const int32_t gated = MG_GATED_TILE_N / mg_kernels[kernel].tile_n;
  const int32_t most =
      problem->activates ? gated : 1 + (mg_kernels[kernel].tile_rows > MULTICAST_FROM_ROWS);
  for (config.cluster = problem->activates ? gated : 1; config.cluster <= most; config.cluster++)
    for (size_t i = 0; i < sizeof schedules / sizeof *schedules; i++) {
      config.split = schedules[i].split;
      config.trim = schedules[i].trim;
      config.queue = schedules[i].queue;
      const mg_config variant = mg_pin_config(config, pins);
      const bool trims_queue = variant.trim && variant.queue && pins->trim == MG_UNPINNED;
      if (!trims_queue || may_trim_queue(problem, profile, &variant))
        insert(ranking, assess(problem, profile, variant));
    }
}

static void insert_kernel(mg_ranking *ranking, const mg_problem *problem, const mg_profile *profile,
                          int32_t kernel, const mg_config *pins) {
  insert_variants(ranking, problem, profile, kernel, pins);
  if (pins->ctas == MG_UNPINNED && mg_kernels[kernel].ctas_per_sm == 2 &&
      problem->formats.weights != MG_MXFP4 && mean_rows(problem) <= LONE_CTA_ROWS) {
    mg_config alone = *pins;
    alone.ctas = 1;
    insert_variants(ranking, problem, profile, kernel, &alone);
  }
}

static void insert_tuned(mg_ranking *ranking, const mg_problem *problem, const mg_profile *profile,
                         const mg_config *tuned, const mg_config *pins) {
  const mg_config config = mg_pin_config(plain_config(problem, tuned->kernel, tuned), tuned);
  const mg_config pinned = mg_pin_config(config, pins);
  mg_candidate candidate = assess(problem, profile, config);
  candidate.tuned = true;
  if (!candidate.fault && mg_same_config(&config, &pinned))
    insert(ranking, candidate);
}

void mg_rank(const mg_problem *problem, const mg_profile *profile, const mg_config *pins,
             const mg_config *tuned, mg_ranking *ranking) {
  ranking->count = 0;
  if (tuned)
    insert_tuned(ranking, problem, profile, tuned, pins);
  if (pins->kernel != MG_UNPINNED) {
    insert_kernel(ranking, problem, profile, pins->kernel, pins);
    return;
  }
  for (int32_t kernel = MG_FIRST_SM90_KERNEL; kernel < MG_KERNEL_COUNT; kernel++)
    if (!find_misfit(problem, profile, &mg_kernels[kernel]))
      insert_kernel(ranking, problem, profile, kernel, pins);
  if (!ranking->count)
    insert_variants(ranking, problem, profile,
                    profile->compute_capability ? MG_KERNEL_SIMT : MG_KERNEL_CPU, pins);
}

static const char *largest_loss(const mg_cost *cost, const mg_cost *best) {
  const double memory = cost->memory_us - best->memory_us;
  const double sm = cost->sm_us - best->sm_us;
  const double overhead = cost->overhead_us - best->overhead_us;
  const double slower = cost->total_us - best->total_us;
  if (overhead >= slower / 2)
    return "more time in launches and reductions";
  return memory > sm ? "more memory traffic" : "more work on the busiest SM";
}

void mg_explain(const mg_ranking *ranking, int32_t rank, mg_reason *verdict) {
  const mg_candidate *candidate = &ranking->candidates[rank];
  const mg_cost *cost = &candidate->cost;
  const mg_cost *best = &ranking->candidates[0].cost;
  if (candidate->fault)
    mg_say(verdict, "not legal: %s", candidate->fault);
  else if (candidate->tuned)
    mg_say(verdict, "chosen: the tuning cache measured it fastest");
  else if (candidate->launch.config.kernel == MG_KERNEL_CPU)
    mg_say(verdict, "chosen: the CPU backend has one kernel");
  else if (candidate->launch.config.kernel == MG_KERNEL_SIMT)
    mg_say(verdict, "chosen: it is pinned, or no tuned kernel fits this format, shape and device");
  else if (rank == 0)
    mg_say(verdict, "chosen: memory %.1f us, busiest SM %.1f us, overhead %.1f us", cost->memory_us,
           cost->sm_us, cost->overhead_us);
  else if (ranking->candidates[0].tuned)
    mg_say(verdict, "lost to the tuning cache");
  else if (cost->total_us == best->total_us)
    mg_say(verdict, "tied: it is predicted to take as long, and is listed later");
  else
    mg_say(verdict, "lost by %.1f%%: %s", 100 * (cost->total_us / best->total_us - 1),
           largest_loss(cost, best));
}

/* Which of the Hopper kernels, and which of their configurations, may run a problem. */
#include "kernels/sm90/family.h"

#include "kernels/sm90/cost.h"
#include "kernels/sm90/launch.h"
#include "kernels/sm90/workspace.h"

enum { DEFAULT_COHORT = 8, GPC_SMS = 16, MULTICAST_FROM_ROWS = 128 };

/* The weights in flight to an SM that keep memory busy. With more, short tiles are slower. */
enum { BYTES_IN_FLIGHT = 72 << 10, FEWEST_STAGES = 5 };

/* A lone CTA has the stages of two, which pays where tiles are short and few. Over many waves, one
 * warp group does not keep up with fast memory: it loses up to 15% on an H200. */
enum { LONE_CTA_ROWS = 32, LONE_CTA_WAVES = 6 };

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

/* A cluster lies within a GPC, whose even number of SMs may leave two CTAs over for clusters of 4.
 */
static int32_t count_workers(const mg_profile *profile, const mg_config *config) {
  const bool strands =
      config->cluster > 2 && config->ctas % 2 && mg_usable_sms(profile) == profile->sm_count;
  const int32_t stranded = strands ? profile->sm_count / GPC_SMS * 2 : 0;
  const int32_t ctas =
      mg_resident_ctas(profile, config->ctas) - stranded - config->spare * config->ctas;
  return mg_min(ctas, MG_MAX_WORKERS) / config->cluster;
}

/* The scale group of the kernels that fit: the largest in which no scale changes, or 0. */
static int32_t scale_group(const mg_formats *formats) {
  const mg_grouping blocks = formats->weight_scales;
  const int32_t along_k[] = {formats->input_scales.cols, blocks.cols};
  int32_t group = MG_GROUP_K;
  for (int i = 0; i < 2; i++) {
    if (along_k[i] != MG_WHOLE && MG_GROUP_K % along_k[i])
      return 0;
    group = mg_min(group, along_k[i]);
  }
  while (!mg_is_packed(formats->weights) && !mg_is_per_channel(blocks) && blocks.rows % group)
    group /= 2;
  return group < MG_WGMMA_K ? 0 : group;
}

/* A tile may start only at a multiple of so many columns, or its weights would cross into another
 * shelf or block. */
static int32_t tile_col_step(const mg_formats *formats, const mg_kernel *kernel) {
  if (mg_is_packed(formats->weights))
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

static const char *find_stripe_fault(const mg_problem *problem, const mg_profile *profile,
                                     const mg_config *config) {
  const mg_tiling tiling =
      mg_kernel_tiling(&mg_kernels[config->kernel], problem->n, config->cluster, config->cohort);
  if (!problem->is_summed)
    return "only a routed layer's w2 has stripes, and spares SMs";
  if (!config->stripe || tiling.col_tiles % config->stripe)
    return "its columns must be whole stripes";
  if (config->split != 1)
    return "the combine cannot follow split tiles";
  return mg_usable_sms(profile) < profile->sm_count ? "under an SM limit, it spares no SMs" : NULL;
}

static const char *find_misfit(const mg_problem *problem, const mg_profile *profile,
                               const mg_kernel *kernel) {
  const int32_t group = scale_group(&problem->formats);
  if (profile->compute_capability != MG_SM90_CAPABILITY)
    return "it needs a Hopper GPU (compute capability 9.0)";
  if (kernel->weights != problem->formats.weights)
    return "it is for weights of another type";
  if (mg_is_16_bit(problem->formats.input))
    return "it is for quantized inputs";
  if (!group)
    return "it needs scales per 32, 64, 128 or all of k, and per channel or multiple of 32 rows";
  if (kernel->group != group)
    return "it is for input groups or weight blocks of another size";
  return mg_is_aligned(problem) ? NULL : "it needs n and k to be multiples of 16";
}

static const char *find_fault(const mg_problem *problem, const mg_profile *profile,
                              const mg_launch *launch) {
  const mg_config *config = &launch->config;
  const mg_kernel *kernel = &mg_kernels[config->kernel];
  if (config->ctas * mg_kernel_cta_registers(kernel) > MG_SM_REGISTERS)
    return "its registers do not fit so many CTAs on an SM";
  if (config->ctas > CAPPED_CTAS && occupancy_is_capped(problem, profile))
    return "on this card, large batches with grouped scales need the registers of 2 CTAs per SM";
  if (launch->workers <= 0)
    return "the SM limit leaves no room for a cluster";
  if (problem->batch_invariant && (config->split != 1 || kernel->k_groups > 1))
    return "splitting k changes the order of sums, and the plan is batch-invariant";
  if (mg_sm90_workspace(launch).bytes > MG_WORKSPACE_LIMIT_BYTES)
    return "its partial sums would not fit the workspace limit";
  if (config->stripe || config->spare)
    return find_stripe_fault(problem, profile, config);
  return problem->activates ? find_activation_fault(problem, config) : NULL;
}

static void assess(const mg_problem *problem, const mg_profile *profile, mg_candidate *candidate) {
  mg_launch *launch = &candidate->launch;
  launch->workers = count_workers(profile, &launch->config);
  candidate->fault = find_fault(problem, profile, launch);
  if (candidate->fault)
    return;
  candidate->cost = mg_sm90_predict(problem, profile, launch);
  candidate->workspace_bytes = mg_sm90_workspace(launch).bytes;
}

static int32_t count_stages(const mg_kernel *kernel, int32_t ctas) {
  const int32_t step_bytes = ctas * mg_step_weight_bytes(kernel->weights, kernel->tile_n);
  const int32_t enough = mg_ceil_div(BYTES_IN_FLIGHT, step_bytes);
  return kernel->tall ? MG_STAGES : mg_clamp(enough, FEWEST_STAGES, MG_STAGES);
}

static int32_t mean_rows(const mg_problem *problem) {
  return problem->expected_rows / problem->capacity.experts;
}

/* Not with 4 bits, whose decoding is slow enough that an idle CTA is missed: by up to 17%. */
static bool may_trim_queue(const mg_problem *problem, const mg_profile *profile,
                           const mg_config *config) {
  return !mg_is_packed(problem->formats.weights) &&
         mg_sm90_expected_tiles(problem, profile, config) <
             BLURRED_FROM_WAVES * count_workers(profile, config);
}

static mg_config plain_config(const mg_problem *problem, const mg_profile *profile, int32_t kernel,
                              int32_t ctas) {
  return (mg_config){.kernel = kernel,
                     .ctas = ctas,
                     .stages = count_stages(&mg_kernels[kernel], ctas),
                     .cohort = DEFAULT_COHORT,
                     .evict = mg_should_evict(problem, profile),
                     .pdl = 1,
                     .prefetch = 1};
}

static int32_t list_schedules(const mg_problem *problem, const mg_profile *profile,
                              const mg_config *pins, int32_t ctas, mg_config *variants) {
  /* Dealt in turn or queued, tiles may trim the workers or use stream-K. */
  static const mg_config schedules[] = {{.split = 1},
                                        {.split = 1, .trim = 1},
                                        {.split = 1, .queue = 1},
                                        {.split = 1, .trim = 1, .queue = 1},
                                        {.split = 0},
                                        {.split = 0, .queue = 1}};
  enum { SCHEDULES = sizeof schedules / sizeof *schedules };
  _Static_assert(2 * 2 * SCHEDULES <= MG_MAX_VARIANTS, "two clusters, and two numbers of CTAs");
  const mg_kernel *kernel = &mg_kernels[pins->kernel];
  mg_config config = plain_config(problem, profile, pins->kernel, ctas);
  /* Multicast saves too little on short tiles to be worth ranking, and clusters of 4 lose 13%. */
  const int32_t gated = MG_GATED_TILE_N / kernel->tile_n;
  const int32_t most = problem->activates ? gated : 1 + (kernel->tile_rows > MULTICAST_FROM_ROWS);
  int32_t count = 0;
  for (config.cluster = problem->activates ? gated : 1; config.cluster <= most; config.cluster++)
    for (size_t i = 0; i < SCHEDULES; i++) {
      config.split = schedules[i].split;
      config.trim = schedules[i].trim;
      config.queue = schedules[i].queue;
      const mg_config variant = mg_pin_config(config, pins);
      const bool trims_queue = variant.trim && variant.queue && pins->trim == MG_UNPINNED;
      if (!trims_queue || may_trim_queue(problem, profile, &variant))
        variants[count++] = variant;
    }
  return count;
}

static int32_t list(const mg_problem *problem, const mg_profile *profile, const mg_config *pins,
                    mg_config variants[MG_MAX_VARIANTS]) {
  if (pins->ctas != MG_UNPINNED)
    return list_schedules(problem, profile, pins, pins->ctas, variants);
  const int32_t ctas = mg_kernels[pins->kernel].ctas_per_sm;
  const int32_t count = list_schedules(problem, profile, pins, ctas, variants);
  const bool may_be_alone =
      ctas == 2 && !mg_is_packed(problem->formats.weights) && mean_rows(problem) <= LONE_CTA_ROWS &&
      mg_sm90_expected_tiles(problem, profile, variants) < LONE_CTA_WAVES * mg_usable_sms(profile);
  return count + (may_be_alone ? list_schedules(problem, profile, pins, 1, variants + count) : 0);
}

static const mg_config_key keys[] = {
    MG_KEY(ctas, .low = 1, .high = 3),
    MG_KEY(stages, .low = 3, .high = MG_STAGES),
    MG_KEY(cluster, .low = 1, .high = MG_MAX_CLUSTER, .doubles = true),
    MG_KEY(split, .high = MG_MAX_PEERS, .zero = "auto"),
    MG_KEY(trim, .high = 1),
    MG_KEY(queue, .high = 1),
    MG_KEY(cohort, .low = 1, .high = 64),
    MG_KEY(evict, .high = 1),
    MG_KEY(pdl, .high = 1),
    MG_KEY(prefetch, .high = 1),
    MG_KEY(stripe, .high = 4),
    MG_KEY(spare, .high = 64)};

const mg_family mg_sm90_family = {.name = "sm90",
                                  .keys = keys,
                                  .key_count = sizeof keys / sizeof *keys,
                                  .find_misfit = find_misfit,
                                  .list = list,
                                  .assess = assess,
                                  .load = mg_sm90_load,
                                  .run = mg_sm90_run};

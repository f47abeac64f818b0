/* Which of the kernels on mma.sync may run a problem, in which shapes, and how fast. The price is a
 * roofline of the card's own rates. */
#include "kernels/mma/family.h"

#include "kernels/cuda/hopper.h"
#include "kernels/dealing.h"
#include "kernels/mma/launch.h"

#include <math.h>

enum { SCHEDULERS = 4 };

/* A warp's instructions, as counted in the SASS. */
static const double step_instructions = 200;   /* To copy a step, and to wait for one. */
static const double word_instructions = 18;    /* To decode 8 weights in each lane. */
static const double multiply_instructions = 4; /* An mma.sync, with its loads and its scaling. */
static const double tile_instructions = 300;

/* Round figures that hold for all these GPUs. */
static const double issue_cycles = 1.3;     /* For an instruction, with many warps */
static const double lone_warp_cycles = 2.5; /* and with one. */
static const double l2_bytes_per_cycle = 32;
static const double memory_latency_us = 1;

static const char *find_misfit(const mg_problem *problem, const mg_profile *profile,
                               const mg_kernel *kernel) {
  const mg_formats *formats = &problem->formats;
  if (profile->compute_capability < MG_MMA_CAPABILITY)
    return "it needs a GPU of compute capability 8.0 or later";
  const char *other_types = mg_find_type_misfit(problem, kernel);
  if (other_types)
    return other_types;
  if (!mg_suits_atoms(formats))
    return MG_ATOMS_NEED;
  if (mg_weight_bytes(mg_shape_of(formats, problem->n, problem->k)) > INT32_MAX)
    return "it takes experts of under 2 GB";
  if ((!mg_is_packed(formats->weights) && formats->weight_scales.cols % kernel->group) ||
      formats->input_scales.cols % kernel->group)
    return "its scales change less often along k";
  return mg_is_aligned(problem) ? NULL : "it needs n and k to be multiples of 16";
}

static mg_kernel configure(const mg_config *config) {
  mg_kernel kernel = mg_kernels[config->kernel];
  kernel.tile_n = config->warps * MG_WARP_N;
  kernel.tile_rows = config->rows;
  kernel.warps = kernel.n_groups = config->warps;
  return kernel;
}

static int32_t count_fitting_stages(const mg_profile *profile, const mg_config *config) {
  const int32_t room =
      profile->shared_bytes / config->ctas - MG_RESERVED_SHARED_BYTES - MG_MMA_CONTROL_BYTES;
  return room / mg_stage_of(config).bytes;
}

/* Hopper has FP8 only in wgmma. */
static bool has_fp8_mma(const mg_profile *profile) {
  return profile->fp8_tflops > 0 && profile->compute_capability != MG_SM90_CAPABILITY;
}

/* The CTAs of an SM share its rates. A CTA's warps are also slowed by their own latencies. */
static mg_tile_price price_tile(const mg_problem *problem, const mg_profile *profile,
                                const mg_config *config) {
  const mg_kernel kernel = configure(config);
  const mg_tile_set tiles = mg_expect_tiles(problem, &kernel);
  const int32_t height = mg_mma_height(tiles.rows);
  const bool is_narrow =
      kernel.input == MG_INT8 || (kernel.input == MG_E4M3 && has_fp8_mma(profile));
  const double words = MG_WARP_N * MG_GROUP_K / (32.0 * 8);
  const double multiplies = words * height / (double)MG_ATOM_TOKENS / (is_narrow ? 2 : 1);
  const double instructions =
      step_instructions +
      (is_narrow && !mg_is_packed(kernel.weights) ? 0 : words * word_instructions) +
      multiplies * multiply_instructions * (kernel.input == MG_INT8 ? 2 : 1) *
          (kernel.group < MG_GROUP_K ? 1 : 0.5);
  const int32_t ctas = mg_resident_ctas(profile, config->ctas) / mg_usable_sms(profile);
  const double pace =
      hypot(issue_cycles * ctas * config->warps / (double)SCHEDULERS, lone_warp_cycles);
  const double tensor = ctas * config->warps * multiplies * 4096 / profile->mma_flop;
  const double bytes =
      tiles.step_bytes * tiles.readers + tiles.rows * MG_GROUP_K * mg_type_bytes(kernel.input);
  const double latency = memory_latency_us * profile->clock_ghz * 1e3 / (config->stages - 1);
  return (mg_tile_price){
      fmax(fmax(instructions * pace, tensor), fmax(ctas * bytes / l2_bytes_per_cycle, latency)),
      (tile_instructions + 4 * height) * pace};
}

static void assess(const mg_problem *problem, const mg_profile *profile, mg_candidate *candidate) {
  const mg_config *config = &candidate->launch.config;
  candidate->launch.workers = mg_min(mg_resident_ctas(profile, config->ctas), MG_MAX_WORKERS);
  if (config->ctas * config->warps > MG_MMA_SM_WARPS)
    candidate->fault = "the registers of so many warps do not fit an SM";
  else if (config->stages > count_fitting_stages(profile, config))
    candidate->fault = "its stages do not fit shared memory";
  else if (problem->activates && mg_is_quantized(problem->formats.input))
    candidate->fault = "it fuses only activations that stay at 16 bits";
  else
    mg_assess_deal(problem, profile, price_tile(problem, profile, config), candidate);
}

/* Routing is uneven, and an expert that outgrows a tile is decoded again. So tiles have room for
 * well over the mean. */
static int32_t choose_rows(const mg_problem *problem) {
  const double most =
      fmin(mg_expected_tokens(problem),
           1.5 * problem->expected_rows / mg_live_experts(problem) + (double)MG_ATOM_TOKENS);
  int32_t rows = MG_MMA_LEAST_ROWS;
  while (rows < most && rows < MG_MMA_MOST_ROWS)
    rows *= 2;
  return rows;
}

static int32_t list(const mg_problem *problem, const mg_profile *profile, const mg_config *pins,
                    mg_config variants[MG_MAX_VARIANTS]) {
  mg_list_the_only_way(problem, profile, pins, variants);
  mg_config plain = variants[0];
  plain.rows = choose_rows(problem);
  plain.cohort = MG_DEALT_COHORT;
  int32_t count = 0;
  for (plain.warps = MG_MMA_LEAST_WARPS; plain.warps <= MG_MMA_MOST_WARPS; plain.warps *= 2)
    for (plain.ctas = 1; plain.ctas * plain.warps <= MG_MMA_SM_WARPS; plain.ctas++)
      for (plain.split = 1; plain.split >= 0; plain.split--) {
        const mg_config shape = mg_pin_config(plain, pins);
        plain.stages = mg_clamp(count_fitting_stages(profile, &shape), 2, MG_MMA_MOST_STAGES);
        variants[count++] = mg_pin_config(plain, pins);
      }
  return count;
}

static const mg_config_key keys[] = {
    MG_KEY(warps, .low = MG_MMA_LEAST_WARPS, .high = MG_MMA_MOST_WARPS, .doubles = true),
    MG_KEY(rows, .low = MG_MMA_LEAST_ROWS, .high = MG_MMA_MOST_ROWS, .doubles = true),
    MG_KEY(ctas, .low = 1, .high = MG_MMA_SM_WARPS / MG_MMA_LEAST_WARPS),
    MG_KEY(stages, .low = 2, .high = MG_MMA_MOST_STAGES),
    MG_KEY(split, .high = MG_MAX_PEERS, .zero = "auto"),
    MG_KEY(cohort, .low = 1, .high = 64),
    MG_KEY(pdl, .high = 1)};

const mg_family mg_mma_family = {.name = "mma",
                                 .keys = keys,
                                 .key_count = sizeof keys / sizeof *keys,
                                 .tier = 1,
                                 .has_one_launch = true,
                                 .find_misfit = find_misfit,
                                 .list = list,
                                 .assess = assess,
                                 .configure = configure,
                                 .load = mg_mma_load,
                                 .run = mg_mma_run};

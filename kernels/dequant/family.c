/* Which of the dequantizing kernels, and which of their configurations, may run a problem. */
#include "kernels/dequant/family.h"

#include "kernels/dealing.h"
#include "kernels/dequant/launch.h"

#include <math.h>

/* These come from timings on an H100 and an H200. */
static const double decode_cycles = 300;      /* Of an SM, for a step of a shelf of 4 bits, */
static const double byte_decode_cycles = 520; /* and of 8. */
static const double more_warps = 0.94;        /* Of those, with the warps of a short kernel. */
static const double outgrowing = 0.4; /* Its loss to uneven routing, where the mean fills a tile. */
static const double step_cycles = 260; /* For a step's barriers. */
static const double tensor_efficiency = 0.8;
static const double l2_bytes_per_cycle = 24; /* To each SM, while all read. */
static const double scale_stalls = 0.12; /* Of memory's time, for MXFP8's scales of 256 columns. */
static const double tile_cycles = 1200;  /* For the epilogue, */
static const double value_cycles = 0.07; /* and for each value of the tile. */

static const char *find_misfit(const mg_problem *problem, const mg_profile *profile,
                               const mg_kernel *kernel) {
  const mg_formats *formats = &problem->formats;
  if (profile->compute_capability != MG_SM90_CAPABILITY)
    return "it needs a Hopper GPU (compute capability 9.0)";
  const char *other_types = mg_find_type_misfit(problem, kernel);
  if (other_types)
    return other_types;
  if (!mg_is_packed(formats->weights) && formats->weight_scales.cols % kernel->group)
    return "it needs weight scales per multiple of 32 along k";
  return mg_is_aligned(problem) ? NULL : "it needs n and k to be multiples of 16";
}

static mg_tile_price price_tile(const mg_problem *problem, const mg_kernel *kernel) {
  const mg_tile_set tiles = mg_expect_tiles(problem, kernel);
  const int32_t height = mg_dequant_height(tiles.rows);
  const int32_t shelves = kernel->tile_n / MG_SHELF_ROWS;
  const bool is_short = kernel->tile_rows < MG_DEQUANT_ROWS;
  const double decoding = shelves * (is_short ? more_warps : 1) *
                          (mg_is_packed(kernel->weights) ? decode_cycles : byte_decode_cycles);
  const double multiplying = 4 * shelves * height / tensor_efficiency;
  const double reading =
      (tiles.step_bytes * tiles.readers / 2 + 2 * MG_GROUP_K * height) / l2_bytes_per_cycle;
  const double stretch = 1 + is_short * outgrowing * pow(tiles.rows / (double)kernel->tile_rows, 4);
  return (mg_tile_price){stretch * (step_cycles + fmax(decoding, fmax(multiplying, reading))),
                         tile_cycles + value_cycles * kernel->tile_n * height};
}

static void assess(const mg_problem *problem, const mg_profile *profile, mg_candidate *candidate) {
  const mg_kernel *kernel = &mg_kernels[candidate->launch.config.kernel];
  candidate->launch.workers = mg_usable_sms(profile);
  if (problem->activates && problem->gating == MG_STACKED && mg_is_packed(kernel->weights) &&
      problem->n / 2 % MG_SHELF_ROWS)
    candidate->fault = "to fuse the activation, stacked up rows must start where a tile can";
  else
    mg_assess_deal(problem, profile, price_tile(problem, kernel), candidate);
  if (kernel->tile_n > 2 * MG_SHELF_ROWS &&
      mg_has_mxfp8_scales(kernel->weights, problem->formats.weight_scales))
    candidate->cost.total_us += scale_stalls * candidate->cost.memory_us;
}

static int32_t list(const mg_problem *problem, const mg_profile *profile, const mg_config *pins,
                    mg_config variants[MG_MAX_VARIANTS]) {
  mg_list_the_only_way(problem, profile, pins, variants);
  mg_config config = variants[0];
  config.cohort = MG_DEALT_COHORT;
  config.evict = mg_should_evict(problem, profile);
  variants[0] = mg_pin_config(config, pins);
  config.split = 0;
  variants[1] = mg_pin_config(config, pins);
  return 2;
}

static const mg_config_key keys[] = {MG_KEY(split, .high = MG_MAX_PEERS, .zero = "auto"),
                                     MG_KEY(cohort, .low = 1, .high = 64), MG_KEY(evict, .high = 1),
                                     MG_KEY(pdl, .high = 1)};

const mg_family mg_dequant_family = {.name = "dequant",
                                     .keys = keys,
                                     .key_count = sizeof keys / sizeof *keys,
                                     .find_misfit = find_misfit,
                                     .list = list,
                                     .assess = assess,
                                     .load = mg_dequant_load,
                                     .run = mg_dequant_run};

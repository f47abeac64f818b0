#include "kernels/dequant/cost.h"

#include "kernels/dealing.h"
#include "kernels/dequant/geometry.h"

#include <math.h>

/* integration/cost fits these to layers on an H100. Cycles are an SM's. */
static const double nibble_cycles = 191;        /* To decode a step of a shelf of NVFP4 or INT4, */
static const double mxfp4_cycles = 270;         /* of MXFP4, */
static const double byte_cycles = 343;          /* and of 8 bits. */
static const double more_warps_stretch = 0.824; /* Of a step, with the warps of a short kernel. */
static const double barrier_cycles = 178;       /* Of a step. */
static const double row_cycles = 3.14;          /* To multiply a row by a step of a shelf. */
static const double decode_overlap = 1.57;      /* The norm that joins decoding and multiplying. */
static const double token_cycles = 6.16;        /* For a step of a row to arrive. */
static const double tile_cycles = 694;          /* For the epilogue, */
static const double value_cycles = 0.092;       /* and for each value of the tile. */
static const double scale_stalls = 0.0997;      /* Of memory's time, by 128 columns of MXFP8. */
static const double cold_start_us = 4.29;
static const double sort_us = 1.72;
static const double latch_us = 0.499; /* For being ready to split. */
/* How long CTAs end apart. Without `balance`, each wave is a random step of this share of what the
 * tallest tile takes beyond the mean. */
static const double dealt_lag = 0.7;
static const double whole_lag = 0.0403; /* Of a mean tile, where no last wave can be split. */

/* Experts' rows over their mean, in five equal shares of a mildly skewed routing. */
static const double popularities[] = {0.45, 0.7, 0.9, 1.2, 1.75};
enum { SHARES = sizeof popularities / sizeof *popularities };

/* Of one of the tiles into which an expert's `rows` are cut. */
static mg_tile_price price_tile(const mg_kernel *kernel, double rows) {
  const int32_t height = mg_dequant_height((int32_t)ceil(rows / ceil(rows / kernel->tile_rows)));
  const int32_t shelves = kernel->tile_n / MG_SHELF_ROWS;
  const double decoding = kernel->weights == MG_MXFP4     ? mxfp4_cycles
                          : mg_is_packed(kernel->weights) ? nibble_cycles
                                                          : byte_cycles;
  const double multiplying = row_cycles * height;
  const double shelf_cycles =
      pow(pow(decoding, decode_overlap) + pow(multiplying, decode_overlap), 1 / decode_overlap);
  const double stretch = kernel->tile_rows < MG_DEQUANT_ROWS ? more_warps_stretch : 1;
  return (mg_tile_price){barrier_cycles + token_cycles * height + stretch * shelves * shelf_cycles,
                         tile_cycles + value_cycles * kernel->tile_n * height};
}

void mg_dequant_predict(const mg_problem *problem, const mg_profile *profile,
                        mg_candidate *candidate) {
  const mg_config *config = &candidate->launch.config;
  const mg_kernel *kernel = &mg_kernels[config->kernel];
  const mg_tile_set even = mg_expect_tiles(problem, kernel);
  const double mean_rows = problem->expected_rows / mg_live_experts(problem);
  const int32_t steps = mg_ceil_div(problem->k, MG_GROUP_K);
  mg_tile_price price = {0}; /* For each tile of the even routing. */
  double all_weights = 0, most_cycles = 0;
  for (int i = 0; i < SHARES; i++) {
    const double rows = mean_rows * popularities[i], cut = ceil(rows / kernel->tile_rows);
    const mg_tile_price one = price_tile(kernel, rows);
    const double weight = cut / even.readers / (double)SHARES;
    price.step_cycles += weight * one.step_cycles;
    price.tile_cycles += weight * one.tile_cycles;
    all_weights += weight;
    most_cycles = fmax(most_cycles, steps * one.step_cycles + one.tile_cycles);
  }
  mg_assess_deal(problem, profile, price, candidate);
  if (candidate->fault)
    return;

  const double mean_cycles = (steps * price.step_cycles + price.tile_cycles) / all_weights;
  const bool splits = config->split != 1;
  const double waves = ceil(even.count / candidate->launch.workers);
  const double scatter = config->balance && waves > 1 ? 0 : sqrt(waves);
  const double lag_cycles =
      scatter * dealt_lag * (most_cycles - mean_cycles) + !splits * whole_lag * mean_cycles;
  const bool stalls = mg_has_mxfp8_scales(kernel->weights, problem->formats.weight_scales);
  candidate->cost.total_us +=
      cold_start_us + config->balance * sort_us + splits * latch_us +
      mg_cycles_to_us(profile, lag_cycles) +
      stalls * scale_stalls * kernel->tile_n / 128 * candidate->cost.memory_us;
}

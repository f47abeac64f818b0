#include "moe/strategies/stripes.h"

#include <math.h>

/* These come from layers on an H100 and an H200. */
static const double room_bytes = 26e6; /* L2 keeps two copies of what all SMs read. */
static const double l2_bytes_per_us = 5.35e6;
static const double weight_efficiency = 0.85;  /* Of memory, which stripes read in small pieces. */
static const double spare_bytes_per_us = 42e3; /* That one SM's combine moves. */
static const double spare_share = 0.215;       /* Of the SMs. */
static const double tile_wait_us = 0.6;        /* For a tile's stores to land. */
static const double caution =
    1.1; /* A combine that falls behind loses more than one ahead gains. */

enum { NARROW_COLS = 128 };
enum { HIDING_K = 512 }; /* From here on, the next tile takes longer than that wait. */

/* One stripe is written while the one before is summed, and each reads all of w2's input. */
static bool fits_l2(const mg_layer_problem *layer, int32_t cols) {
  return layer->expected_rows * (2.0 * cols * sizeof(uint16_t) + layer->intermediate) <= room_bytes;
}

bool mg_pin_stripes(const mg_layer_problem *layer, const mg_profile *profile, mg_config *pins) {
  mg_config own = mg_no_pins();
  own.stripe = own.split = own.queue = own.evict = 1;
  own.cluster = fits_l2(layer, 2 * NARROW_COLS) ? 2 : 1;
  own.spare = (int32_t)(spare_share * profile->sm_count);
  *pins = mg_pin_config(own, pins);
  const double products = (double)layer->expected_rows * layer->hidden * sizeof(uint16_t);
  return products > room_bytes && fits_l2(layer, NARROW_COLS);
}

double mg_predict_stripes(const mg_layer_problem *layer, const mg_profile *profile,
                          const mg_candidate *w2) {
  const mg_config *config = &w2->launch.config;
  const int32_t tile_cols = config->cluster * mg_kernels[config->kernel].tile_n;
  const double row_bytes = (double)layer->hidden * sizeof(uint16_t);
  const double products = layer->expected_rows * row_bytes;
  const double output = (double)layer->max_tokens / layer->expected_lots * row_bytes;
  const double col_tiles = mg_ceil_div(layer->hidden, tile_cols);
  const double live = mg_min(layer->experts, layer->expected_rows);
  const double inputs = col_tiles * layer->expected_rows * layer->intermediate;
  const double weights = live * (double)mg_weight_bytes(mg_shape_of(&layer->formats, layer->hidden,
                                                                    layer->intermediate));
  const double moving_us = weights / (weight_efficiency * profile->memory_gbps * 1e3) +
                           (inputs + 2 * products + output) / l2_bytes_per_us;
  const double summing_us = (products + output) / (config->spare * spare_bytes_per_us);
  const double wait_us = layer->intermediate < HIDING_K ? tile_wait_us : 0;
  const double sm_us = w2->cost.sm_us + wait_us * live * col_tiles / w2->launch.workers;
  return w2->cost.overhead_us + caution * fmax(fmax(moving_us, summing_us), sm_us);
}

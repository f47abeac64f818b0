#include "moe/lots.h"

#include <math.h>

/* No lot's rows need less scratch. Smaller ones would save little, and add many launches. */
static const double least_bytes = 384e6;

/* An expert of so many rows multiplies for longer than it takes to read its weights again. */
enum { TALL_ROWS = 512 };

/* Even an empty one costs its launches. */
enum { MOST_LOTS = 8 };

/* Of the expected rows, for a lot that is to take them all. */
static const double headroom = 1.25;

static int32_t choose_lot_tokens(const mg_layer_problem *layer) {
  const double row_bytes = (double)layer->hidden * sizeof(uint16_t) +
                           (double)layer->intermediate * mg_type_bytes(layer->formats.input);
  const double to_take_all = layer->max_rows / (headroom * layer->expected_rows);
  const double to_stay_tall = layer->expected_rows / ((double)TALL_ROWS * layer->experts);
  const double useful = fmin(layer->max_rows * row_bytes / least_bytes, MOST_LOTS);
  const double lots = fmin(fmax(to_take_all, to_stay_tall), useful);
  return mg_ceil_div(layer->max_tokens, mg_max((int32_t)lots, 1));
}

void mg_cut_into_lots(mg_layer_problem *layer, int32_t lot_tokens) {
  lot_tokens = lot_tokens ? lot_tokens : choose_lot_tokens(layer);
  if (lot_tokens >= layer->max_tokens)
    return;
  layer->lot_tokens = lot_tokens;
  layer->max_rows = lot_tokens * layer->top_k;
  if (layer->expected_rows > layer->max_rows) {
    layer->expected_lots = mg_ceil_div(layer->expected_rows, layer->max_rows);
    layer->expected_rows = mg_ceil_div(layer->expected_rows, layer->expected_lots);
  }
}

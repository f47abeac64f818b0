/* The operands of one layer on a device. */
#ifndef CLI_LAYER_LAYER_H
#define CLI_LAYER_LAYER_H

#include "layer/draw.h"
#include "trial/problem.h"

struct layer {
  const struct draw *draw; /* Borrowed. */
  moegemm_layer_args args; /* Ready for run_layer. */
  /* For the references. */
  struct problem w13; /* Its input has a quantized copy of a token in each slot. */
  struct tensor w2;
  const struct route *routes;
  const int32_t *terms;
};

/* Gaussian operands for the layer whose output is in `buffers`. */
struct layer generate_layer(const struct draw *draw, struct buffers *buffers, int64_t seed);

/* Quantizes `rows` rows as the layer does. With `routes`, it takes each from its source. */
struct tensor quantize_rows(const struct draw *draw, struct result values, int64_t rows,
                            int64_t cols, const struct route *routes, struct pool *pool);

#endif

/* The operands of one layer on a device. */
#ifndef CLI_LAYER_LAYER_H
#define CLI_LAYER_LAYER_H

#include "layer/draw.h"
#include "trial/problem.h"

struct layer {
  const struct draw *draw; /* Borrowed. */
  moegemm_layer_args args; /* For run_layer, once it has been handed the weights. */
  /* For the references. */
  struct problem w13; /* Its input has a quantized copy of a token in each slot. */
  struct tensor w2;
  const struct route *routes;
  const int32_t *terms;
};

/* Gaussian operands for the layer whose output is in `buffers`. */
struct layer generate_layer(const struct draw *draw, struct buffers *buffers, int64_t seed);

/* Quantizes `rows` rows as the layer does for `gemm`, which is its draw's w13 or w2. With
 * `slots_of`, it takes each from the source of that layer's slot, in its expert's order. */
struct tensor quantize_rows(const struct draw *draw, const struct placement *gemm,
                            struct result values, int64_t rows, const struct layer *slots_of,
                            struct pool *pool);

/* ---- The layer as plain steps: each reference is this around its own GEMM (unfused.c) ---- */

/* From the product of layer->w13: activates and quantizes, and returns the second GEMM. */
struct problem activate(const struct layer *layer, struct result gate_up, struct pool *pool);
/* From the product of that: the layer's output. */
struct result combine(const struct layer *layer, struct result products, struct pool *pool);

struct result layer_in_fp64(const struct layer *layer, struct pool *pool);
struct result unquantized_layer_in_fp64(const struct layer *layer, struct pool *pool);

#endif

/* A layer as plain steps, each written to memory. Both references are this, around their own GEMM.
 * Between the GEMMs it works in FP64, and rounds gates, ups and activations where the header says.
 */
#ifndef CLI_LAYER_UNFUSED_H
#define CLI_LAYER_UNFUSED_H

#include "layer/layer.h"

/* From the product of layer->w13: activates and quantizes, and returns the second GEMM. */
struct problem activate(const struct layer *layer, struct result gate_up, struct pool *pool);
/* From the product of that: the layer's output. */
struct result combine(const struct layer *layer, struct result products, struct pool *pool);

/* Only the result stays in `pool`. */
struct result layer_in_fp64(const struct layer *layer, struct pool *pool);

#endif

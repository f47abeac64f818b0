#include "layer/layer.h"

static struct result activations_of(const struct layer *layer, const moegemm_layer_desc *desc,
                                    struct result gate_up, struct pool *pool) {
  const int64_t values = layer->draw->w2.slot_count * desc->intermediate;
  const struct activate_job job = {
      .desc = *desc,
      .gate_up = gate_up,
      .bias = layer->args.w13.bias,
      .routes = layer->routes,
      .output = pool_allocate(pool, values, sizeof(float)),
  };
  pool->device->activate(&job, values);
  return (struct result){job.output, MOEGEMM_TYPE_FP32, .by_slot = true};
}

struct problem activate(const struct layer *layer, struct result gate_up, struct pool *pool) {
  const struct draw *draw = layer->draw;
  moegemm_layer_desc desc = draw->desc;
  desc.precision = MOEGEMM_PRECISION_QUANTIZED;
  const struct result activations = activations_of(layer, &desc, gate_up, pool);
  return (struct problem){
      &draw->w2, pool->device,
      quantize_rows(draw, &draw->w2, activations, draw->w2.slot_count, NULL, pool), layer->w2};
}

static struct result sum_slots(const struct layer *layer, moegemm_weighting weighting,
                               struct result products, struct pool *pool) {
  const struct draw *draw = layer->draw;
  const int64_t values = draw->ends.slot_count * draw->desc.hidden;
  const struct combine_job job = {
      .products = products,
      .bias = layer->args.w2.bias,
      .routes = layer->routes,
      .terms = layer->terms,
      .terms_per_sum = draw->terms_per_sum,
      .hidden = draw->desc.hidden,
      .weighting = weighting,
      .output = pool_allocate(pool, values, sizeof(float)),
  };
  pool->device->combine(&job, values);
  return (struct result){job.output, MOEGEMM_TYPE_FP32, .by_slot = true};
}

struct result combine(const struct layer *layer, struct result products, struct pool *pool) {
  return sum_slots(layer, layer->draw->desc.weighting, products, pool);
}

struct result layer_in_fp64(const struct layer *layer, struct pool *pool) {
  struct pool steps = {.device = pool->device};
  const struct problem w2 = activate(layer, multiply_in_fp64(&layer->w13, &steps), &steps);
  const struct result output = combine(layer, multiply_in_fp64(&w2, &steps), pool);
  pool->device->finish("the FP64 layer");
  release_pool(&steps);
  return output;
}

static struct result project(const struct layer *layer, struct result values, struct tensor weights,
                             struct pool *pool) {
  const int64_t sums = layer->draw->w2.slot_count * weights.rows;
  const struct project_job job = {values, weights, layer->routes,
                                  pool_allocate(pool, sums, sizeof(float))};
  pool->device->project(&job, sums);
  return (struct result){job.output, MOEGEMM_TYPE_FP32, .by_slot = true};
}

struct result unquantized_layer_in_fp64(const struct layer *layer, struct pool *pool) {
  struct pool steps = {.device = pool->device};
  moegemm_layer_desc desc = layer->draw->desc;
  desc.precision = MOEGEMM_PRECISION_UNQUANTIZED;
  desc.weighting = MOEGEMM_WEIGHT_AFTER_W2;
  const struct result input = {layer->args.input, MOEGEMM_TYPE_BF16, .by_slot = false};
  const struct result gate_up = project(layer, input, layer->w13.weights, &steps);
  const struct result products =
      project(layer, activations_of(layer, &desc, gate_up, &steps), layer->w2, &steps);
  const struct result output = sum_slots(layer, desc.weighting, products, pool);
  pool->device->finish("the unquantized FP64 layer");
  release_pool(&steps);
  return output;
}

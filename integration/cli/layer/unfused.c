#include "layer/layer.h"

struct problem activate(const struct layer *layer, struct result gate_up, struct pool *pool) {
  const struct draw *draw = layer->draw;
  const int64_t slots = draw->w2.slot_count, values = slots * draw->desc.intermediate;
  const struct activate_job job = {draw->desc, gate_up, layer->args.w13.bias, layer->routes,
                                   pool_allocate(pool, values, sizeof(float))};
  pool->device->activate(&job, values);
  const struct result activations = {job.output, MOEGEMM_TYPE_FP32, .by_slot = true};
  return (struct problem){&draw->w2, pool->device,
                          quantize_rows(draw, &draw->w2, activations, slots, NULL, pool),
                          layer->w2};
}

struct result combine(const struct layer *layer, struct result products, struct pool *pool) {
  const struct draw *draw = layer->draw;
  const int64_t values = draw->ends.slot_count * draw->desc.hidden;
  const struct combine_job job = {
      .products = products,
      .bias = layer->args.w2.bias,
      .routes = layer->routes,
      .terms = layer->terms,
      .terms_per_sum = draw->terms_per_sum,
      .hidden = draw->desc.hidden,
      .weighed = weighs_before_w2(&draw->desc),
      .output = pool_allocate(pool, values, sizeof(float)),
  };
  pool->device->combine(&job, values);
  return (struct result){job.output, MOEGEMM_TYPE_FP32, .by_slot = true};
}

struct result layer_in_fp64(const struct layer *layer, struct pool *pool) {
  struct pool steps = {.device = pool->device};
  const struct problem w2 = activate(layer, multiply_in_fp64(&layer->w13, &steps), &steps);
  const struct result output = combine(layer, multiply_in_fp64(&w2, &steps), pool);
  pool->device->finish("the FP64 layer");
  release_pool(&steps);
  return output;
}

struct result unquantized_layer_in_fp64(const struct layer *layer, struct pool *pool) {
  struct draw draw = *layer->draw;
  unquantize(&draw);
  struct layer twin = *layer;
  twin.draw = &draw;
  const struct result input = {layer->args.input, draw.desc.input_type, .by_slot = false};
  twin.w13.input = quantize_rows(&draw, &draw.w13, input, draw.w13.slot_count, layer, pool);
  return layer_in_fp64(&twin, pool);
}

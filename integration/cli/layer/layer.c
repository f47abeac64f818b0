#include "layer/layer.h"

static const float BIAS_SHARE = 0.25f; /* A bias's deviation over that of what it is added to. */
/* Where a scale per tensor saturates, which a few values reach: in deviations of the input, and in
 * squared deviations of the gates. */
static const float STATIC_RANGE = 4;

/* Of gates and ups. A limit lies two deviations out, so it changes a few values in every hundred,
 * and a layer without it is far off. The bounds keep an extreme one from spoiling the data. */
static float gate_deviation(const moegemm_layer_desc *desc) {
  const float usual = 2, least = 0.5f, most = 16;
  const float limit = fmaxf((float)limit_of(desc), desc->activation_up_limit);
  return isinf(limit) ? usual : fmaxf(least, fminf(limit / 2, most));
}

static float static_scale(const struct draw *draw, const struct placement *gemm) {
  float range = STATIC_RANGE;
  if (gemm == &draw->w2) {
    range *= powf(gate_deviation(&draw->desc), 2);
    if (draw->desc.weighting == MOEGEMM_WEIGHT_BEFORE_W2)
      range /= (float)draw->desc.top_k;
  }
  return scale_for(gemm->desc.input_type, range);
}

struct tensor quantize_rows(const struct draw *draw, const struct placement *gemm,
                            struct result values, int64_t rows, const struct layer *slots_of,
                            struct pool *pool) {
  struct encode_job job = {values,
                           slots_of ? slots_of->routes : NULL,
                           slots_of ? slots_of->args.input_order : NULL,
                           draw->desc.scale_rounding,
                           .static_scale = draw->desc.input_group == MOEGEMM_PER_TENSOR,
                           .tensor = allocate_input(pool, gemm, rows)};
  if (job.static_scale) {
    job.tensor.scales = allocate_array(1, sizeof(float));
    store_scale(&job.tensor, 0, static_scale(draw, gemm));
    job.tensor.scales = pool_move(pool, job.tensor.scales, 1, sizeof(float));
  }
  pool->device->encode(&job, rows * row_spans(&job));
  return job.tensor;
}

/* Each expert's is a shuffle of the columns. */
static const int32_t *generate_order(const moegemm_layer_desc *desc, struct pool *pool,
                                     int64_t seed) {
  const uint64_t key = random_key(seed, RANDOM_ORDER);
  const int64_t count = desc->experts * desc->hidden;
  int32_t *order = allocate_array(count, sizeof *order);
  for (int64_t i = 0; i < count; i++) {
    const int64_t col = i % desc->hidden,
                  other = i - (int64_t)(bits_at(key, i) % (uint64_t)(col + 1));
    order[i] = order[other];
    order[other] = (int32_t)col;
  }
  return pool_move(pool, order, count, sizeof *order);
}

static void generate_tokens(struct layer *layer, struct buffers *buffers, int64_t seed) {
  const struct draw *draw = layer->draw;
  struct pool *pool = &buffers->pool;
  const struct tensor tokens = generate_input(buffers, seed);
  const struct result input = {tokens.codes, tokens.type, .by_slot = false};
  layer->w13.input = quantize_rows(draw, &draw->w13, input, draw->w13.slot_count, layer, pool);
  layer->args.input = input.values;
  if (draw->desc.input_group == MOEGEMM_PER_TENSOR) {
    const float activation_scale = static_scale(draw, &draw->w2);
    layer->args.input_scales = layer->w13.input.scales;
    layer->args.activation_scale = pool_copy(pool, &activation_scale, 1, sizeof activation_scale);
  }
  if (draw->desc.input_type != tokens.type) {
    const struct tensor quantized = quantize_rows(draw, &draw->w13, input, tokens.rows, NULL, pool);
    layer->args.input = quantized.codes;
    layer->args.input_scales = quantized.scales;
  }
}

static const void *generate_bias(struct pool *pool, const struct placement *gemm, uint64_t key,
                                 float gain) {
  struct generate_job job = {.key = key, .deviation = BIAS_SHARE * gain};
  job.tensor =
      (struct tensor){.type = MOEGEMM_TYPE_BF16, .slabs = gemm->desc.experts, .cols = gemm->desc.n};
  job.tensor.rows = job.tensor.block_rows = job.tensor.block_cols = 1;
  return generate_tensor(pool, job).codes;
}

/* Activations grow with the square of the gates' deviation. w2 undoes that, which suits FP16. */
static void generate_experts(struct layer *layer, struct pool *pool, int64_t seed) {
  const struct draw *draw = layer->draw;
  const float gain = gate_deviation(&draw->desc);
  layer->w13.weights = generate_weights(pool, &draw->w13, random_key(seed, RANDOM_WEIGHTS), gain);
  layer->w2 = generate_weights(pool, &draw->w2, random_key(seed, RANDOM_W2), 1 / (gain * gain));
  if (!draw->biases)
    return;
  layer->args.w13.bias = generate_bias(pool, &draw->w13, random_key(seed, RANDOM_BIAS13), gain);
  layer->args.w2.bias = generate_bias(pool, &draw->w2, random_key(seed, RANDOM_BIAS2), 1);
}

static void upload_routing(struct layer *layer, struct pool *pool) {
  const struct draw *draw = layer->draw;
  moegemm_layer_args *args = &layer->args;
  layer->routes = pool_copy(pool, draw->routes, draw->w13.slot_count, sizeof *draw->routes);
  layer->terms =
      pool_copy(pool, draw->terms, draw->ends.slot_count * draw->terms_per_sum, sizeof(int32_t));
  if (is_masked(draw)) {
    int64_t length;
    int32_t *counts = make_expert_index(&draw->ends, &length);
    args->counts = pool_move(pool, counts, length, sizeof *counts);
    return;
  }
  args->first_expert = draw->first_expert;
  if (draw->logits) {
    args->router_logits = pool_copy(pool, draw->logits, args->tokens * draw->desc.router_experts,
                                    sizeof *draw->logits);
    return;
  }
  args->topk_ids = pool_copy(pool, draw->ids, draw->top_k_length, sizeof *draw->ids);
  args->topk_weights = pool_copy(pool, draw->weights, draw->top_k_length, sizeof *draw->weights);
}

struct layer generate_layer(const struct draw *draw, struct buffers *buffers, int64_t seed) {
  struct layer layer = {
      .draw = draw,
      .args = {.struct_size = sizeof layer.args,
               .tokens = draw->desc.max_tokens,
               .output = buffers->output,
               .workspace = buffers->workspace,
               .workspace_bytes = buffers->workspace_bytes,
               .device_status = buffers->device_status,
               .stream = buffers->device->stream},
      .w13 = {.placement = &draw->w13, .device = buffers->device},
  };
  upload_routing(&layer, &buffers->pool);
  if (draw->desc.reordered)
    layer.args.input_order = generate_order(&draw->desc, &buffers->pool, seed);
  generate_tokens(&layer, buffers, seed);
  generate_experts(&layer, &buffers->pool, seed);
  return layer;
}

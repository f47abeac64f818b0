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

static void upload_scale(const struct device *device, const struct tensor *tensor, float scale) {
  union {
    float fp32;
    uint16_t bf16;
  } stored;
  struct tensor on_host = *tensor;
  on_host.scales = &stored;
  store_scale(&on_host, 0, scale);
  device->copy(tensor->scales, &stored, type_bytes(tensor->scale_type));
}

struct tensor quantize_rows(const struct draw *draw, const struct placement *gemm,
                            struct result values, int64_t rows, const struct route *routes,
                            struct pool *pool) {
  const struct encode_job job = {values, routes, draw->desc.scale_rounding,
                                 .static_scale = draw->desc.input_group == MOEGEMM_PER_TENSOR,
                                 .tensor = allocate_input(pool, gemm, rows)};
  if (job.static_scale)
    upload_scale(pool->device, &job.tensor, static_scale(draw, gemm));
  pool->device->encode(&job, rows * row_spans(&job));
  return job.tensor;
}

/* Allocates and fills job.values. What the job leaves alone is NaN. */
static const uint16_t *generate_bf16(struct pool *pool, int64_t rows, struct bf16_job job) {
  job.values = pool_filled(pool, rows * job.cols, sizeof *job.values, POISON_BYTE);
  pool->device->draw_bf16(&job, rows * job.cols / 2);
  return job.values;
}

static void generate_input(struct layer *layer, struct buffers *buffers, int64_t seed) {
  const struct draw *draw = layer->draw;
  struct pool *pool = &buffers->pool;
  const int64_t rows = draw->ends.buffer_rows, hidden = draw->desc.hidden;
  const struct bf16_job job = {.cols = hidden,
                               .key = random_key(seed, RANDOM_INPUT),
                               .deviation = 1,
                               .outliers = {draw->w13.format.outlier_period, .of_input = true},
                               .slots = buffers->slots};
  const struct result input = {generate_bf16(pool, rows, job), MOEGEMM_TYPE_BF16, false};
  layer->w13.input =
      quantize_rows(draw, &draw->w13, input, draw->w13.slot_count, layer->routes, pool);
  layer->args.input = input.values;
  if (draw->desc.input_group == MOEGEMM_PER_TENSOR) {
    const float activation_scale = static_scale(draw, &draw->w2);
    layer->args.input_scales = layer->w13.input.scales;
    layer->args.activation_scale = pool_copy(pool, &activation_scale, 1, sizeof activation_scale);
  }
  if (draw->desc.input_type != MOEGEMM_TYPE_BF16) {
    const struct tensor quantized = quantize_rows(draw, &draw->w13, input, rows, NULL, pool);
    layer->args.input = quantized.codes;
    layer->args.input_scales = quantized.scales;
  }
}

static const uint16_t *generate_bias(struct pool *pool, const struct tensor *weights, uint64_t key,
                                     float deviation) {
  const struct bf16_job job = {.cols = weights->rows, .key = key, .deviation = deviation};
  return generate_bf16(pool, weights->slabs, job);
}

/* Activations grow with the square of the gates' deviation. w2 undoes that, which suits FP16. */
static void generate_experts(struct layer *layer, struct pool *pool, int64_t seed) {
  const struct draw *draw = layer->draw;
  const float gain = gate_deviation(&draw->desc);
  const struct tensor w13 =
      generate_weights(pool, &draw->w13, random_key(seed, RANDOM_WEIGHTS), gain);
  const struct tensor w2 =
      generate_weights(pool, &draw->w2, random_key(seed, RANDOM_W2), 1 / (gain * gain));
  layer->w13.weights = w13;
  layer->w2 = w2;
  if (draw->biases) {
    layer->args.w13.bias =
        generate_bias(pool, &w13, random_key(seed, RANDOM_BIAS13), BIAS_SHARE * gain);
    layer->args.w2.bias = generate_bias(pool, &w2, random_key(seed, RANDOM_BIAS2), BIAS_SHARE);
  }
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
  generate_input(&layer, buffers, seed);
  generate_experts(&layer, &buffers->pool, seed);
  return layer;
}

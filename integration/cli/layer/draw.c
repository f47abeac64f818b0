#include "layer/draw.h"

#include <stdlib.h>

#include "jobs/random.h"
#include "reference/router.h"

/* Sets first_expert, and returns the rows of each of that rank's experts. The caller frees them. */
static int64_t *count_busiest_rank(struct draw *draw, const struct layer_case *layer) {
  int64_t *rank_rows = allocate_array(layer->ranks, sizeof *rank_rows), busiest = 0;
  for (int64_t i = 0; i < draw->top_k_length; i++)
    rank_rows[draw->ids[i] / layer->experts]++;
  for (int64_t rank = 1; rank < layer->ranks; rank++)
    busiest = rank_rows[rank] > rank_rows[busiest] ? rank : busiest;
  free(rank_rows);

  draw->first_expert = busiest * layer->experts;
  int64_t *rows = allocate_array(layer->experts, sizeof *rows);
  for (int64_t i = 0; i < draw->top_k_length; i++)
    if (draw->ids[i] / layer->experts == busiest)
      rows[draw->ids[i] - draw->first_expert]++;
  return rows;
}

/* They differ, yet none is so small that its expert could be dropped unnoticed. */
static float *draw_router_weights(const struct layer_case *layer, int64_t seed) {
  const uint64_t key = random_key(seed, RANDOM_ROUTER_WEIGHTS);
  float *weights = allocate_array(layer->tokens * layer->top_k, sizeof *weights);
  for (int64_t i = 0; i < layer->tokens * layer->top_k; i++)
    weights[i] = (float)((0.5 + random_fraction(key, i)) / (double)layer->top_k);
  return weights;
}

/* The drawn ids get the highest logits, so that --routing holds. The router has the last word. */
static void draw_logits(struct draw *draw, const struct layer_case *layer, int64_t seed) {
  moegemm_layer_desc *desc = &draw->desc;
  const int64_t experts = layer->ranks * layer->experts, top_k = layer->top_k;
  desc->router_experts = (int32_t)experts;
  desc->router_groups = layer->top_groups ? (int32_t)(experts / layer->group_experts) : 0;
  desc->router_top_groups = (int32_t)layer->top_groups;
  desc->renormalize = 1;
  if (experts > MOEGEMM_MAX_ROUTER_EXPERTS || desc->router_groups > MOEGEMM_MAX_ROUTER_GROUPS ||
      is_masked(draw))
    return; /* The library will say so. */
  const uint64_t key = random_key(seed, RANDOM_ROUTER_WEIGHTS);
  draw->logits = allocate_array(layer->tokens * experts, sizeof *draw->logits);
  for (int64_t token = 0; token < layer->tokens; token++) {
    double logits[MOEGEMM_MAX_ROUTER_EXPERTS] = {0}, weights[MOEGEMM_MAX_TOP_K] = {0};
    int32_t *ids = draw->ids + token * top_k;
    for (int64_t id = 0; id < experts; id++)
      logits[id] = (float)(-1 - 4 * random_fraction(key, token * experts + id));
    for (int64_t i = 0; i < top_k; i++)
      logits[ids[i]] = (float)(1 - (double)i / (double)top_k);
    route_logits(desc, logits, NULL, ids, weights);
    for (int64_t id = 0; id < experts; id++)
      draw->logits[token * experts + id] = (float)logits[id];
    for (int64_t i = 0; i < top_k; i++)
      draw->weights[token * top_k + i] = (float)weights[i];
  }
}

static void place_gemms(struct draw *draw, const struct layer_case *layer, int64_t *rows,
                        const struct options *options) {
  const int64_t hidden = layer->hidden, intermediate = layer->intermediate;
  const moegemm_layout by_slot = MOEGEMM_LAYOUT_PREFIX_SUMS;
  int64_t tokens = layer->tokens;
  const struct gemm_case w13 = {by_slot, layer_w13_rows(&draw->desc), hidden, layer->experts, rows};
  const struct gemm_case w2 = {by_slot, hidden, intermediate, layer->experts, rows};
  const struct gemm_case slabs = {MOEGEMM_LAYOUT_MASKED, hidden, hidden, layer->experts, rows};
  const struct gemm_case batch = {MOEGEMM_LAYOUT_OFFSETS, hidden, hidden, 1, &tokens};
  const moegemm_type output_type = options->output_type;
  struct operand_format format = options->operands;
  draw->w13 = place_rows(&w13, SLOT_ALIGNMENT, &format, MOEGEMM_TYPE_BF16);
  format.input_scale_type = MOEGEMM_TYPE_FP32; /* The layer makes the activations' scales. */
  draw->w2 =
      place_rows(&w2, SLOT_ALIGNMENT, &format, is_masked(draw) ? output_type : MOEGEMM_TYPE_BF16);
  /* Quantized input is made from BF16. */
  format.input_type =
      has_16_bits(draw->desc.input_type) ? draw->desc.input_type : MOEGEMM_TYPE_BF16;
  draw->ends = place_rows(is_masked(draw) ? &slabs : &batch, 1, &format, output_type);
}

void unquantize(struct draw *draw) {
  draw->desc.precision = MOEGEMM_PRECISION_UNQUANTIZED;
  draw->desc.input_group = draw->w13.format.input_group = draw->w2.format.input_group = 0;
  draw->w13.format.input_type = draw->w13.desc.input_type = draw->desc.input_type;
  draw->w2.format.input_type = draw->w2.desc.input_type = MOEGEMM_TYPE_BF16;
}

static void list_masked_routes(struct draw *draw) {
  for (int64_t i = 0; i < draw->ends.segment_count; i++) {
    const struct segment *segment = &draw->ends.segments[i];
    for (int64_t row = 0; row < segment->rows; row++) {
      const int64_t slot = segment->first_slot + row, source = segment->first_row + row;
      draw->routes[slot] = (struct route){(int32_t)source, (int32_t)segment->expert, 1};
      draw->terms[slot] = (int32_t)slot;
      draw->activations[source] = draw->w2.desc.k;
    }
  }
}

static void list_token_routes(struct draw *draw, const struct layer_case *layer) {
  int64_t *next_slots = allocate_array(layer->experts, sizeof *next_slots);
  for (int64_t i = 0; i < draw->w13.segment_count; i++)
    next_slots[draw->w13.segments[i].expert] = draw->w13.segments[i].first_slot;
  for (int64_t i = 0; i < draw->top_k_length; i++) {
    const int64_t expert = draw->ids[i] - draw->first_expert, token = i / layer->top_k;
    if (expert < 0 || expert >= layer->experts)
      continue;
    const int64_t slot = next_slots[expert]++;
    draw->routes[slot] = (struct route){(int32_t)token, (int32_t)expert, draw->weights[i]};
    draw->terms[i] = (int32_t)slot;
    draw->activations[token] += layer->intermediate;
  }
  free(next_slots);
}

static void list_routes(struct draw *draw, const struct layer_case *layer) {
  draw->terms_per_sum = is_masked(draw) ? 1 : layer->top_k;
  draw->terms = filled_array(draw->ends.slot_count * draw->terms_per_sum, NO_SLOT);
  draw->activations = allocate_array(draw->ends.buffer_rows, sizeof *draw->activations);
  draw->routes = allocate_array(draw->w13.slot_count, sizeof *draw->routes);
  for (int64_t slot = 0; slot < draw->w13.slot_count; slot++)
    draw->routes[slot].source = NO_SOURCE;
  if (is_masked(draw))
    list_masked_routes(draw);
  else
    list_token_routes(draw, layer);
}

/* A runtime plans before it sees the routing, so expected_rows is the mean and not the draw's. */
static moegemm_layer_desc describe(const struct layer_case *layer, const struct options *options) {
  const bool masked = options->layer.form == MOEGEMM_LAYER_MASKED;
  const bool static_scales = options->operands.input_group == MOEGEMM_PER_TENSOR;
  const moegemm_type computed = options->operands.input_type, given = options->layer.input_type;
  moegemm_layer_desc desc = {
      .struct_size = sizeof desc,
      .experts = layer->experts,
      .hidden = layer->hidden,
      .intermediate = layer->intermediate,
      .top_k = masked ? 0 : layer->top_k,
      .expected_rows = divide_up(layer->tokens * layer->top_k, layer->ranks),
      .form = options->layer.form,
      .activation = layer->recipe.activation,
      .activation_limit = layer->recipe.limit,
      .activation_alpha = layer->recipe.alpha,
      .activation_offset = layer->recipe.offset,
      .activation_up_limit = layer->recipe.up_limit,
      .gate_order = layer->recipe.gate_order,
      .weighting = masked ? MOEGEMM_WEIGHT_AFTER_W2 : layer->recipe.weighting,
      .scale_rounding = static_scales ? MOEGEMM_SCALES_EXACT : layer->recipe.scale_rounding,
      .input_type = given                   ? given
                    : has_16_bits(computed) ? computed
                                            : MOEGEMM_TYPE_BF16,
      .output_type = options->output_type,
      .bias_type = MOEGEMM_TYPE_BF16,
      .batch_invariant = options->batch_invariant,
      .precision = (int32_t)larger(options->layer.precision, MOEGEMM_PRECISION_QUANTIZED),
      .scoring = options->layer.scoring,
      .reordered = layer->reordered,
  };
  DESCRIBE_FORMAT(&options->operands, &desc);
  return desc;
}

struct draw draw_layer(const struct layer_case *layer, const struct options *options) {
  struct draw draw = {
      .desc = describe(layer, options),
      .biases = layer->recipe.biases,
      .top_k_length = layer->tokens * layer->top_k,
      .ids = route_tokens(layer, routing_of(options), options->seed),
      .weights = draw_router_weights(layer, options->seed),
  };
  if (draw.desc.scoring)
    draw_logits(&draw, layer, options->seed);
  int64_t *rows = count_busiest_rank(&draw, layer);
  place_gemms(&draw, layer, rows, options);
  free(rows);
  if (has_16_bits(options->operands.input_type))
    unquantize(&draw);
  draw.desc.max_tokens = draw.ends.desc.max_rows;
  list_routes(&draw, layer);
  return draw;
}

void free_draw(struct draw *draw) {
  free(draw->ids);
  free(draw->weights);
  free(draw->logits);
  free(draw->routes);
  free(draw->terms);
  free(draw->activations);
  free(draw->ends.segments);
  free(draw->w13.segments);
  free(draw->w2.segments);
}

double touched_bytes(const struct draw *draw) {
  int64_t used_rows = 0;
  for (int64_t row = 0; row < draw->ends.buffer_rows; row++)
    used_rows += draw->activations[row] > 0;
  const int64_t input_bytes = (int64_t)type_bytes(draw->desc.input_type);
  const int64_t bytes_per_column = used_rows * input_bytes + draw->ends.owned_rows * 2;
  return live_weight_bytes(&draw->w13) + live_weight_bytes(&draw->w2) +
         (double)bytes_per_column * (double)draw->desc.hidden;
}

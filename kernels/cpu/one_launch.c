/* The layer with 16-bit activations, a token at a time. Sums are in FP64. */
#include "kernels/cpu/activation.h"
#include "kernels/cpu/stages.h"

typedef struct {
  const mg_one_launch *job;
  int32_t token;
  int32_t expert; /* Local, or -1. */
  float weight;
  uint16_t *activations;
} token_slot;

/* A row of `input` times the weights of the output's column `col`. */
static double multiply(const mg_gemm *gemm, int32_t expert, int32_t col, const mg_matrix *input,
                       int32_t row) {
  const mg_type type = gemm->weight_type;
  double sum = 0;
  for (mg_element at = mg_weight_at(gemm, expert, col, 0); at.col < gemm->k;) {
    const double scale = mg_weight_scale(at, &gemm->weight_scales);
    double run = 0;
    for (const int32_t end = at.col + MG_GROUP_STEP; at.col < end; at.col++)
      run += (double)mg_code_value(type, mg_weight_code(at)) * mg_value_at(input, row, at.col);
    sum += scale * run;
  }
  return sum;
}

static float w13_output(const void *source, int32_t col) {
  const token_slot *slot = source;
  const mg_layer *layer = &slot->job->layer;
  return (float)(multiply(&slot->job->gemms[MG_UP_PHASE], slot->expert, col, &layer->input,
                          slot->token) +
                 mg_value_at(&layer->activation.bias, slot->expert, col));
}

static double w2_output(const token_slot *slot, int32_t col) {
  const mg_matrix activations = {slot->activations, 0, MG_BF16};
  return multiply(&slot->job->gemms[MG_DOWN_PHASE], slot->expert, col, &activations, 0) +
         mg_value_at(&slot->job->layer.bias, slot->expert, col);
}

static void find_slots(const mg_one_launch *job, int32_t token, token_slot slots[MG_MAX_TOP_K]) {
  const mg_layer *layer = &job->layer;
  const mg_router *router = &layer->router;
  const bool routes = layer->top_k.scoring;
  mg_choice choices[MG_MAX_TOP_K] = {0};
  if (routes)
    mg_cpu_route(&layer->top_k, token, choices);
  for (int32_t i = 0, slot = token * router->top_k; i < router->top_k; i++, slot++)
    slots[i] = (token_slot){
        job, token,
        mg_local_expert(router, layer->experts, routes ? choices[i].id : mg_slot_id(router, slot)),
        routes ? choices[i].weight : mg_float_at(router->weights, router->weight_type, slot),
        job->activations + (int64_t)slot * layer->activation.width};
}

static void activate(const token_slot *slot) {
  const mg_activation *how = &slot->job->layer.activation;
  for (int32_t col = 0; slot->expert >= 0 && col < how->width; col++)
    slot->activations[col] =
        mg_round_to_16_bits(mg_cpu_activate(how, w13_output, slot, col), MG_BF16);
}

static void combine(const mg_layer *layer, int32_t token, const token_slot *slots) {
  for (int32_t col = 0; col < layer->hidden; col++) {
    double sum = mg_value_at(&layer->addend, token, col);
    for (const token_slot *slot = slots; slot < slots + layer->router.top_k; slot++)
      sum += slot->expert < 0 ? 0 : slot->weight * w2_output(slot, col);
    layer->output[token * layer->output_stride + col] =
        mg_round_to_16_bits(sum, layer->output_type);
  }
}

/* The output may lie over the input with other strides, so all input is read first. */
void mg_cpu_one_launch(const mg_one_launch *job) {
  const mg_layer *layer = &job->layer;
  token_slot slots[MG_MAX_TOP_K];
  for (int32_t token = 0; token < layer->tokens; token++) {
    find_slots(job, token, slots);
    for (int32_t i = 0; i < layer->router.top_k; i++)
      activate(&slots[i]);
  }
  for (int32_t token = 0; token < layer->tokens; token++) {
    find_slots(job, token, slots);
    combine(layer, token, slots);
  }
}

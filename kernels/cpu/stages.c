#include "kernels/cpu/stages.h"

#include "kernels/cpu/activation.h"
#include "kernels/reorder.h"

#include <string.h>

typedef struct {
  const mg_matrix *matrix;
  int32_t row;
} matrix_row;

static float read_row(const void *source, int32_t col) {
  const matrix_row *from = source;
  return mg_value_at(from->matrix, from->row, col);
}

void mg_cpu_quantize(const mg_quantization *job) {
  for (int32_t row = 0; row < job->rows; row++)
    mg_quantize_row(read_row, &(matrix_row){&job->input, row}, job->cols, &job->output, row);
}

/* ---- Dispatch ---- */

static void pack_row(const mg_layer *layer, int32_t input_row, int32_t row) {
  const mg_matrix *input = &layer->input;
  const mg_quantized *to = &layer->quantized;
  if (mg_only_sorts(layer))
    return;
  if (!mg_is_quantized(input->type)) {
    mg_quantize_row(read_row, &(matrix_row){input, input_row}, layer->hidden, to, row);
    return;
  }
  memcpy(to->values + row * to->stride, (const uint8_t *)input->data + input_row * input->stride,
         (size_t)layer->hidden);
  for (int32_t col = 0; col < layer->hidden; col += 1 << to->scale_shift)
    *mg_quantized_scale(to, row, col) = mg_scale_of(&layer->input_scales, 0, input_row, col);
}

static void end_lot(const mg_layer *layer) {
  const int32_t top_k = layer->router.top_k;
  int32_t slot = mg_lot_begin(layer) * top_k;
  for (int32_t rows = 0; slot < layer->tokens * top_k; slot++) {
    rows += mg_slot_expert(layer, slot) >= 0;
    if (rows > layer->max_rows)
      break;
  }
  layer->tables.lot_ends[layer->lot] = slot / top_k;
}

/* A counting sort. ends[e] starts at expert e's first row, and moves on with each row placed. */
static void dispatch_tokens(const mg_layer *layer) {
  const mg_router *router = &layer->router;
  const mg_layer_tables *tables = &layer->tables;
  if (layer->lot_tokens)
    end_lot(layer);
  const int32_t first_slot = mg_lot_begin(layer) * router->top_k;
  const int32_t end_slot = mg_lot_end(layer) * router->top_k;
  int32_t *ends = tables->offsets + 1;
  memset(ends, 0, (size_t)layer->experts * sizeof *ends);
  for (int32_t slot = first_slot; slot < end_slot; slot++) {
    const int32_t expert = mg_slot_expert(layer, slot);
    if (expert >= 0 && expert + 1 < layer->experts)
      ends[expert + 1]++;
  }
  for (int32_t expert = 1; expert < layer->experts; expert++)
    ends[expert] += ends[expert - 1];

  for (int32_t slot = first_slot; slot < end_slot; slot++) {
    const int32_t expert = mg_slot_expert(layer, slot);
    const mg_slot placed = {mg_row_or_dropped(layer, expert < 0 ? MG_SKIPPED : ends[expert]++),
                            mg_float_at(router->weights, router->weight_type, slot)};
    tables->slots[slot] = placed;
    if (placed.row >= 0) {
      tables->row_tokens[placed.row] = slot / router->top_k;
      tables->row_weights[placed.row] = placed.weight;
      pack_row(layer, slot / router->top_k, placed.row);
    }
  }
  if (ends[layer->experts - 1] > layer->max_rows && layer->status)
    *layer->status |= MG_STATUS_CLAMPED;
  for (int32_t expert = 0; expert < layer->experts; expert++)
    ends[expert] = mg_min(ends[expert], layer->max_rows);
}

static void dispatch_slabs(const mg_layer *layer) {
  const int32_t *offsets = layer->tables.offsets;
  for (int32_t expert = 0; expert < layer->experts; expert++) {
    if (mg_pack_slab(layer, expert, offsets[expert]) && layer->status)
      *layer->status |= MG_STATUS_CLAMPED;
    if (layer->quantized.values)
      for (int32_t row = offsets[expert]; row < offsets[expert + 1]; row++)
        pack_row(layer, row + layer->tables.to_slab[expert], row);
  }
}

/* ---- Reorder ---- */

static void reorder_row(const mg_layer *layer, int32_t expert, int32_t row) {
  const mg_matrix *input = &layer->input;
  const uint16_t *values =
      (const uint16_t *)input->data + mg_input_row(layer, expert, row) * input->stride;
  const int32_t *order = mg_input_order(layer, expert);
  bool strays = false;
  for (int32_t col = 0; col < layer->hidden; col++)
    mg_reordered_row(layer, row)[col] = mg_pick_column(layer, values, order[col], &strays);
  if (strays && layer->status)
    *layer->status |= MG_STATUS_CLAMPED;
}

/* ---- Activation ---- */

typedef struct {
  const mg_layer *layer;
  int32_t expert;
  int32_t row;
} packed_row;

static float w13_output(const void *source, int32_t col) {
  const packed_row *from = source;
  const mg_layer *layer = from->layer;
  return mg_value_at(&layer->gate_up, from->row, col) +
         mg_value_at(&layer->activation.bias, from->expert, col);
}

static float activate(const void *source, int32_t col) {
  const packed_row *from = source;
  const mg_activation *how = &from->layer->activation;
  const double value = mg_cpu_activate(how, w13_output, from, col);
  return (float)(how->row_weights ? value * how->row_weights[from->row] : value);
}

static void activate_row(const mg_layer *layer, int32_t expert, int32_t row) {
  const mg_quantized *to = &layer->activation.output;
  const packed_row source = {layer, expert, row};
  if (mg_is_quantized(to->rule.type)) {
    mg_quantize_row(activate, &source, layer->activation.width, to, row);
    return;
  }
  for (int32_t col = 0; col < layer->activation.width; col++)
    ((uint16_t *)to->values)[row * to->stride + col] =
        mg_round_to_16_bits(activate(&source, col), to->rule.type);
}

/* ---- Combine ---- */

static void put_output(const mg_layer *layer, int32_t row, int32_t col, float value) {
  layer->output[row * layer->output_stride + col] = mg_round_to_16_bits(value, layer->output_type);
}

static float sum_slots(const mg_layer *layer, int32_t token, int32_t col) {
  const int32_t top_k = layer->router.top_k;
  const mg_slot *slots = layer->tables.slots + (int64_t)token * top_k;
  float sum = 0;
  for (int32_t i = 0; i < top_k; i++)
    if (slots[i].row == MG_DROPPED)
      sum = NAN;
    else if (slots[i].row >= 0)
      sum = fmaf(layer->activation.row_weights ? 1 : slots[i].weight,
                 mg_value_at(&layer->products, slots[i].row, col), sum);
  for (int32_t i = 0; layer->bias.data && i < top_k; i++)
    if (slots[i].row >= 0)
      sum = fmaf(slots[i].weight,
                 mg_value_at(&layer->bias, mg_slot_expert(layer, token * top_k + i), col), sum);
  return sum;
}

static void combine_tokens(const mg_layer *layer) {
  for (int32_t token = mg_lot_begin(layer); token < mg_lot_end(layer); token++)
    for (int32_t col = 0; col < layer->hidden; col++)
      put_output(layer, token, col,
                 sum_slots(layer, token, col) + mg_value_at(&layer->addend, token, col));
}

static void add_bias(const mg_layer *layer, int32_t expert, int32_t packed) {
  const int32_t row = packed + layer->tables.to_slab[expert];
  for (int32_t col = 0; col < layer->hidden; col++)
    put_output(layer, row, col,
               mg_value_at(&layer->products, row, col) + mg_value_at(&layer->bias, expert, col));
}

static void for_each_row(const mg_layer *layer,
                         void (*visit)(const mg_layer *, int32_t expert, int32_t row)) {
  const int32_t *offsets = layer->tables.offsets;
  for (int32_t expert = 0; expert < layer->experts; expert++)
    for (int32_t row = offsets[expert]; row < offsets[expert + 1]; row++)
      visit(layer, expert, row);
}

static void route_tokens(const mg_layer *layer) {
  for (int32_t token = 0; token < layer->tokens; token++)
    mg_cpu_route(&layer->top_k, token, (mg_choice[MG_MAX_TOP_K]){0});
}

void mg_cpu_stage(mg_stage stage, const mg_layer *layer) {
  if (stage == MG_ROUTE) {
    route_tokens(layer);
  } else if (stage == MG_DISPATCH) {
    if (layer->routes_in_dispatch)
      route_tokens(layer);
    layer->tables.offsets[0] = 0;
    (layer->masked ? dispatch_slabs : dispatch_tokens)(layer);
  } else if (stage == MG_REORDER) {
    for_each_row(layer, reorder_row);
  } else if (stage == MG_ACTIVATION) {
    for_each_row(layer, activate_row);
  } else if (layer->masked) {
    for_each_row(layer, add_bias);
  } else {
    combine_tokens(layer);
  }
}

#include "moe/strategies/staged_wiring.h"

#include "kernels/arena.h"

/* Up to so long, w2 gains more from w13's warm code than from a lean instance. */
static const double short_w2_us = 100;

/* Offsets in bytes. Parts that are never needed at the same time overlap. */
typedef struct {
  int64_t ids;
  int64_t weights;
  int64_t offsets;
  int64_t slots;
  int64_t row_tokens;
  int64_t row_weights;
  int64_t stored_rows;
  int64_t lot_ends;
  int64_t slab_tables;
  int64_t input_values;
  int64_t input_scales;
  int64_t gate_up;
  int64_t activation_values;
  int64_t activation_scales;
  int64_t products;
  int64_t bytes;
} workspace_parts;

bool mg_reads_slabs(const mg_layer_problem *layer) {
  return layer->masked && layer->input_type == layer->formats.input && !layer->reorders;
}

mg_formats mg_packed_formats(const mg_layer_problem *layer) {
  mg_formats formats = layer->formats;
  formats.input_scales =
      mg_layer_quantizes(layer)
          ? (mg_grouping){MG_FP32, 1, mg_min(formats.input_scales.cols, MG_GROUP_K)}
          : MG_NO_SCALES;
  return formats;
}

mg_type mg_product_type(const mg_layer_problem *layer) {
  return layer->masked ? layer->output_type : MG_BF16;
}

static int64_t scale_stride(const mg_layer_problem *problem, int32_t cols) {
  if (!mg_layer_quantizes(problem))
    return 0;
  return mg_round_up(mg_ceil_div(cols, mg_packed_formats(problem).input_scales.cols),
                     MG_PACKED_SCALE_STEP);
}

static int64_t larger(int64_t a, int64_t b) {
  return a > b ? a : b;
}

/* The rows of input values that dispatch or the reorder stage writes. */
static int64_t input_copies(const mg_layer_problem *problem, const mg_layer_candidate *choice) {
  if (mg_reads_slabs(problem) ||
      (choice->config.gather && problem->input_type == problem->formats.input))
    return 0;
  return choice->config.gather ? problem->max_tokens : problem->max_rows;
}

static void lay_out_tables(const mg_layer_problem *problem, workspace_parts *at) {
  const int64_t slots = (int64_t)problem->max_tokens * problem->top_k;
  const int64_t rows = problem->masked ? 0 : problem->max_rows;
  at->ids = mg_append_part(&at->bytes, problem->routes ? slots : 0, sizeof(int64_t));
  at->weights = mg_append_part(&at->bytes, problem->routes ? slots : 0, sizeof(float));
  at->offsets = mg_append_part(&at->bytes, problem->experts + 1, sizeof(int32_t));
  at->slots = mg_append_part(&at->bytes, slots, sizeof(mg_slot));
  at->row_tokens = mg_append_part(&at->bytes, rows, sizeof(int32_t));
  at->row_weights = mg_append_part(&at->bytes, rows, sizeof(float));
  at->stored_rows =
      mg_append_part(&at->bytes, problem->masked ? 0 : mg_ceil_div(problem->hidden, MG_PANEL_COLS),
                     sizeof(int32_t));
  at->lot_ends = mg_append_part(
      &at->bytes, problem->lot_tokens ? mg_ceil_div(problem->max_tokens, problem->lot_tokens) : 0,
      sizeof(int32_t));
  at->slab_tables =
      mg_append_part(&at->bytes, problem->masked ? problem->experts : 0, 3 * sizeof(int32_t));
}

/* Each stage reads one of two regions and writes the other. Counting back from the products, which
 * are in the first, the activation is in the second, and so on. */
static workspace_parts lay_out(const mg_layer_problem *problem, const mg_layer_candidate *choice) {
  const int64_t rows = problem->max_rows;
  const int32_t hidden = problem->hidden;
  const int32_t width = problem->intermediate;
  workspace_parts at = {0};
  mg_append_part(&at.bytes, larger(choice->w13.workspace_bytes, choice->w2.workspace_bytes), 1);
  lay_out_tables(problem, &at);

  int64_t input_bytes = 0;
  mg_append_part(&input_bytes, input_copies(problem, choice) * hidden,
                 mg_type_bytes(problem->formats.input));
  const int64_t to_input_scales = mg_append_part(
      &input_bytes, mg_reads_slabs(problem) ? 0 : rows * scale_stride(problem, hidden),
      sizeof(float));
  int64_t activation_bytes = 0;
  mg_append_part(&activation_bytes, rows * width, mg_type_bytes(problem->formats.input));
  const int64_t to_activation_scales =
      mg_append_part(&activation_bytes, rows * scale_stride(problem, width), sizeof(float));
  const int64_t gate_up_bytes = rows * mg_layer_w13_cols(problem) * (int64_t)sizeof(uint16_t);
  const int64_t product_bytes = problem->masked ? 0 : rows * hidden * (int64_t)sizeof(uint16_t);

  at.products = at.gate_up = mg_append_part(
      &at.bytes, larger(product_bytes, choice->config.fuse ? input_bytes : gate_up_bytes), 1);
  at.activation_values =
      mg_append_part(&at.bytes, larger(activation_bytes, choice->config.fuse ? 0 : input_bytes), 1);
  at.activation_scales = at.activation_values + to_activation_scales;
  at.input_values = choice->config.fuse ? at.products : at.activation_values;
  at.input_scales = at.input_values + to_input_scales;
  return at;
}

int64_t mg_staged_workspace_bytes(const mg_layer_problem *problem,
                                  const mg_layer_candidate *choice) {
  return lay_out(problem, choice).bytes;
}

static mg_layer_tables find_tables(const mg_layer_problem *problem, const workspace_parts *at,
                                   char *workspace) {
  mg_layer_tables tables = {.offsets = (int32_t *)(workspace + at->offsets)};
  if (problem->masked) {
    tables.counts = (int32_t *)(workspace + at->slab_tables);
    tables.to_packed = tables.counts + problem->experts;
    tables.to_slab = tables.to_packed + problem->experts;
  } else {
    tables.slots = (mg_slot *)(workspace + at->slots);
    tables.row_tokens = (int32_t *)(workspace + at->row_tokens);
    tables.row_weights = (float *)(workspace + at->row_weights);
    tables.stored_rows = (int32_t *)(workspace + at->stored_rows);
    tables.lot_ends = (int32_t *)(workspace + at->lot_ends);
  }
  return tables;
}

/* The route stage leaves its choices where the caller wants them, or else in the workspace. */
static void wire_router(mg_layer *layer, const workspace_parts *at, char *workspace) {
  mg_top_k *rule = &layer->top_k;
  rule->ids = rule->ids ? rule->ids : workspace + at->ids;
  rule->weights = rule->weights ? rule->weights : (float *)(workspace + at->weights);
  layer->router.ids = rule->ids;
  layer->router.weights = rule->weights;
}

static void place_rows(const mg_layer_problem *problem, mg_quantized *rows, char *values,
                       char *scales, int32_t cols) {
  rows->values = (uint8_t *)values;
  rows->stride = cols;
  rows->scales = (float *)scales;
  rows->scale_row_stride = scale_stride(problem, cols);
  rows->scale_group_stride = 1;
  rows->scale_shift = mg_log2(mg_packed_formats(problem).input_scales.cols);
}

/* Where a row repeats one scale, the GEMM reads only the first. */
static void read_packed_rows(const mg_layer_problem *problem, mg_gemm *gemm, const mg_layer *layer,
                             const mg_quantized *rows) {
  gemm->routing =
      (mg_routing){layer->tables.offsets, MG_OFFSETS, layer->experts, layer->max_rows, 1};
  gemm->index_is_early = true;
  gemm->input_type = rows->rule.type;
  gemm->input = rows->values;
  gemm->input_stride = rows->stride;
  gemm->input_scales = (mg_scales){rows->scales,
                                   0,
                                   rows->scale_row_stride,
                                   problem->formats.input_scales.cols != MG_WHOLE,
                                   {MG_FP32, 1, 1 << rows->scale_shift}};
}

static void wire_w13(const mg_layer_problem *problem, const mg_layer_candidate *choice,
                     const mg_layer *layer, char *gate_up, mg_gemm *w13) {
  read_packed_rows(problem, w13, layer, &layer->quantized);
  if (!layer->quantized.values) {
    w13->input = layer->input.data;
    w13->input_stride = layer->input.stride;
  }
  if (mg_reads_slabs(problem)) {
    w13->routing = (mg_routing){layer->tables.counts, MG_MASKED, layer->experts, layer->tokens, 1};
    w13->input_scales = mg_layer_quantizes(problem) ? layer->input_scales : w13->input_scales;
    w13->output_shifts = layer->tables.to_packed;
    w13->output_rows = layer->max_rows;
  }

  w13->output_type = MG_BF16;
  w13->output = (uint16_t *)gate_up;
  w13->output_stride = w13->n;
  w13->input_rows = choice->config.gather ? layer->tables.row_tokens : NULL;
  if (choice->config.fuse)
    w13->activation = layer->activation;
}

static void wire_w2(const mg_layer_problem *problem, const mg_layer *layer, char *products,
                    mg_gemm *w2) {
  read_packed_rows(problem, w2, layer, &layer->activation.output);
  w2->output_type = mg_product_type(problem);
  w2->output = problem->masked ? layer->output : (uint16_t *)products;
  w2->output_stride = problem->masked ? layer->output_stride : w2->n;
  w2->output_shifts = layer->tables.to_slab;
  w2->output_rows = problem->masked ? layer->experts * layer->tokens : 0;
}

void mg_wire_stages(const mg_layer_problem *problem, const mg_layer_candidate *choice,
                    mg_layer_run *run) {
  const workspace_parts parts = lay_out(problem, choice);
  const workspace_parts *at = &parts;
  char *workspace = run->workspace;
  mg_layer *layer = &run->layer;
  const mg_config *w2 = &choice->config.w2;
  layer->gather = choice->config.gather;
  layer->max_rows = mg_min(layer->tokens * (problem->masked ? problem->experts : problem->top_k),
                           problem->max_rows);
  layer->lot_tokens = layer->tokens > problem->lot_tokens ? problem->lot_tokens : 0;
  layer->routes_in_dispatch = problem->routes && !mg_has_route_stage(problem);
  if (problem->routes)
    wire_router(layer, at, workspace);
  layer->tables = find_tables(problem, at, workspace);
  if (w2->spare) {
    layer->stripe_cols = w2->stripe * w2->cluster * mg_kernels[w2->kernel].tile_n;
    run->w2.stored_rows = layer->tables.stored_rows;
  }
  layer->activation.row_weights = run->weight_before_w2 ? layer->tables.row_weights : NULL;
  place_rows(problem, &layer->quantized,
             input_copies(problem, choice) ? workspace + at->input_values : NULL,
             workspace + at->input_scales, problem->hidden);
  place_rows(problem, &layer->activation.output, workspace + at->activation_values,
             workspace + at->activation_scales, problem->intermediate);

  wire_w13(problem, choice, layer, workspace + at->gate_up, &run->w13);
  wire_w2(problem, layer, workspace + at->products, &run->w2);
  run->w13.shares_full_instance = run->w2.shares_full_instance =
      choice->w13.launch.config.kernel == w2->kernel && choice->w2.cost.total_us < short_w2_us &&
      (mg_needs_full_instance(&run->w13) || mg_needs_full_instance(&run->w2));
  layer->gate_up = (mg_matrix){run->w13.output, run->w13.output_stride, run->w13.output_type};
  layer->products = (mg_matrix){run->w2.output, run->w2.output_stride, run->w2.output_type};
}

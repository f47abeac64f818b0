#include "plugin/layer_desc.h"

#include "kernels/reorder.h"
#include "moe/lots.h"
#include "plugin/activation.h"
#include "plugin/check_fields.h"
#include "plugin/error.h"
#include "plugin/router.h"
#include "plugin/structs.h"

#include <inttypes.h>

_Static_assert(MG_MAX_REORDERED_COLS == MOEGEMM_MAX_REORDERED_HIDDEN,
               "the header states the limit");

static int64_t rows_per_token(const moegemm_layer_desc *desc) {
  return desc->form == MOEGEMM_LAYER_MASKED ? desc->experts : desc->top_k;
}

static int32_t most_rows(const moegemm_layer_desc *desc) {
  const int64_t rows = desc->max_tokens * rows_per_token(desc);
  return (int32_t)(desc->max_live_rows && desc->max_live_rows < rows ? desc->max_live_rows : rows);
}

static moegemm_status check_form(const moegemm_layer_desc *desc, moegemm_error *error) {
  MG_TRY(mg_check_range("form", desc->form, 0, MOEGEMM_LAYER_MASKED, error));
  MG_TRY(mg_check_range("max_live_rows", desc->max_live_rows, 0, INT64_MAX, error));
  MG_TRY(mg_check_range("lot_tokens", desc->lot_tokens, 0, MOEGEMM_MAX_ROWS, error));
  if (desc->max_live_rows)
    MG_TRY(mg_check_unused("lot_tokens", (double)desc->lot_tokens, "a layer with max_live_rows",
                           error));
  if (desc->form == MOEGEMM_LAYER_ROUTED) {
    MG_TRY(mg_check_range("top_k", desc->top_k, 1, MOEGEMM_MAX_TOP_K, error));
    return mg_check_range("weighting", desc->weighting, 0, MOEGEMM_WEIGHT_BEFORE_W2, error);
  }
  MG_TRY(mg_check_unused("top_k", (double)desc->top_k, "a masked layer", error));
  MG_TRY(mg_check_unused("lot_tokens", (double)desc->lot_tokens, "a masked layer", error));
  MG_TRY(mg_check_unused("weighting", desc->weighting, "a masked layer", error));
  if (desc->gather == MOEGEMM_ON)
    return mg_fail(error, MOEGEMM_UNSUPPORTED, "gather is on, but only a routed layer gathers");
  return MOEGEMM_OK;
}

static moegemm_status check_reordering(const moegemm_layer_desc *desc, moegemm_error *error) {
  MG_TRY(mg_check_range("reordered", desc->reordered, 0, 1, error));
  if (!desc->reordered)
    return MOEGEMM_OK;
  if (desc->precision == MOEGEMM_PRECISION_QUANTIZED || mg_is_quantized((mg_type)desc->input_type))
    return mg_fail(error, MOEGEMM_UNSUPPORTED,
                   "a reordered layer takes only 16-bit input, with the precision UNQUANTIZED or "
                   "FASTEST");
  if (desc->gather == MOEGEMM_ON)
    return mg_fail(error, MOEGEMM_UNSUPPORTED,
                   "gather is on, but a reordered layer copies its rows");
  if (desc->hidden > MOEGEMM_MAX_REORDERED_HIDDEN)
    return mg_fail(error, MOEGEMM_UNSUPPORTED,
                   "hidden is %" PRId64 "; a reordered layer takes at most %d", desc->hidden,
                   MOEGEMM_MAX_REORDERED_HIDDEN);
  return MOEGEMM_OK;
}

static moegemm_status check_shape(const moegemm_layer_desc *desc, mg_type weights,
                                  moegemm_error *error) {
  const int32_t step = mg_max(MG_VECTOR_STEP, mg_column_step(weights));
  MG_TRY(mg_check_range("experts", desc->experts, 1, MOEGEMM_MAX_LAYER_EXPERTS, error));
  MG_TRY(mg_check_dimension("hidden", desc->hidden, step, MOEGEMM_MAX_DIMENSION, error));
  MG_TRY(mg_check_dimension("intermediate", desc->intermediate, step, MOEGEMM_MAX_DIMENSION / 2,
                            error));
  const int64_t w13_rows = mg_w13_cols((mg_gating)desc->gate_order, (int32_t)desc->intermediate);
  MG_TRY(mg_check_range("experts * 2 * intermediate * hidden",
                        desc->experts * w13_rows * desc->hidden, 1, MG_MAX_ELEMENTS - 1, error));
  MG_TRY(mg_check_range("max_tokens", desc->max_tokens, 0, MOEGEMM_MAX_ROWS / rows_per_token(desc),
                        error));
  MG_TRY(mg_check_range("the rows of max_tokens * the larger of hidden and 2 * intermediate",
                        most_rows(desc) * (desc->hidden > w13_rows ? desc->hidden : w13_rows), 0,
                        MG_MAX_ELEMENTS, error));
  return mg_check_range("expected_rows", desc->expected_rows, 0, INT64_MAX, error);
}

static moegemm_status choose_gemm_input(const moegemm_layer_desc *desc, mg_formats *formats,
                                        moegemm_error *error) {
  MG_TRY(mg_check_range("precision", desc->precision, 0, MOEGEMM_PRECISION_FASTEST, error));
  if (formats->input && desc->precision != MOEGEMM_PRECISION_UNQUANTIZED && !desc->reordered)
    return MOEGEMM_OK;
  if (desc->precision == MOEGEMM_PRECISION_QUANTIZED)
    return mg_fail(error, MOEGEMM_UNSUPPORTED,
                   "precision is QUANTIZED, but %s weights%s take only 16-bit input: ask for "
                   "UNQUANTIZED or FASTEST",
                   mg_type_name(formats->weights),
                   formats->weights == MG_INT4 ? " in groups under 128" : "");
  formats->input = mg_type_or(desc->input_type, MG_BF16);
  if (mg_is_quantized(formats->input))
    return mg_fail(error, MOEGEMM_UNSUPPORTED,
                   "input_type is %s, but the precision UNQUANTIZED needs 16-bit input",
                   mg_type_name(formats->input));
  return MOEGEMM_OK;
}

static moegemm_status check_numbers(const moegemm_layer_desc *desc, mg_formats *formats,
                                    moegemm_error *error) {
  MG_TRY(mg_check_formats(MG_FORMAT_FIELDS(desc), formats, error));
  MG_TRY(mg_check_type("input_type", desc->input_type, MG_16_BIT_TYPES | MG_ONLY(formats->input),
                       error));
  MG_TRY(choose_gemm_input(desc, formats, error));
  if (!mg_is_quantized((mg_type)desc->input_type))
    MG_TRY(mg_check_type("input_scale_type", desc->input_scale_type, MG_ONLY(MG_FP32), error));
  MG_TRY(mg_check_type("output_type", desc->output_type, MG_16_BIT_TYPES, error));
  MG_TRY(mg_check_type("id_type", desc->id_type, MG_ONLY(MG_INT32) | MG_ONLY(MG_INT64), error));
  MG_TRY(mg_check_type("router_weight_type", desc->router_weight_type, MG_FLOAT_TYPES, error));
  MG_TRY(mg_check_type("bias_type", desc->bias_type, MG_FLOAT_TYPES, error));
  return mg_check_range("batch_invariant", desc->batch_invariant, 0, 1, error);
}

static moegemm_status read_choice(const char *field, moegemm_choice choice, int32_t *pin,
                                  moegemm_error *error) {
  *pin = choice == MOEGEMM_AUTO ? MG_UNPINNED : choice == MOEGEMM_ON;
  return mg_check_range(field, choice, MOEGEMM_AUTO, MOEGEMM_OFF, error);
}

static moegemm_status read_pins(const moegemm_layer_desc *desc, mg_layer_config *pins,
                                moegemm_error *error) {
  mg_reason why;
  if (!mg_parse_strategy(desc->strategy, &pins->strategy, &why))
    return mg_fail(error, MOEGEMM_INVALID, "%s", why.text);
  MG_TRY(read_choice("fuse", desc->fuse, &pins->fuse, error));
  MG_TRY(read_choice("gather", desc->gather, &pins->gather, error));
  if (desc->form == MOEGEMM_LAYER_MASKED || desc->reordered)
    pins->gather = 0;
  MG_TRY(mg_check_config("w13_config", desc->w13_config, &pins->w13, error));
  return mg_check_config("w2_config", desc->w2_config, &pins->w2, error);
}

static mg_layer_problem make_problem(const moegemm_layer_desc *desc, mg_formats formats) {
  const mg_type input_type = mg_type_or(desc->input_type, MG_BF16);
  return (mg_layer_problem){
      .masked = desc->form == MOEGEMM_LAYER_MASKED,
      .gating = (mg_gating)desc->gate_order,
      .batch_invariant = desc->batch_invariant,
      .routes = desc->scoring != MOEGEMM_SCORING_NONE,
      .reorders = desc->reordered,
      .precision = mg_is_quantized(formats.input) ? (mg_precision)desc->precision : MG_UNQUANTIZED,
      .experts = (int32_t)desc->experts,
      .hidden = (int32_t)desc->hidden,
      .intermediate = (int32_t)desc->intermediate,
      .top_k = (int32_t)desc->top_k,
      .max_tokens = (int32_t)desc->max_tokens,
      .max_rows = most_rows(desc),
      .expected_rows = mg_expected_rows(desc->expected_rows, most_rows(desc)),
      .expected_lots = 1,
      .formats = formats,
      .input_type = input_type,
      .output_type = mg_type_or(desc->output_type, input_type == MG_FP16 ? MG_FP16 : MG_BF16)};
}

static mg_layer make_blank(const moegemm_layer_desc *desc, const mg_layer_problem *problem,
                           mg_activation activation, mg_quantizer rule) {
  const mg_type bias_type = mg_type_or(desc->bias_type, problem->output_type);
  mg_layer layer = {.masked = problem->masked,
                    .experts = problem->experts,
                    .hidden = problem->hidden,
                    .router = {.top_k = problem->top_k,
                               .id_type = mg_type_or(desc->id_type, MG_INT32),
                               .weight_type = mg_type_or(desc->router_weight_type, MG_FP32)},
                    .input.type = problem->input_type,
                    .activation = activation,
                    .bias = {NULL, problem->hidden, bias_type},
                    .addend.type = problem->output_type,
                    .output_type = problem->output_type};
  layer.activation.width = problem->intermediate;
  layer.activation.bias = (mg_matrix){NULL, mg_layer_w13_cols(problem), bias_type};
  layer.quantized.rule = layer.activation.output.rule = rule;
  return layer;
}

moegemm_status mg_check_layer_desc(const moegemm_layer_desc *desc, mg_layer_spec *spec,
                                   mg_layer_config *pins, moegemm_error *error) {
  moegemm_layer_desc known;
  MG_TRY(mg_read_struct(&mg_layer_desc_struct, desc, &known, error));
  MG_TRY(check_form(&known, error));
  MG_TRY(check_reordering(&known, error));
  mg_formats formats;
  mg_quantizer rule;
  MG_TRY(check_numbers(&known, &formats, error));
  MG_TRY(mg_check_quantizer("input_group", known.input_group, known.scale_rounding, formats.input,
                            &rule, error));
  mg_activation activation;
  MG_TRY(mg_check_activation(&known, &activation, error));
  MG_TRY(check_shape(&known, formats.weights, error));
  MG_TRY(mg_check_range("reserved", known.reserved, 0, 0, error));
  MG_TRY(mg_check_range("reserved_1_1", known.reserved_1_1, 0, 0, error));
  spec->problem = make_problem(&known, formats);
  if (!spec->problem.masked && !known.max_live_rows)
    mg_cut_into_lots(&spec->problem, (int32_t)known.lot_tokens);
  spec->blank = make_blank(&known, &spec->problem, activation, rule);
  MG_TRY(mg_check_scoring(&known, &spec->blank.top_k, error));
  spec->weight_before_w2 =
      known.weighting == MOEGEMM_WEIGHT_BEFORE_W2 && mg_is_quantized(formats.input);
  return read_pins(&known, pins, error);
}

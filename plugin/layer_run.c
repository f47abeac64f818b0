#include "plugin/layer_run.h"

#include "plugin/check_args.h"
#include "plugin/error.h"
#include "plugin/layer_plan.h"
#include "plugin/overlap.h"
#include "plugin/router.h"
#include "plugin/structs.h"

static moegemm_status take_input(const mg_target *target, const moegemm_layer_args *args,
                                 int32_t rows, mg_layer *layer, moegemm_error *error) {
  mg_matrix *input = &layer->input;
  MG_CHECK_BUFFER(input, MG_ALIGNMENT_BYTES);
  input->data = args->input;
  input->stride = args->input_row_stride;
  MG_TRY(mg_resolve_stride("input_row_stride", &input->stride, rows, layer->hidden, input->type,
                           MG_ALIGNMENT_BYTES, error));
  /* The gather's addresses are products of 32-bit numbers. */
  return mg_check_range("input_row_stride", input->stride, layer->hidden, INT32_MAX, error);
}

static moegemm_status take_order(const mg_target *target, const moegemm_layer_args *args,
                                 bool reorders, mg_layer *layer, moegemm_error *error) {
  if (reorders)
    MG_CHECK_BUFFER(input_order, MG_ALIGNMENT_BYTES);
  else
    MG_CHECK_ABSENT(input_order, "a layer that is not reordered");
  layer->input_order = args->input_order;
  return MOEGEMM_OK;
}

static moegemm_status take_scales(const mg_target *target, const moegemm_layer_args *args,
                                  mg_grouping grouping, const mg_routing *rows, mg_layer *layer,
                                  moegemm_error *error) {
  const bool per_tensor = grouping.rows == MG_WHOLE;
  if (per_tensor)
    MG_CHECK_BUFFER(activation_scale, sizeof(float));
  else
    MG_CHECK_ABSENT(activation_scale, "a layer that computes its scales");
  layer->activation.output.rule.given_scale = args->activation_scale;
  if (!per_tensor && !mg_is_quantized(layer->input.type)) {
    MG_CHECK_ABSENT(input_scales, "input that is not quantized");
    return MOEGEMM_OK;
  }
  MG_CHECK_BUFFER(input_scales, mg_type_bytes(grouping.type));
  layer->quantized.rule.given_scale =
      mg_is_quantized(layer->input.type) ? NULL : args->input_scales;
  return mg_resolve_input_scales("input_scale_strides", args->input_scales,
                                 args->input_scale_strides, grouping, rows, layer->hidden,
                                 &layer->input_scales, error);
}

static moegemm_status take_output(const mg_target *target, const moegemm_layer_args *args,
                                  int32_t rows, mg_layer *layer, moegemm_error *error) {
  mg_matrix *addend = &layer->addend;
  MG_CHECK_BUFFER(output, MG_ALIGNMENT_BYTES);
  MG_CHECK_OPTIONAL(addend, MG_ALIGNMENT_BYTES);
  layer->output = args->output;
  layer->output_stride = args->output_row_stride;
  addend->data = args->addend;
  addend->stride = args->addend_row_stride;
  MG_TRY(mg_resolve_stride("output_row_stride", &layer->output_stride, rows, layer->hidden,
                           addend->type, MG_ALIGNMENT_BYTES, error));
  MG_TRY(mg_resolve_stride("addend_row_stride", &addend->stride, rows, layer->hidden, addend->type,
                           MG_ALIGNMENT_BYTES, error));
  if (addend->data == layer->output && addend->stride != layer->output_stride)
    return mg_fail(error, MOEGEMM_INVALID, "addend is the output, but their row strides differ");
  return MOEGEMM_OK;
}

static moegemm_status take_weights(const mg_target *target, const moegemm_layer_args *args,
                                   const mg_formats *formats, mg_layer_run *run,
                                   moegemm_error *error) {
  mg_layer *layer = &run->layer;
  const int32_t width = layer->activation.width;
  MG_CHECK_OPTIONAL(w13.bias, MG_ALIGNMENT_BYTES);
  MG_CHECK_OPTIONAL(w2.bias, MG_ALIGNMENT_BYTES);
  layer->activation.bias.data = args->w13.bias;
  layer->bias.data = args->w2.bias;
  run->w13 = (mg_gemm){.routing.experts = layer->experts,
                       .n = mg_w13_cols(layer->activation.gating, width),
                       .k = layer->hidden};
  run->w2 = (mg_gemm){.routing.experts = layer->experts, .n = layer->hidden, .k = width};
  MG_TRY(mg_take_weights(target, MG_WEIGHT_ARGS(w13.data, w13.scales, w13.scale_strides), formats,
                         MG_ALIGNMENT_BYTES, &run->w13, error));
  return mg_take_weights(target, MG_WEIGHT_ARGS(w2.data, w2.scales, w2.scale_strides), formats,
                         MG_ALIGNMENT_BYTES, &run->w2, error);
}

static mg_region allow_in_place(mg_region region, bool allowed) {
  region.may_be_output = allowed;
  return region;
}

static moegemm_status check_overlaps(const moegemm_layer_plan *plan, const moegemm_layer_args *args,
                                     const mg_routing *routing, const mg_layer_run *run,
                                     moegemm_error *error) {
  const mg_layer *layer = &run->layer;
  const mg_router *router = &layer->router;
  const int32_t rows = mg_total_rows(routing);
  const int64_t slots = (int64_t)rows * router->top_k;
  const mg_matrix output = {layer->output, layer->output_stride, layer->output_type};
  const mg_region regions[] = {
      mg_matrix_region("output", output, rows, layer->hidden),
      mg_array_region("workspace", args->workspace, plan->needs.workspace_bytes, 1),
      mg_array_region("device_status", layer->status, 1, sizeof(uint32_t)),
      mg_array_region("chosen_ids", args->chosen_ids, slots, mg_type_bytes(router->id_type)),
      mg_array_region("chosen_weights", args->chosen_weights, slots, sizeof(float)),
      allow_in_place(mg_matrix_region("input", layer->input, rows, layer->hidden), !layer->masked),
      allow_in_place(mg_matrix_region("addend", layer->addend, rows, layer->hidden), true),
      args->input_scales
          ? mg_input_scales_region("input_scales", &layer->input_scales, routing, layer->hidden)
          : (mg_region){0},
      mg_array_region("activation_scale", args->activation_scale, 1, sizeof(float)),
      mg_array_region("counts", layer->counts, layer->experts, sizeof(int32_t)),
      mg_array_region("topk_ids", router->ids, slots, mg_type_bytes(router->id_type)),
      mg_array_region("topk_weights", router->weights, slots, mg_type_bytes(router->weight_type)),
      mg_matrix_region("router_logits", layer->top_k.logits, rows, layer->top_k.experts),
      mg_array_region("router_bias", args->router_bias, layer->top_k.experts, sizeof(float)),
      mg_array_region("is_padding", args->is_padding, layer->tokens, sizeof(uint8_t)),
      mg_array_region("expert_map", router->map, router->map_length, sizeof(int32_t)),
      mg_array_region("input_order", layer->input_order, (int64_t)layer->experts * layer->hidden,
                      sizeof(int32_t)),
      mg_weights_region("w13.data", &run->w13),
      mg_weight_scales_region("w13.scales", &run->w13),
      mg_matrix_region("w13.bias", layer->activation.bias, layer->experts, run->w13.n),
      mg_weights_region("w2.data", &run->w2),
      mg_weight_scales_region("w2.scales", &run->w2),
      mg_matrix_region("w2.bias", layer->bias, layer->experts, run->w2.n)};
  return MG_CHECK_OVERLAPS(regions, 5, error);
}

static moegemm_status make_run(const moegemm_layer_plan *plan, const moegemm_layer_args *args,
                               mg_layer_run *run, moegemm_error *error) {
  const mg_target *target = &plan->target;
  const mg_formats *formats = &plan->spec.problem.formats;
  *run = (mg_layer_run){.layer = plan->spec.blank,
                        .weight_before_w2 = plan->spec.weight_before_w2,
                        .workspace = args->workspace,
                        .stream = args->stream};
  mg_layer *layer = &run->layer;
  layer->tokens = (int32_t)args->tokens;
  layer->status = args->device_status;
  const mg_routing rows = {.layout = layer->masked ? MG_MASKED : MG_OFFSETS,
                           .experts = layer->experts,
                           .rows = layer->tokens};
  MG_TRY(mg_take_routing(target, args, layer, error));
  MG_TRY(take_input(target, args, mg_total_rows(&rows), layer, error));
  MG_TRY(take_order(target, args, plan->spec.problem.reorders, layer, error));
  MG_TRY(take_scales(target, args, formats->input_scales, &rows, layer, error));
  MG_TRY(take_output(target, args, mg_total_rows(&rows), layer, error));
  MG_TRY(take_weights(target, args, formats, run, error));
  MG_TRY(mg_check_scratch(target, args->workspace, args->workspace_bytes,
                          plan->needs.workspace_bytes, args->device_status, error));
  return check_overlaps(plan, args, &rows, run, error);
}

moegemm_status mg_run_layer(const moegemm_layer_plan *plan, const moegemm_layer_args *args,
                            moegemm_error *error) {
  MG_REQUIRE(plan);
  moegemm_layer_args known;
  MG_TRY(mg_read_struct(&mg_layer_args_struct, args, &known, error));
  MG_TRY(mg_check_range("tokens (up to the plan's max_tokens)", known.tokens, 0,
                        plan->spec.problem.max_tokens, error));
  MG_TRY(mg_check_range("stage_limit", known.stage_limit, 0, MOEGEMM_MAX_STAGES, error));
  if (known.tokens == 0)
    return mg_succeed(error);
  mg_layer_run run;
  MG_TRY(make_run(plan, &known, &run, error));
  const mg_strategy *strategy = plan->strategy;
  if (strategy->wire)
    strategy->wire(&plan->spec.problem, &plan->chosen, &run);
  const int32_t limit = known.stage_limit ? (int32_t)known.stage_limit : MG_MAX_STAGES;
  for (; run.layer.lot < mg_lot_count(&run.layer); run.layer.lot++)
    for (int32_t stage = 0; stage < mg_min(plan->needs.stage_count, limit); stage++)
      MG_TRY(mg_run_status(strategy->launch(&plan->target, &plan->chosen, &run, stage), error));
  return MOEGEMM_OK;
}

#include "plugin/layer_plan.h"

#include "plugin/check_args.h"
#include "plugin/error.h"
#include "plugin/plan.h"
#include "plugin/structs.h"

#include <stdio.h>
#include <stdlib.h>

static moegemm_status choose(const moegemm_context *context, const moegemm_layer_desc *desc,
                             moegemm_layer_plan *plan, moegemm_error *error) {
  MG_REQUIRE(context);
  mg_layer_pins pins;
  MG_TRY(mg_check_layer_desc(desc, &plan->spec, &pins, error));
  plan->target = context->target;
  plan->choice =
      mg_choose_layer(&plan->spec.problem, &context->target.profile, &context->tuning, &pins);
  MG_TRY(mg_require_legal(context, "w13_config", &plan->choice.w13, error));
  MG_TRY(mg_require_legal(context, "w2_config", &plan->choice.w2, error));
  plan->workspace = mg_lay_out_layer(&plan->spec.problem, &plan->choice);
  return MOEGEMM_OK;
}

moegemm_status mg_query_layer(const moegemm_context *context, const moegemm_layer_desc *desc,
                              moegemm_layer_info *info, moegemm_error *error) {
  static const char *const names[MG_LAYER_STAGES] = {"dispatch", "w13", "activation", "w2",
                                                     "combine"};
  moegemm_layer_plan plan;
  MG_TRY(choose(context, desc, &plan, error));
  const mg_layer_problem *problem = &plan.spec.problem;
  const mg_formats *formats = &problem->formats;
  moegemm_layer_info needs = {
      .workspace_bytes = plan.workspace.bytes,
      .alignment_bytes = MG_ALIGNMENT_BYTES,
      .input_scale_cols = mg_ceil_div(problem->hidden, formats->input_scales.cols),
      .w13 = mg_describe_weights(formats, mg_layer_w13_cols(problem), problem->hidden),
      .w2 = mg_describe_weights(formats, problem->hidden, problem->intermediate),
      .weight_layout = mg_format_of(formats->weights)->layout,
      .fuse = plan.choice.fuse,
      .gather = plan.choice.gather,
      .portable = mg_family_of(&plan.choice.w13.launch.config)->portable ||
                  mg_family_of(&plan.choice.w2.launch.config)->portable};
  for (mg_stage stage = MG_DISPATCH; stage < MG_LAYER_STAGES; stage++)
    if (mg_has_stage(&plan.choice, stage))
      (void)snprintf(needs.stages[needs.stage_count++], sizeof *needs.stages, "%s", names[stage]);
  mg_format_config(&plan.choice.w13.launch.config, needs.w13_config);
  mg_format_config(&plan.choice.w2.launch.config, needs.w2_config);
  return mg_write_struct(&mg_layer_info_struct, &needs, info, error);
}

moegemm_status mg_plan_layer(const moegemm_context *context, const moegemm_layer_desc *desc,
                             moegemm_layer_plan **plan, moegemm_error *error) {
  MG_REQUIRE(plan);
  *plan = NULL;
  moegemm_layer_plan made;
  MG_TRY(choose(context, desc, &made, error));
  MG_TRY(mg_require_device(context, "makes no plan", error));
  MG_TRY(mg_run_status(mg_target_load_gemm(&made.target, &made.choice.w13.launch), error));
  MG_TRY(mg_run_status(mg_target_load_gemm(&made.target, &made.choice.w2.launch), error));
  *plan = malloc(sizeof made);
  if (!*plan)
    return mg_fail(error, MOEGEMM_OUT_OF_MEMORY, "there is no host memory for a plan");
  **plan = made;
  return mg_succeed(error);
}

moegemm_status mg_destroy_layer_plan(moegemm_layer_plan *plan, moegemm_error *error) {
  free(plan);
  return mg_succeed(error);
}

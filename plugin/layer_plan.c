#include "plugin/layer_plan.h"

#include "moe/layer_ranking.h"
#include "plugin/check_args.h"
#include "plugin/error.h"
#include "plugin/plan.h"
#include "plugin/structs.h"

#include <stdio.h>
#include <stdlib.h>

_Static_assert((int)MG_UNQUANTIZED == MOEGEMM_PRECISION_UNQUANTIZED &&
                   (int)MG_FASTEST == MOEGEMM_PRECISION_FASTEST,
               "precisions are the header's");
_Static_assert(MG_MAX_STAGES == MOEGEMM_MAX_STAGES, "a strategy's stages fit a query");

static moegemm_status rank_candidates(const moegemm_context *context,
                                      const moegemm_layer_desc *desc, mg_layer_spec *spec,
                                      mg_layer_ranking *ranking, moegemm_error *error) {
  MG_REQUIRE(context);
  mg_layer_config pins;
  MG_TRY(mg_check_layer_desc(desc, spec, &pins, error));
  const mg_layer_request request = {&spec->problem, &context->target.profile, &context->tuning};
  mg_rank_layer(request, &pins, ranking);
  return MOEGEMM_OK;
}

static moegemm_status choose(const moegemm_context *context, const moegemm_layer_desc *desc,
                             moegemm_layer_plan *plan, moegemm_error *error) {
  mg_layer_ranking ranking;
  MG_TRY(rank_candidates(context, desc, &plan->spec, &ranking, error));
  plan->target = context->target;
  plan->chosen = ranking.candidates[0];
  plan->strategy = mg_strategies[plan->chosen.config.strategy];
  if (plan->chosen.fault)
    return mg_fail(error, MOEGEMM_UNSUPPORTED, "the strategy %s cannot run this on %s: %s",
                   plan->strategy->name, plan->target.profile.device_name, plan->chosen.fault);
  MG_TRY(mg_require_legal(context, "w13_config", &plan->chosen.w13, error));
  MG_TRY(mg_require_legal(context, "w2_config", &plan->chosen.w2, error));
  plan->needs = plan->strategy->describe(&plan->spec.problem, &plan->chosen);
  return MOEGEMM_OK;
}

/* Fills in the fields that pin a plan. Two structs have them. */
#define WRITE_PINS(info, config)                                                                   \
  do {                                                                                             \
    (info).fuse = (config)->fuse;                                                                  \
    (info).gather = (config)->gather;                                                              \
    mg_format_config(&(config)->w13, (info).w13_config);                                           \
    mg_format_config(&(config)->w2, (info).w2_config);                                             \
    (void)snprintf((info).strategy, sizeof(info).strategy, "%s",                                   \
                   mg_strategies[(config)->strategy]->name);                                       \
  } while (0)

moegemm_status mg_query_layer(const moegemm_context *context, const moegemm_layer_desc *desc,
                              moegemm_layer_info *info, moegemm_error *error) {
  moegemm_layer_plan plan;
  MG_TRY(choose(context, desc, &plan, error));
  const mg_layer_problem *problem = &plan.spec.problem;
  const mg_formats *formats = &problem->formats;
  const mg_layer_config *config = &plan.chosen.config;
  moegemm_layer_info needs = {
      .workspace_bytes = plan.needs.workspace_bytes,
      .alignment_bytes = MG_ALIGNMENT_BYTES,
      .input_scale_cols = mg_ceil_div(problem->hidden, formats->input_scales.cols),
      .w13 = mg_describe_weights(formats, mg_layer_w13_cols(problem), problem->hidden),
      .w2 = mg_describe_weights(formats, problem->hidden, problem->intermediate),
      .weight_layout = mg_format_of(formats->weights)->layout,
      .stage_count = plan.needs.stage_count,
      .portable = plan.needs.portable,
      .precision = plan.strategy->never_quantizes || !mg_layer_quantizes(problem)
                       ? MOEGEMM_PRECISION_UNQUANTIZED
                       : MOEGEMM_PRECISION_QUANTIZED};
  for (int32_t i = 0; i < needs.stage_count; i++)
    (void)snprintf(needs.stages[i], sizeof *needs.stages, "%s", plan.needs.stages[i]);
  WRITE_PINS(needs, config);
  return mg_write_struct(&mg_layer_info_struct, &needs, info, error);
}

moegemm_status mg_plan_layer(const moegemm_context *context, const moegemm_layer_desc *desc,
                             moegemm_layer_plan **plan, moegemm_error *error) {
  MG_REQUIRE(plan);
  *plan = NULL;
  moegemm_layer_plan made;
  MG_TRY(choose(context, desc, &made, error));
  MG_TRY(mg_require_device(context, "makes no plan", error));
  MG_TRY(mg_run_status(made.strategy->load(&made.target, &made.spec.problem, &made.chosen), error));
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

moegemm_status mg_rank_layer_configs(const moegemm_context *context, const moegemm_layer_desc *desc,
                                     int32_t rank, moegemm_layer_config_info *info, int32_t *count,
                                     moegemm_error *error) {
  mg_layer_spec spec;
  mg_layer_ranking ranking;
  MG_TRY(rank_candidates(context, desc, &spec, &ranking, error));
  if (count)
    *count = ranking.count;
  if (!info)
    return mg_succeed(error);
  MG_TRY(mg_check_range("rank", rank, 0, ranking.count - 1, error));
  const mg_layer_candidate *candidate = &ranking.candidates[rank];
  const bool legal = mg_is_legal(candidate);
  moegemm_layer_config_info described = {.predicted_us = legal ? candidate->predicted_us : 0,
                                         .legal = legal,
                                         .tuned = candidate->tuned};
  mg_reason verdict;
  mg_explain_layer(&ranking, rank, &verdict);
  (void)snprintf(described.verdict, sizeof described.verdict, "%.*s",
                 (int)sizeof described.verdict - 1, verdict.text);
  WRITE_PINS(described, &candidate->config);
  return mg_write_struct(&mg_layer_config_info_struct, &described, info, error);
}

moegemm_status mg_store_layer_tuning(const moegemm_context *context, const char *path,
                                     const moegemm_layer_desc *desc, double us,
                                     moegemm_error *error) {
  MG_TRY(mg_check_timing(path, us, error));
  moegemm_layer_plan plan;
  MG_TRY(choose(context, desc, &plan, error));
  mg_reason why;
  if (!mg_tuning_store_layer(path, &plan.spec.problem, &plan.target.profile, &plan.chosen.config,
                             us, &why))
    return mg_fail_to_store(path, &why, error);
  return mg_succeed(error);
}

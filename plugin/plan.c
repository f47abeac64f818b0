#include "plugin/plan.h"

#include "plugin/check_args.h"
#include "plugin/check_desc.h"
#include "plugin/error.h"
#include "plugin/structs.h"

#include <stdio.h>
#include <stdlib.h>

static const double max_tuned_us = 1e12;

static moegemm_status rank_candidates(const moegemm_context *context, const moegemm_gemm_desc *desc,
                                      mg_problem *problem, mg_ranking *ranking,
                                      moegemm_error *error) {
  MG_REQUIRE(context);
  mg_config pins;
  MG_TRY(mg_check_desc(desc, problem, &pins, error));
  mg_rank(problem, &context->target.profile, &pins,
          mg_tuning_find(&context->tuning, problem, &context->target.profile), ranking);
  return MOEGEMM_OK;
}

moegemm_status mg_require_legal(const moegemm_context *context, const char *field,
                                const mg_candidate *best, moegemm_error *error) {
  if (!best->fault)
    return MOEGEMM_OK;
  char config[MG_CONFIG_TEXT_BYTES];
  mg_format_config(&best->launch.config, config);
  return mg_fail(error, MOEGEMM_UNSUPPORTED, "%s %s cannot run this on %s: %s", field, config,
                 context->target.profile.device_name, best->fault);
}

static moegemm_status choose(const moegemm_context *context, const moegemm_gemm_desc *desc,
                             moegemm_plan *plan, moegemm_error *error) {
  mg_ranking ranking;
  MG_TRY(rank_candidates(context, desc, &plan->problem, &ranking, error));
  const mg_candidate *best = &ranking.candidates[0];
  MG_TRY(mg_require_legal(context, "config", best, error));
  plan->target = context->target;
  plan->launch = best->launch;
  plan->workspace_bytes = best->workspace_bytes;
  return MOEGEMM_OK;
}

moegemm_weight_info mg_describe_weights(const mg_formats *formats, int32_t n, int32_t k) {
  const bool packed = mg_is_packed(formats->weights);
  return (moegemm_weight_info){mg_weight_bytes(mg_shape_of(formats, n, k)),
                               packed ? 0 : mg_ceil_div(n, formats->weight_scales.rows),
                               packed ? 0 : mg_ceil_div(k, formats->weight_scales.cols)};
}

moegemm_status mg_query_gemm(const moegemm_context *context, const moegemm_gemm_desc *desc,
                             moegemm_gemm_info *info, moegemm_error *error) {
  moegemm_plan plan;
  MG_TRY(choose(context, desc, &plan, error));
  const mg_problem *problem = &plan.problem;
  const mg_routing *capacity = &problem->capacity;
  const moegemm_weight_info weights =
      mg_describe_weights(&problem->formats, problem->n, problem->k);
  moegemm_gemm_info needs = {
      .workspace_bytes = plan.workspace_bytes,
      .alignment_bytes = mg_operand_alignment(problem),
      .weight_bytes = weights.bytes,
      .input_scale_cols = mg_is_quantized(problem->formats.input)
                              ? mg_ceil_div(problem->k, problem->formats.input_scales.cols)
                              : 0,
      .weight_scale_rows = weights.scale_rows,
      .weight_scale_cols = weights.scale_cols,
      .index_length = mg_index_length(capacity),
      .weight_layout = mg_format_of(problem->formats.weights)->layout,
      .row_alignment = capacity->layout == MG_PREFIX_SUMS ? capacity->alignment : 1,
      .portable = mg_family_of(&plan.launch.config)->portable};
  (void)snprintf(needs.kernel, sizeof needs.kernel, "%s",
                 mg_kernels[plan.launch.config.kernel].name);
  return mg_write_struct(&mg_gemm_info_struct, &needs, info, error);
}

moegemm_status mg_plan_gemm(const moegemm_context *context, const moegemm_gemm_desc *desc,
                            moegemm_plan **plan, moegemm_error *error) {
  MG_REQUIRE(plan);
  *plan = NULL;
  moegemm_plan made;
  MG_TRY(choose(context, desc, &made, error));
  MG_TRY(mg_require_device(context, "makes no plan", error));
  MG_TRY(mg_run_status(mg_target_load_gemm(&made.target, &made.launch), error));
  *plan = malloc(sizeof made);
  if (!*plan)
    return mg_fail(error, MOEGEMM_OUT_OF_MEMORY, "there is no host memory for a plan");
  **plan = made;
  return mg_succeed(error);
}

moegemm_status mg_destroy_plan(moegemm_plan *plan, moegemm_error *error) {
  free(plan);
  return mg_succeed(error);
}

static moegemm_config_info describe_candidate(const mg_ranking *ranking, int32_t rank) {
  const mg_candidate *candidate = &ranking->candidates[rank];
  const mg_config *config = &candidate->launch.config;
  const mg_kernel kernel = mg_kernel_of(config);
  moegemm_config_info info = {.predicted_us = candidate->cost.total_us,
                              .legal = !candidate->fault,
                              .tuned = candidate->tuned,
                              .tile_n = kernel.tile_n,
                              .tile_rows = kernel.tile_rows,
                              .stages = config->stages,
                              .cluster = config->cluster,
                              .ctas_per_sm = config->ctas,
                              .warps_per_cta = kernel.warps,
                              .registers = kernel.registers,
                              .k_split = config->split ? config->split : MG_MAX_PEERS};
  mg_reason verdict;
  mg_explain(ranking, rank, &verdict);
  (void)snprintf(info.kernel, sizeof info.kernel, "%s", kernel.name);
  (void)snprintf(info.verdict, sizeof info.verdict, "%.*s", (int)sizeof info.verdict - 1,
                 verdict.text);
  _Static_assert(sizeof info.config == MG_CONFIG_TEXT_BYTES, "it is formatted in place");
  mg_format_config(config, info.config);
  return info;
}

moegemm_status mg_rank_gemm_configs(const moegemm_context *context, const moegemm_gemm_desc *desc,
                                    int32_t rank, moegemm_config_info *info, int32_t *count,
                                    moegemm_error *error) {
  mg_problem problem;
  mg_ranking ranking;
  MG_TRY(rank_candidates(context, desc, &problem, &ranking, error));
  if (count)
    *count = ranking.count;
  if (!info)
    return mg_succeed(error);
  MG_TRY(mg_check_range("rank", rank, 0, ranking.count - 1, error));
  const moegemm_config_info described = describe_candidate(&ranking, rank);
  return mg_write_struct(&mg_config_info_struct, &described, info, error);
}

moegemm_status mg_check_timing(const char *path, double us, moegemm_error *error) {
  MG_REQUIRE(path);
  if (!(us >= 0 && us <= max_tuned_us))
    return mg_fail(error, MOEGEMM_INVALID, "us is %g; allowed: 0 to %g", us, max_tuned_us);
  return MOEGEMM_OK;
}

moegemm_status mg_fail_to_store(const char *path, const mg_reason *why, moegemm_error *error) {
  return mg_fail(error, MOEGEMM_BAD_FILE, "tuning cache %.200s was left as it was: %s", path,
                 why->text);
}

moegemm_status mg_store_tuning(const moegemm_context *context, const char *path,
                               const moegemm_gemm_desc *desc, double us, moegemm_error *error) {
  MG_TRY(mg_check_timing(path, us, error));
  moegemm_plan plan;
  MG_TRY(choose(context, desc, &plan, error));
  mg_reason why;
  if (!mg_tuning_store(path, &plan.problem, &context->target.profile, &plan.launch.config, us,
                       &why))
    return mg_fail_to_store(path, &why, error);
  return mg_succeed(error);
}

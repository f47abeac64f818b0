/* Plans, and the calls that ask what a plan would be. They share one path, and so agree. */
#ifndef MG_PLUGIN_PLAN_H
#define MG_PLUGIN_PLAN_H

#include "moe/ranking.h"
#include "plugin/context.h"

struct moegemm_plan {
  mg_target target;
  mg_problem problem;
  mg_launch launch;
  int64_t workspace_bytes;
};

/* Fails if the best candidate that obeys the config `field` is not legal. */
moegemm_status mg_require_legal(const moegemm_context *context, const char *field,
                                const mg_candidate *best, moegemm_error *error);

/* What a query says of [n, k] weights. */
moegemm_weight_info mg_describe_weights(const mg_formats *formats, int32_t n, int32_t k);

moegemm_status mg_query_gemm(const moegemm_context *context, const moegemm_gemm_desc *desc,
                             moegemm_gemm_info *info, moegemm_error *error);
moegemm_status mg_plan_gemm(const moegemm_context *context, const moegemm_gemm_desc *desc,
                            moegemm_plan **plan, moegemm_error *error);
moegemm_status mg_destroy_plan(moegemm_plan *plan, moegemm_error *error);
moegemm_status mg_rank_gemm_configs(const moegemm_context *context, const moegemm_gemm_desc *desc,
                                    int32_t rank, moegemm_config_info *info, int32_t *count,
                                    moegemm_error *error);
moegemm_status mg_store_tuning(const moegemm_context *context, const char *path,
                               const moegemm_gemm_desc *desc, double us, moegemm_error *error);

/* Layers share these two with mg_store_tuning. */
moegemm_status mg_check_timing(const char *path, double us, moegemm_error *error);
moegemm_status mg_fail_to_store(const char *path, const mg_reason *why, moegemm_error *error);

#endif

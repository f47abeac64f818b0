/* Plans of layers, and the query that shares their path. */
#ifndef MG_PLUGIN_LAYER_PLAN_H
#define MG_PLUGIN_LAYER_PLAN_H

#include "plugin/context.h"
#include "plugin/layer_desc.h"

struct moegemm_layer_plan {
  mg_target target;
  mg_layer_spec spec;
  const mg_strategy *strategy;
  mg_layer_candidate chosen;
  mg_layer_needs needs;
};

moegemm_status mg_query_layer(const moegemm_context *context, const moegemm_layer_desc *desc,
                              moegemm_layer_info *info, moegemm_error *error);
moegemm_status mg_plan_layer(const moegemm_context *context, const moegemm_layer_desc *desc,
                             moegemm_layer_plan **plan, moegemm_error *error);
moegemm_status mg_destroy_layer_plan(moegemm_layer_plan *plan, moegemm_error *error);
moegemm_status mg_rank_layer_configs(const moegemm_context *context, const moegemm_layer_desc *desc,
                                     int32_t rank, moegemm_layer_config_info *info, int32_t *count,
                                     moegemm_error *error);
moegemm_status mg_store_layer_tuning(const moegemm_context *context, const char *path,
                                     const moegemm_layer_desc *desc, double us,
                                     moegemm_error *error);

#endif

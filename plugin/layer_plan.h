/* Plans of layers, and the query that shares their path. */
#ifndef MG_PLUGIN_LAYER_PLAN_H
#define MG_PLUGIN_LAYER_PLAN_H

#include "plugin/context.h"
#include "plugin/layer_desc.h"

struct moegemm_layer_plan {
  mg_target target;
  mg_layer_spec spec;
  mg_layer_choice choice;
  mg_layer_workspace workspace;
};

moegemm_status mg_query_layer(const moegemm_context *context, const moegemm_layer_desc *desc,
                              moegemm_layer_info *info, moegemm_error *error);
moegemm_status mg_plan_layer(const moegemm_context *context, const moegemm_layer_desc *desc,
                             moegemm_layer_plan **plan, moegemm_error *error);
moegemm_status mg_destroy_layer_plan(moegemm_layer_plan *plan, moegemm_error *error);

#endif

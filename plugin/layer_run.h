/* Checks the arguments of a layer's run, and starts its stages. */
#ifndef MG_PLUGIN_LAYER_RUN_H
#define MG_PLUGIN_LAYER_RUN_H

#include <moegemm.h>

moegemm_status mg_run_layer(const moegemm_layer_plan *plan, const moegemm_layer_args *args,
                            moegemm_error *error);

#endif

/* Checks how a routed layer comes by its experts: from the caller's ids, or from logits. */
#ifndef MG_PLUGIN_ROUTER_H
#define MG_PLUGIN_ROUTER_H

#include "plugin/context.h"

/* `desc` has a form and a top_k that have been checked. `rule` gets no buffers yet. */
moegemm_status mg_check_scoring(const moegemm_layer_desc *desc, mg_top_k *rule,
                                moegemm_error *error);

/* Puts the buffers of a layer's routing, routed or masked, into `layer`. */
moegemm_status mg_take_routing(const mg_target *target, const moegemm_layer_args *args,
                               mg_layer *layer, moegemm_error *error);

#endif

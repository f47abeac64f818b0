/* Bounds a routed layer's workspace, whatever the routing.
 *
 * The stages run once for each lot of tokens. A lot takes about as many as it has room for the rows
 * of. Under expert parallelism the first thus mostly takes all, and the others find nothing to do.
 */
#ifndef MG_MOE_LOTS_H
#define MG_MOE_LOTS_H

#include "moe/layer_problem.h"

/* For a layer that is one lot so far, with room for all its slots. 0 lets this choose. */
void mg_cut_into_lots(mg_layer_problem *layer, int32_t lot_tokens);

#endif

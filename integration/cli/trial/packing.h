/* Weights in the layout that the library asks for. The references never see it. */
#ifndef CLI_TRIAL_PACKING_H
#define CLI_TRIAL_PACKING_H

#include "device/pool.h"
#include "host.h"
#include "reference/tensor.h"

/* Sets the data and the scales of `given`: to those of `weights`, or to a packed copy. `layout`
 * and `expert_bytes` are what a query gave. */
bool hand_over_weights(const struct host *host, const struct tensor *weights,
                       moegemm_weight_layout layout, int64_t expert_bytes, struct pool *pool,
                       moegemm_expert_weights *given, struct failure *failure);

#endif

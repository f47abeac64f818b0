/* The staged strategy: route, dispatch, w13, activation, w2 and combine, each a launch of its own.
 * w13 may gather its rows, and fuse the activation. docs/layer.md describes it. */
#ifndef MG_MOE_STRATEGIES_STAGED_H
#define MG_MOE_STRATEGIES_STAGED_H

#include "moe/strategy.h"

extern const mg_strategy mg_staged_strategy;

#endif

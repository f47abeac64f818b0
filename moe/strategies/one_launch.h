/* The strategy for a few tokens: one launch from logits to output. docs/layer.md describes it. */
#ifndef MG_MOE_STRATEGIES_ONE_LAUNCH_H
#define MG_MOE_STRATEGIES_ONE_LAUNCH_H

#include "moe/strategy.h"

extern const mg_strategy mg_one_launch_strategy;

#endif

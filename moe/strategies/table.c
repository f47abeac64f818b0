#include "moe/strategies/one_launch.h"
#include "moe/strategies/staged.h"

const mg_strategy *const mg_strategies[] = {[MG_STAGED] = &mg_staged_strategy,
                                            [MG_ONE_LAUNCH] = &mg_one_launch_strategy};
const int32_t mg_strategy_count = sizeof mg_strategies / sizeof(const mg_strategy *);

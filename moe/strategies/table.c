#include "moe/strategies/staged.h"

const mg_strategy *const mg_strategies[] = {[MG_STAGED] = &mg_staged_strategy};
const int32_t mg_strategy_count = sizeof mg_strategies / sizeof(const mg_strategy *);

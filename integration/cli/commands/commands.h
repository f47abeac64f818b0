/* The commands. Each prints its results, and returns false if a case was wrong or could not run. */
#ifndef CLI_COMMANDS_COMMANDS_H
#define CLI_COMMANDS_COMMANDS_H

#include "host.h"

bool run_info(const struct host *host);
bool run_bench(const struct host *host, const struct case_list *list);
bool run_validate(const struct host *host, const struct case_list *list);
bool run_explain(const struct host *host, const struct case_list *list);
bool run_tune(const struct host *host, const struct case_list *list);

#endif

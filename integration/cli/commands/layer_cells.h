/* The columns that the commands show for layers alone, and their cells. */
#ifndef CLI_COMMANDS_LAYER_CELLS_H
#define CLI_COMMANDS_LAYER_CELLS_H

#include "commands/case_report.h"

/* The time of each stage: the difference between two prefixes of the run. */
void add_stage_columns(struct column_list *list, const struct options *options);
void report_stage_times(struct report *row, const struct contender *contender);

/* What the plan chose, in short. */
void add_plan_columns(struct column_list *list);
void report_plan(struct report *row, const struct contender *contender);

/* Its stages, its workspace, and the --config that pins it. */
void add_plan_details(struct column_list *list, bool in_tables);
void report_plan_details(struct report *row, const struct contender *contender);

#endif

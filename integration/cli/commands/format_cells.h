/* The columns that say in which format a case ran, and their cells. */
#ifndef CLI_COMMANDS_FORMAT_CELLS_H
#define CLI_COMMANDS_FORMAT_CELLS_H

#include "commands/case_report.h"

/* A table has the weights' type, and of the rest only what an option asked for. */
void add_format_columns(struct column_list *list, const struct options *options);
void report_format(struct report *row, const struct operand_format *format);

#endif

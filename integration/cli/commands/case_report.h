/* A report whose rows begin with their case, and the cells that several commands have. */
#ifndef CLI_COMMANDS_CASE_REPORT_H
#define CLI_COMMANDS_CASE_REPORT_H

#include "text/report.h"
#include "trial/trial.h"

enum { KERNEL_WIDTH = 28 };

#define BYTES_PER_MB 1e6

struct case_report {
  struct report report;
  const struct host *host;
  const struct case_list *list;
  bool with_shape; /* In a table. TSV and JSON always have it. */
  int name_width, layout_width;
};

struct case_report begin_case_report(const struct host *host, const struct case_list *list,
                                     bool with_shape);

/* Returns the report that takes the rest of the row. */
struct report *begin_case_row(struct case_report *report, const struct trial *trial);

void put_flag(struct report *row, const char *name, bool known, bool flag);
void put_error(struct report *row, const char *name, double error);
const char *status_of(const struct contender *contender);
/* Whether it is portable, and a GEMM's kernel or in short a layer's plan. */
void put_choice(struct report *row, const struct contender *contender);
/* What tells contenders apart. A table has it only if a --config was given. */
void put_config(struct report *row, const struct contender *contender);
/* A layer's stages, its workspace, and the --config that pins it. */
void put_plan_details(struct report *row, const struct contender *contender, bool in_tables);

struct geometric_mean {
  double log_sum;
  int count;
};

/* Leaves out a ratio that is missing or not positive. */
void add_ratio(struct geometric_mean *mean, double ratio);
double mean_ratio(const struct geometric_mean *mean);

#endif

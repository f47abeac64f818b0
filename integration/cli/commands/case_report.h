/* A report whose rows begin with the case that they are about. */
#ifndef CLI_COMMANDS_CASE_REPORT_H
#define CLI_COMMANDS_CASE_REPORT_H

#include "text/report.h"
#include "trial/trial.h"

enum { MAX_COLUMNS = 48, KERNEL_WIDTH = 28 };

#define BYTES_PER_MB 1e6

/* Whether a table has room for the shape. TSV and JSON always have it. */
enum shape_columns { WITH_SHAPE, WITHOUT_SHAPE };

struct column_list {
  struct column columns[MAX_COLUMNS];
  int count;
};

void add_columns(struct column_list *list, const struct column *columns, int count);
#define ADD_COLUMNS(list, ...)                                                                     \
  add_columns(list, (const struct column[]){__VA_ARGS__},                                          \
              LENGTH_OF(((const struct column[]){__VA_ARGS__})))

struct case_report {
  struct report report;
  struct column_list all;
  const struct case_list *list;
  const struct operand_format *format;
};

/* `columns` are those that follow the case's own. */
void begin_case_report(struct case_report *report, const struct host *host,
                       const struct case_list *list, enum shape_columns shape,
                       const struct column *columns, int column_count);

/* These start a row, and return the report that takes the rest of it. */
struct report *begin_gemm_row(struct case_report *report, const struct named_case *subject);
struct report *begin_case_row(struct case_report *report, const struct trial *trial);

void announce_case(const struct case_list *list, int index);

/* The column that tells contenders apart. A table has it only if a --config was given. */
struct column config_column(const struct options *options);

/* Whether the query said that the portable kernel runs. */
#define PORTABLE_COLUMN {"portable", CELL_INTEGER, 0, false}
void report_portable(struct report *row, const struct contender *contender);

/* NULL if the library refused the contender. */
const char *kernel_of(const struct contender *contender);
const char *status_of(const struct contender *contender);

struct geometric_mean {
  double log_sum;
  int count;
};

/* Leaves out a ratio that is missing or not positive. */
void add_ratio(struct geometric_mean *mean, double ratio);
double mean_ratio(const struct geometric_mean *mean);

#endif

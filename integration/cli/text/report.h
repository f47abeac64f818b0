/* Results, as a table, TSV or JSON. Each row is flushed as soon as it is complete, so a run that is
 * cut short keeps what it had measured. */
#ifndef CLI_TEXT_REPORT_H
#define CLI_TEXT_REPORT_H

#include <stdint.h>
#include <stdio.h>

#include "text/console.h"

enum report_format { FORMAT_TABLE, FORMAT_TSV, FORMAT_JSON };

enum cell_style {
  CELL_TEXT,
  CELL_INTEGER,
  CELL_FIGURE, /* One decimal, or as many as three significant digits need. */
  CELL_RATIO,  /* Three decimals. */
  CELL_ERROR   /* With an exponent. */
};

struct column {
  const char *name;
  enum cell_style style;
  int width;   /* In a table. It is at least that of the name. */
  bool detail; /* Left out of tables, which have to fit a screen. */
};

/* The caller sets the first four fields, and zeroes the rest. */
struct report {
  FILE *file;
  enum report_format format;
  const struct column *columns;
  int column_count;
  int next_column;
  int owed_spaces; /* Written only if another cell follows, so that no line ends in spaces. */
  int64_t rows;
};

void begin_report(struct report *report);
void end_report(struct report *report);

/* Each fills the next column, and the last column ends the row. NULL, and numbers that are not
 * finite, are shown as missing. */
void report_text(struct report *report, const char *text);
void report_number(struct report *report, double number);

/* A closing sentence: under a table, or on stderr where it would break the format. */
PRINTF_LIKE(2) void report_summary(const struct report *report, const char *format, ...);

#endif

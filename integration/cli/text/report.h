/* Results, as a table, TSV or JSON. Each row is flushed as soon as it is complete, so a
 * run that is cut short keeps what it had measured. */
#ifndef CLI_TEXT_REPORT_H
#define CLI_TEXT_REPORT_H

#include <stdio.h>

#include "text/console.h"

enum report_format { FORMAT_TABLE, FORMAT_TSV, FORMAT_JSON };
enum { MAX_COLUMNS = 48, DETAIL = -1 };

/* The caller sets the first two fields, and zeroes the rest. */
struct report {
  FILE *file;
  enum report_format format;
  int64_t rows;
  int columns; /* Of the row in hand. The first row's are the header. */
  struct report_cell {
    const char *name;
    char text[1024];
    int width;
    bool is_text, is_missing;
  } cells[MAX_COLUMNS];
};

/* Each adds a cell to the row. In a table it is as wide as `width` or its name, and DETAIL leaves
 * it out. NULL, and numbers that are not finite, are shown as missing. */
void put_text(struct report *row, const char *name, int width, const char *text);
void put_formatted(struct report *row, const char *name, int width, const char *format,
                   double number);
void put_integer(struct report *row, const char *name, int width, int64_t number);
/* With one decimal, or as many as three significant digits need. */
void put_figure(struct report *row, const char *name, int width, double number);

void end_row(struct report *report);
void end_report(struct report *report);

/* A closing sentence: under a table, or on stderr where it would break the format. */
PRINTF_LIKE(2) void report_summary(const struct report *report, const char *format, ...);

#endif

#include "text/report.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "text/json.h"

enum { COLUMN_GAP = 2, MOST_DECIMALS = 6 };

static void write_json_cell(struct report *report, const struct column *column, const char *text) {
  if (report->next_column == 0)
    fputs(report->rows ? ",\n  {" : "\n  {", report->file);
  else
    fputs(", ", report->file);
  fprintf(report->file, "\"%s\": ", column->name);
  if (text && column->style == CELL_TEXT)
    fputs(quote_json(text), report->file);
  else
    fputs(text ? text : "null", report->file);
}

static bool looks_like_formula(const char *text) {
  while (*text && (unsigned char)*text <= ' ')
    text++;
  return *text && strchr("=+-@", *text);
}

/* An apostrophe keeps a spreadsheet from computing the text, and quotes keep its own within it. */
static void write_tsv_text(FILE *file, const char *text) {
  const char *quote = strchr(text, '"') ? "\"" : "";
  fprintf(file, "%s%s", quote, looks_like_formula(text) ? "'" : "");
  for (; *text; text++) {
    if (*text == '"')
      fputc('"', file);
    fputc((unsigned char)*text < ' ' ? ' ' : *text, file);
  }
  fputs(quote, file);
}

static void write_tsv_cell(struct report *report, const struct column *column, const char *text) {
  if (report->next_column > 0)
    fputc('\t', report->file);
  if (text && column->style == CELL_TEXT)
    write_tsv_text(report->file, text);
  else
    fputs(text ? text : "-", report->file);
}

static void write_table_cell(struct report *report, const struct column *column, const char *text) {
  const int name_width = (int)strlen(column->name);
  const int width = column->width > name_width ? column->width : name_width;
  const int length = (int)strlen(text);
  const int padding = width > length ? width - length : 0;
  const int before = column->style == CELL_TEXT ? 0 : padding;
  fprintf(report->file, "%*s%s", report->owed_spaces + before, "", text);
  report->owed_spaces = padding - before + COLUMN_GAP;
}

static void end_row(struct report *report) {
  fputc(report->format == FORMAT_JSON ? '}' : '\n', report->file);
  fflush(report->file);
  report->next_column = 0;
  report->owed_spaces = 0;
  report->rows++;
}

void report_text(struct report *report, const char *text) {
  const struct column *column = &report->columns[report->next_column];
  clear_progress();
  if (report->format == FORMAT_JSON)
    write_json_cell(report, column, text);
  else if (report->format == FORMAT_TSV)
    write_tsv_cell(report, column, text);
  else if (!column->detail)
    write_table_cell(report, column, text ? text : "-");
  if (++report->next_column == report->column_count)
    end_row(report);
}

static int decimals_of(enum cell_style style, double number) {
  if (style != CELL_FIGURE)
    return style == CELL_RATIO ? 3 : 0;
  int decimals = 1;
  while (number != 0 && fabs(number) * pow(10, decimals) < 100 && decimals < MOST_DECIMALS)
    decimals++;
  return decimals;
}

void report_number(struct report *report, double number) {
  const enum cell_style style = report->columns[report->next_column].style;
  char text[64];
  if (style == CELL_ERROR)
    snprintf(text, sizeof text, "%.2e", number);
  else
    snprintf(text, sizeof text, "%.*f", decimals_of(style, number), number);
  report_text(report, isfinite(number) ? text : NULL);
}

void begin_report(struct report *report) {
  if (report->format == FORMAT_JSON) {
    fputc('[', report->file);
    return;
  }
  for (int i = 0; i < report->column_count; i++)
    report_text(report, report->columns[i].name);
}

void end_report(struct report *report) {
  clear_progress();
  if (report->format == FORMAT_JSON)
    fputs("\n]\n", report->file);
  fflush(report->file);
}

void report_summary(const struct report *report, const char *format, ...) {
  FILE *file = report->format == FORMAT_TABLE ? report->file : stderr;
  va_list arguments;
  va_start(arguments, format);
  vfprintf(file, format, arguments);
  va_end(arguments);
  fputc('\n', file);
}

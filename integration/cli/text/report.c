#include "text/report.h"

#include <stdarg.h>

#include "reference/portable.h"
#include "text/json.h"

enum { COLUMN_GAP = 2, MOST_DECIMALS = 6 };

void put_text(struct report *row, const char *name, int width, const char *text) {
  struct report_cell *cell = &row->cells[row->columns++];
  *cell = (struct report_cell){name, .width = width, .is_text = true, .is_missing = !text};
  snprintf(cell->text, sizeof cell->text, "%s", text ? text : "-");
}

void put_formatted(struct report *row, const char *name, int width, const char *format,
                   double number) {
  char text[64];
  snprintf(text, sizeof text, format, number);
  put_text(row, name, width, isfinite(number) ? text : NULL);
  row->cells[row->columns - 1].is_text = false;
}

void put_integer(struct report *row, const char *name, int width, int64_t number) {
  put_formatted(row, name, width, "%.0f", (double)number);
}

void put_figure(struct report *row, const char *name, int width, double number) {
  int decimals = 1;
  while (number != 0 && fabs(number) * pow(10, decimals) < 100 && decimals < MOST_DECIMALS)
    decimals++;
  put_formatted(row, name, width, (char[]){'%', '.', (char)('0' + decimals), 'f', '\0'}, number);
}

static void write_json_row(const struct report *row) {
  fputs(row->rows ? ",\n  {" : "[\n  {", row->file);
  for (const struct report_cell *cell = row->cells; cell < row->cells + row->columns; cell++) {
    const char *value = cell->is_text ? quote_json(cell->text) : cell->text;
    fprintf(row->file, "%s\"%s\": %s", cell > row->cells ? ", " : "", cell->name,
            cell->is_missing ? "null" : value);
  }
  fputc('}', row->file);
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

static void write_tsv_row(const struct report *row, bool names) {
  for (const struct report_cell *cell = row->cells; cell < row->cells + row->columns; cell++) {
    if (!names && cell->is_text && !cell->is_missing)
      write_tsv_text(row->file, cell->text);
    else
      fputs(names ? cell->name : cell->text, row->file);
    fputc(cell + 1 < row->cells + row->columns ? '\t' : '\n', row->file);
  }
}

static void write_table_row(const struct report *row, bool names) {
  int owed_spaces = 0; /* Written only if another cell follows, so that no line ends in spaces. */
  for (const struct report_cell *cell = row->cells; cell < row->cells + row->columns; cell++) {
    if (cell->width == DETAIL)
      continue;
    const char *text = names ? cell->name : cell->text;
    const int64_t width = larger(cell->width, (int64_t)strlen(cell->name));
    const int padding = (int)larger(width - (int64_t)strlen(text), 0);
    const int before = cell->is_text ? 0 : padding;
    fprintf(row->file, "%*s%s", owed_spaces + before, "", text);
    owed_spaces = padding - before + COLUMN_GAP;
  }
  fputc('\n', row->file);
}

void end_row(struct report *report) {
  clear_progress();
  if (report->format == FORMAT_JSON)
    write_json_row(report);
  else
    for (int names = report->rows == 0; names >= 0; names--)
      (report->format == FORMAT_TSV ? write_tsv_row : write_table_row)(report, names);
  fflush(report->file);
  report->columns = 0;
  report->rows++;
}

void end_report(struct report *report) {
  clear_progress();
  if (report->format == FORMAT_JSON)
    fputs(report->rows ? "\n]\n" : "[\n]\n", report->file);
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

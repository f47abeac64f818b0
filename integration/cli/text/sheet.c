#include "text/sheet.h"

#include <string.h>

#include "text/words.h"

static bool ends_cell(const struct sheet *sheet, char letter) {
  return letter == sheet->delimiter || letter == '\n' || letter == '\0';
}

static void skip_blanks(struct sheet *sheet) {
  sheet->rest += strspn(sheet->rest, sheet->delimiter == '\t' ? " " : " \t");
}

/* Moves the quoted text to where its opening quote was. Two quotes within stand for one. */
static bool read_quoted(struct sheet *sheet, struct failure *failure) {
  char *out = sheet->rest++;
  while (sheet->rest[0] != '"' || sheet->rest[1] == '"') {
    if (*sheet->rest == '\0')
      return FAIL(failure, "a quote is opened and never closed");
    sheet->line += *sheet->rest == '\n';
    sheet->rest += *sheet->rest == '"';
    *out++ = *sheet->rest++;
  }
  *out = '\0';
  sheet->rest++;
  if (!ends_cell(sheet, *sheet->rest))
    skip_blanks(sheet);
  if (!ends_cell(sheet, *sheet->rest))
    return FAIL(failure, "text follows a closing quote; is a quote or a delimiter missing?");
  return true;
}

bool read_cell(struct sheet *sheet, char **cell, bool *last, struct failure *failure) {
  skip_blanks(sheet);
  char *start = sheet->rest;
  if (*start == '"' && !read_quoted(sheet, failure))
    return false;
  while (!ends_cell(sheet, *sheet->rest))
    sheet->rest++;

  *last = *sheet->rest != sheet->delimiter;
  sheet->line += *sheet->rest == '\n';
  if (*sheet->rest != '\0')
    *sheet->rest++ = '\0';
  *cell = trim(start);
  return true;
}

void skip_line(struct sheet *sheet) {
  sheet->rest += strcspn(sheet->rest, "\n");
  sheet->rest += *sheet->rest == '\n';
  sheet->line++;
}

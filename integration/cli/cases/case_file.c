#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cases/cases.h"
#include "text/encoding.h"
#include "text/sheet.h"

#define DELIMITERS "\t;,| "

enum {
  MAX_FILE_BYTES = 16 << 20,
  MAX_LINES_BEFORE_HEADER = 100,
  MAX_HEADER_BYTES = 4096,
  ABSENT = -1
};

/* Other columns, such as `routing`, describe a case and are not needed to run it. */
enum field { NAME, LAYOUT, N, K, ROWS_PER_EXPERT, FIELD_COUNT };
static const char *const FIELD_NAMES[FIELD_COUNT] = {"name", "layout", "n", "k", "rows_per_expert"};

struct header {
  char delimiter;
  int positions[FIELD_COUNT];
  int known;            /* Fields that it has. */
  int width;            /* Up to its last cell that is not empty. */
  const char *repeated; /* A field that it has twice, if any. */
};

struct record {
  const char *fields[FIELD_COUNT];
  bool blank;
};

/* ---- The header ---- */

static void add_heading(struct header *header, const char *heading, int position) {
  if (*heading)
    header->width = position + 1;
  for (int field = 0; field < FIELD_COUNT; field++) {
    if (!same_word(heading, FIELD_NAMES[field]))
      continue;
    if (header->positions[field] == ABSENT)
      header->known++;
    else
      header->repeated = FIELD_NAMES[field];
    header->positions[field] = position;
  }
}

static struct header split_header(const char *line, char delimiter) {
  struct header header = {.delimiter = delimiter};
  for (int field = 0; field < FIELD_COUNT; field++)
    header.positions[field] = ABSENT;

  char copy[MAX_HEADER_BYTES];
  snprintf(copy, sizeof copy, "%.*s", (int)strcspn(line, "\n"), line);
  struct sheet sheet = {copy, delimiter, 1};
  struct failure ignored;
  char *cell;
  bool last = false;
  for (int position = 0; !last && read_cell(&sheet, &cell, &last, &ignored); position++)
    add_heading(&header, cell, position);
  return header;
}

static bool explain_missing_header(const struct header *best, struct failure *failure) {
  const char *needed = "name, layout, n, k and rows_per_expert";
  for (int field = 0; field < FIELD_COUNT && best->known > 1; field++)
    if (best->positions[field] == ABSENT)
      return FAIL(failure, "the header has no column \"%s\"; it needs %s", FIELD_NAMES[field],
                  needed);
  return FAIL(failure, "no header names the columns %s", needed);
}

/* The header is the first line that names every field, and it settles the delimiter. Titles and
 * notes may stand above it. `line` is set to the line that came closest. */
static bool find_header(struct sheet *sheet, struct header *best, int *line,
                        struct failure *failure) {
  *best = (struct header){0};
  while (*sheet->rest && sheet->line <= MAX_LINES_BEFORE_HEADER && best->known < FIELD_COUNT) {
    for (const char *delimiter = DELIMITERS; *delimiter && *sheet->rest != '#'; delimiter++) {
      const struct header header = split_header(sheet->rest, *delimiter);
      if (header.known > best->known) {
        *best = header;
        *line = sheet->line;
      }
    }
    skip_line(sheet);
  }
  if (best->known < FIELD_COUNT)
    return explain_missing_header(best, failure);
  if (best->repeated)
    return FAIL(failure, "the header has the column \"%s\" twice", best->repeated);
  sheet->delimiter = best->delimiter;
  return true;
}

/* ---- Records ---- */

/* Counts typed without quotes spill into further cells. Each starts after the end of the list so
 * far, in the same buffer, so it can be moved up to join it. */
static void join_count(char *list, size_t *length, const char *count, int empty_cells_before) {
  for (int i = 0; i <= empty_cells_before; i++)
    list[(*length)++] = ',';
  const size_t count_length = strlen(count);
  memmove(list + *length, count, count_length + 1);
  *length += count_length;
}

static bool read_record(struct sheet *sheet, const struct header *header, struct record *record,
                        struct failure *failure) {
  const bool counts_are_last = header->positions[ROWS_PER_EXPERT] == header->width - 1;
  *record = (struct record){.blank = true};
  char *counts = NULL;
  size_t counts_length = 0;
  int last_filled = ABSENT;
  bool last = false;
  for (int position = 0; !last; position++) {
    char *cell;
    if (!read_cell(sheet, &cell, &last, failure))
      return false;
    for (int field = 0; field < FIELD_COUNT; field++)
      if (header->positions[field] == position)
        record->fields[field] = cell;
    if (!*cell)
      continue;
    if (position == header->positions[ROWS_PER_EXPERT]) {
      counts = cell;
      counts_length = strlen(cell);
    } else if (position >= header->width) {
      if (!counts_are_last || !counts)
        return FAIL(failure, "there are more cells than the header's %d; put lists in quotes",
                    header->width);
      join_count(counts, &counts_length, cell, position - last_filled - 1);
    }
    last_filled = position;
    record->blank = false;
  }
  return true;
}

static bool check_name(const struct case_list *list, const char *name, struct failure *failure) {
  if (strlen(name) > MAX_CASE_NAME)
    return FAIL(failure, "the name \"%.40s...\" is longer than %d bytes", name, MAX_CASE_NAME);
  for (const char *letter = name; *letter; letter++)
    if ((unsigned char)*letter < ' ')
      return FAIL(failure, "the name holds a tab, a line break or another control character");
  for (int i = 0; i < list->count; i++)
    if (strcmp(list->cases[i].name, name) == 0)
      return FAIL(failure, "the name \"%s\" is used twice", name);
  return true;
}

/* As where two files have been joined. */
static bool repeats_header(const struct record *record) {
  for (int field = 0; field < FIELD_COUNT; field++)
    if (!record->fields[field] || !same_word(record->fields[field], FIELD_NAMES[field]))
      return false;
  return true;
}

static bool add_record(struct case_list *list, const struct record *record,
                       struct failure *failure) {
  const char *const *fields = record->fields;
  for (int field = 0; field < FIELD_COUNT; field++)
    if (!fields[field] || !*fields[field])
      return FAIL(failure, "%s is missing", FIELD_NAMES[field]);
  if (list->count == MAX_CASES)
    return FAIL(failure, "a file may hold at most %d cases", MAX_CASES);
  if (!check_name(list, fields[NAME], failure))
    return false;

  struct gemm_case *gemm = add_case(list);
  snprintf(gemm->name, sizeof gemm->name, "%s", fields[NAME]);
  return parse_choice(FIELD_NAMES[LAYOUT], fields[LAYOUT], LAYOUTS, &gemm->layout, failure) &&
         parse_dimension(FIELD_NAMES[N], fields[N], &gemm->n, failure) &&
         parse_dimension(FIELD_NAMES[K], fields[K], &gemm->k, failure) &&
         parse_rows_per_expert(FIELD_NAMES[ROWS_PER_EXPERT], fields[ROWS_PER_EXPERT], gemm,
                               failure);
}

/* `line` follows the record in hand, for the caller's message. */
static bool read_sheet(struct sheet *sheet, struct case_list *list, int *line,
                       struct failure *failure) {
  struct header header;
  if (!find_header(sheet, &header, line, failure))
    return false;
  while (*sheet->rest) {
    if (*sheet->rest == '#') {
      skip_line(sheet);
      continue;
    }
    struct record record;
    *line = sheet->line;
    if (!read_record(sheet, &header, &record, failure))
      return false;
    if (!record.blank && !repeats_header(&record) && !add_record(list, &record, failure))
      return false;
  }
  return list->count > 0 || FAIL(failure, "no case follows the header");
}

/* ---- Files ---- */

bool parse_cases(const char *source, const unsigned char *bytes, size_t size,
                 struct case_list *list, struct failure *failure) {
  char *text = decode_text(bytes, size);
  if (!text)
    return FAIL(failure, "%s is not a text file; save the sheet as CSV or TSV", source);
  struct sheet sheet = {.rest = text, .line = 1};
  struct failure cause;
  int line = 1;
  const bool read = read_sheet(&sheet, list, &line, &cause);
  free(text);
  return read || FAIL(failure, "%s, line %d: %s", source, line, cause.text);
}

static bool read_stream(const char *source, FILE *file, struct case_list *list,
                        struct failure *failure) {
  unsigned char *bytes = allocate_array(MAX_FILE_BYTES + 1, 1);
  const size_t size = fread(bytes, 1, MAX_FILE_BYTES + 1, file);
  bool read;
  if (ferror(file))
    read = FAIL(failure, "cannot read %s: %s", source, strerror(errno));
  else if (size > MAX_FILE_BYTES)
    read = FAIL(failure, "%s is too large: a case file has at most %d MB", source,
                MAX_FILE_BYTES >> 20);
  else
    read = parse_cases(source, bytes, size, list, failure);
  free(bytes);
  return read;
}

bool read_case_file(const char *path, struct case_list *list, struct failure *failure) {
  if (strcmp(path, "-") == 0)
    return read_stream("standard input", stdin, list, failure);
  FILE *file = fopen(path, "rb");
  if (!file)
    return FAIL(failure, "cannot open %s: %s", path, strerror(errno));
  const bool read = read_stream(path, file, list, failure);
  fclose(file);
  return read;
}

bool read_builtin_cases(struct case_list *list, struct failure *failure) {
  static const unsigned char table[] = {
#include "gemm-cases.inc" /* The bytes of gemm-cases.tsv, written by the build. */
  };
  return parse_cases("the built-in cases", table, sizeof table, list, failure);
}

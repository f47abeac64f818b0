#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cases/schema.h"
#include "text/file.h"
#include "text/sheet.h"

#define DELIMITERS "\t;,| "

enum { MAX_LINES_BEFORE_HEADER = 100, MAX_HEADER_BYTES = 4096, ABSENT = -1 };

struct header {
  const struct schema *schema;
  char delimiter;
  int positions[MAX_FIELDS];
  int known;            /* Fields that it has. */
  int width;            /* Up to its last cell that is not empty. */
  const char *repeated; /* A field that it has twice, if any. */
};

struct record {
  const char *fields[MAX_FIELDS];
  const char *head, *tail; /* The first two cells that may be the parts of one number, if any. */
  bool blank;
};

/* ---- The header ---- */

static void add_heading(struct header *header, const char *heading, int position) {
  if (*heading)
    header->width = position + 1;
  for (int field = 0; field < header->schema->count; field++) {
    if (!same_word(heading, header->schema->fields[field]))
      continue;
    if (header->positions[field] == ABSENT)
      header->known++;
    else
      header->repeated = header->schema->fields[field];
    header->positions[field] = position;
  }
}

static struct header split_header(const char *line, char delimiter, const struct schema *schema) {
  struct header header = {.schema = schema, .delimiter = delimiter};
  for (int field = 0; field < MAX_FIELDS; field++)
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

static int missing_fields(const struct header *header) {
  return header->schema->count - header->known;
}

static bool explain_missing_header(const struct header *best, struct failure *failure) {
  for (int field = 0; field < best->schema->count && best->known > 1; field++)
    if (best->positions[field] == ABSENT)
      return FAIL(failure, "the header has no column \"%s\"; it needs %s",
                  best->schema->fields[field], best->schema->in_words);
  return FAIL(failure, "no header names the columns of GEMMs (%s) or of layers (%s)",
              SCHEMAS[GEMM_CASES].in_words, SCHEMAS[LAYER_CASES].in_words);
}

/* Tries a line as each kind of header, with each delimiter. True if it comes closer than `best`. */
static bool improve_header(const char *line, struct header *best) {
  bool improved = false;
  for (int kind = 0; kind < LENGTH_OF(SCHEMAS); kind++) {
    for (const char *delimiter = DELIMITERS; *delimiter && missing_fields(best) > 0; delimiter++) {
      const struct header header = split_header(line, *delimiter, &SCHEMAS[kind]);
      if (header.known > best->known || missing_fields(&header) == 0) {
        *best = header;
        improved = true;
      }
    }
  }
  return improved;
}

/* The header is the first line that names every field of a schema, and it settles the delimiter.
 * Titles and notes may stand above it. `line` is set to the line that came closest. */
static bool find_header(struct sheet *sheet, struct header *best, int *line,
                        struct failure *failure) {
  *best = (struct header){.schema = &SCHEMAS[GEMM_CASES]};
  while (*sheet->rest && sheet->line <= MAX_LINES_BEFORE_HEADER && missing_fields(best) > 0) {
    if (*sheet->rest != '#' && improve_header(sheet->rest, best))
      *line = sheet->line;
    skip_line(sheet);
  }
  if (missing_fields(best) > 0)
    return explain_missing_header(best, failure);
  if (best->repeated)
    return FAIL(failure, "the header has the column \"%s\" twice", best->repeated);
  sheet->delimiter = best->delimiter;
  return true;
}

/* ---- Records ---- */

/* Counts typed without quotes run on into further cells. Each starts after the end of the list so
 * far, in the same buffer, so it can be moved up to join it. */
static void join_count(char *list, size_t *length, const char *count, int empty_cells_before) {
  for (int i = 0; i <= empty_cells_before; i++)
    list[(*length)++] = ',';
  const size_t count_length = strlen(count);
  memmove(list + *length, count, count_length + 1);
  *length += count_length;
}

/* Where the delimiter is also a thousands mark, "7,168" is two cells, and shifts all after it. */
static void note_split_number(const struct header *header, int position, const char *head,
                              const char *tail, struct record *record) {
  const int small_field = header->schema->small_field;
  const bool can_be_large = position != header->positions[NAME_FIELD] &&
                            position != header->positions[header->schema->list_field] &&
                            (small_field == NO_FIELD || position != header->positions[small_field]);
  if (can_be_large && !record->head && strchr(", ", header->delimiter) &&
      may_be_split_number(head, tail)) {
    record->head = head;
    record->tail = tail;
  }
}

static bool refuse_split_number(const struct header *header, const struct record *record,
                                struct failure *failure) {
  return FAIL(
      failure,
      "\"%s%c%.3s\" may be one number with a thousands mark; write numbers in plain digits, "
      "and put lists in quotes",
      record->head, header->delimiter, record->tail);
}

/* A row may also have been shifted into the place of a cell that it lacks. */
static bool has_split_field(const struct record *record) {
  for (int field = 0; field < MAX_FIELDS && record->tail; field++)
    if (record->fields[field] == record->tail)
      return *record->tail == '0';
  return false;
}

static bool read_record(struct sheet *sheet, const struct header *header, struct record *record,
                        struct failure *failure) {
  const struct schema *schema = header->schema;
  const int counts_position = header->positions[schema->list_field];
  const bool counts_are_last = counts_position == header->width - 1;
  *record = (struct record){.blank = true};
  char *counts = NULL;
  size_t counts_length = 0;
  const char *previous = "";
  int last_filled = ABSENT;
  bool last = false;
  for (int position = 0; !last; position++) {
    char *cell;
    if (!read_cell(sheet, &cell, &last, failure))
      return false;
    for (int field = 0; field < schema->count; field++)
      if (header->positions[field] == position)
        record->fields[field] = cell;
    if (position <= header->width)
      note_split_number(header, position - 1, previous, cell, record);
    previous = cell;
    if (!*cell)
      continue;
    if (position == counts_position) {
      counts = cell;
      counts_length = strlen(cell);
    } else if (position >= header->width) {
      if (record->head)
        return refuse_split_number(header, record, failure);
      if (!counts_are_last || !counts)
        return FAIL(failure,
                    "there are more cells than the header's %d; write numbers in plain digits, and "
                    "put lists in quotes",
                    header->width);
      join_count(counts, &counts_length, cell, position - last_filled - 1);
    }
    last_filled = position;
    record->blank = false;
  }
  return !has_split_field(record) || refuse_split_number(header, record, failure);
}

static bool check_name(const char *name, struct failure *failure) {
  /* The sums of a sheet of layers would pass for a layer. */
  if (strcasecmp(name, "total") == 0 || strcasecmp(name, "sum") == 0)
    return FAIL(failure, "\"%s\" looks like a row of sums; remove it, or rename the case", name);
  if (strlen(name) > MAX_CASE_NAME)
    return FAIL(failure, "the name \"%.40s...\" is longer than %d bytes", name, MAX_CASE_NAME);
  for (const char *letter = name; *letter; letter++)
    if ((unsigned char)*letter < ' ')
      return FAIL(failure, "the name holds a tab, a line break or another control character");
  return true;
}

/* Names the cases from `first` on, which come from one row. Several get their tokens appended. */
static bool name_cases(struct case_list *list, int first, const char *name,
                       struct failure *failure) {
  for (int i = first; i < list->count; i++) {
    struct named_case *added = &list->cases[i];
    snprintf(added->name, sizeof added->name, "%s", name);
    if (list->count - first > 1 &&
        !append_item(added->name, sizeof added->name, "-", "%" PRId64, added->layer.tokens))
      return FAIL(failure, "with its tokens, the name \"%.40s...\" is longer than %d bytes", name,
                  MAX_CASE_NAME);
    for (int earlier = 0; earlier < i; earlier++)
      if (strcmp(list->cases[earlier].name, added->name) == 0)
        return FAIL(failure, "the name \"%s\" is used twice", added->name);
  }
  return true;
}

/* As where two files have been joined. */
static bool repeats_header(const struct schema *schema, const struct record *record) {
  for (int field = 0; field < schema->count; field++)
    if (!record->fields[field] || !same_word(record->fields[field], schema->fields[field]))
      return false;
  return true;
}

static bool add_record(const struct schema *schema, struct case_list *list,
                       const struct record *record, struct failure *failure) {
  const char *const *fields = record->fields;
  if (fields[NAME_FIELD] && !check_name(fields[NAME_FIELD], failure))
    return false;
  for (int field = 0; field < schema->count; field++)
    if (!fields[field] || !*fields[field])
      return FAIL(failure, "%s is missing", schema->fields[field]);
  if (list->count == MAX_CASES)
    return FAIL(failure, "a file may hold at most %d cases", MAX_CASES);

  const int first = list->count;
  return schema->parse(fields, list, failure) &&
         name_cases(list, first, fields[NAME_FIELD], failure);
}

/* `line` follows the record in hand, for the caller's message. */
static bool read_sheet(struct sheet *sheet, struct case_list *list, int *line,
                       struct failure *failure) {
  struct header header;
  if (!find_header(sheet, &header, line, failure))
    return false;
  list->kind = header.schema->kind;
  while (*sheet->rest) {
    if (*sheet->rest == '#') {
      skip_line(sheet);
      continue;
    }
    struct record record;
    *line = sheet->line;
    if (!read_record(sheet, &header, &record, failure))
      return false;
    if (!record.blank && !repeats_header(header.schema, &record) &&
        !add_record(header.schema, list, &record, failure))
      return false;
  }
  return list->count > 0 || FAIL(failure, "no case follows the header");
}

/* ---- Files ---- */

/* Frees `text`, which is NULL after a failure. */
static bool take_cases(const char *source, char *text, struct case_list *list,
                       struct failure *failure) {
  struct failure cause;
  int line = 1;
  const bool read = text && (read_sheet(&(struct sheet){text, .line = 1}, list, &line, &cause) ||
                             FAIL(failure, "%s, line %d: %s", source, line, cause.text));
  free(text);
  return read;
}

bool parse_cases(const char *source, const unsigned char *bytes, size_t size,
                 struct case_list *list, struct failure *failure) {
  return take_cases(source, decode_text(source, bytes, size, failure), list, failure);
}

bool read_case_file(const char *path, struct case_list *list, struct failure *failure) {
  return take_cases(file_label(path), read_text(path, failure), list, failure);
}

/* The build writes the bytes of each .tsv file into its .inc file. */
bool read_builtin_cases(enum case_kind kind, struct case_list *list, struct failure *failure) {
  static const unsigned char gemms[] = {
#include "gemm-cases.inc"
  };
  static const unsigned char layers[] = {
#include "layer-cases.inc"
  };
  if (kind == LAYER_CASES)
    return parse_cases("the built-in layers", layers, sizeof layers, list, failure);
  return parse_cases("the built-in cases", gemms, sizeof gemms, list, failure);
}

#include "cases/cases.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "reference/portable.h"

enum {
  SCALED_EXPERTS = 4,
  SCALED_TOKENS = 32,
  SCALED_INTERMEDIATE = 128, /* No layer is made narrower than one scale group. */
  SCALE_DOWN_FACTOR = 16     /* Of the dimensions, the tokens and each expert's rows. */
};

enum { CASES_AT_A_TIME = 256 }; /* That a list grows by. */

const struct choice LAYOUTS[] =
    CHOICES({"offsets", MOEGEMM_LAYOUT_OFFSETS}, {"row-ids", MOEGEMM_LAYOUT_ROW_IDS},
            {"prefix-sums", MOEGEMM_LAYOUT_PREFIX_SUMS}, {"masked", MOEGEMM_LAYOUT_MASKED},
            {"contiguous", MOEGEMM_LAYOUT_OFFSETS});

struct named_case *add_case(struct case_list *list) {
  if (list->count % CASES_AT_A_TIME == 0) {
    const size_t room = (size_t)list->count + CASES_AT_A_TIME;
    struct named_case *grown = reallocarray(list->cases, room, sizeof *grown);
    if (!grown)
      die("out of host memory: %d cases", list->count);
    list->cases = grown;
  }
  list->cases[list->count] = (struct named_case){0};
  return &list->cases[list->count++];
}

void free_cases(struct case_list *list) {
  for (int i = 0; i < list->count; i++)
    free(list->cases[i].gemm.rows_per_expert);
  free(list->cases);
  *list = (struct case_list){0};
}

int64_t total_rows(const struct gemm_case *gemm) {
  int64_t rows = 0;
  for (int64_t expert = 0; expert < gemm->experts; expert++)
    rows += gemm->rows_per_expert[expert];
  return rows;
}

struct pattern {
  char text[2 * MAX_CASE_NAME];
};

/* `wanted` may be NULL. */
static bool mark_matches(const struct case_list *list, const char *pattern, bool *wanted) {
  bool found = false;
  for (int i = 0; i < list->count; i++) {
    const char *name = list->cases[i].name;
    const bool matches = same_word(pattern, name) || fnmatch(pattern, name, FNM_CASEFOLD) == 0;
    found |= matches;
    if (matches && wanted)
      wanted[i] = true;
  }
  return found;
}

/* Moves past the next pattern of a filter, and returns it within `pattern`. */
static const char *take_pattern(const char **filter, struct pattern *pattern) {
  const size_t length = strcspn(*filter, ",");
  snprintf(pattern->text, sizeof pattern->text, "%.*s", (int)length, *filter);
  *filter += length + ((*filter)[length] == ',');
  return trim(pattern->text);
}

bool starts_with_match(const struct case_list *list, const char *filter) {
  struct pattern pattern;
  return mark_matches(list, take_pattern(&filter, &pattern), NULL);
}

static bool mark_filter(const struct case_list *list, const char *filter, bool *wanted,
                        struct failure *failure) {
  if (mark_matches(list, filter, wanted)) /* A name may itself hold a comma. */
    return true;
  do {
    struct pattern pattern;
    if (!mark_matches(list, take_pattern(&filter, &pattern), wanted))
      return FAIL(failure, "--only \"%s\" matches none of the %d %s cases, such as \"%s\"",
                  pattern.text, list->count, list->kind == LAYER_CASES ? "layer" : "GEMM",
                  list->cases[0].name);
  } while (*filter);
  return true;
}

bool select_cases(struct case_list *list, const char *const *filters, int filter_count,
                  struct failure *failure) {
  bool *wanted = allocate_array(list->count, sizeof *wanted);
  bool matched = true;
  for (int i = 0; i < filter_count && matched; i++)
    matched = mark_filter(list, filters[i], wanted, failure);
  int kept = 0;
  for (int i = 0; i < list->count; i++) {
    if (wanted[i] || filter_count == 0)
      list->cases[kept++] = list->cases[i];
    else
      free(list->cases[i].gemm.rows_per_expert);
  }
  list->count = kept;
  free(wanted);
  return matched;
}

static int64_t scaled_dimension(int64_t size, int64_t step) {
  return round_up(size / SCALE_DOWN_FACTOR, step);
}

/* The experts that stay begin at a live one, so that a sparse case still has work to check. */
static void scale_down_gemm(struct gemm_case *gemm, int64_t k_step) {
  const int64_t experts = smaller(gemm->experts, SCALED_EXPERTS);
  int64_t first = 0;
  while (first + experts < gemm->experts && gemm->rows_per_expert[first] == 0)
    first++;
  for (int64_t i = 0; i < experts; i++)
    gemm->rows_per_expert[i] = divide_up(gemm->rows_per_expert[first + i], SCALE_DOWN_FACTOR);
  gemm->experts = experts;
  gemm->n = scaled_dimension(gemm->n, DIMENSION_STEP);
  gemm->k = scaled_dimension(gemm->k, k_step);
}

static void scale_down_layer(struct layer_case *layer, int64_t k_step) {
  layer->experts = smaller(layer->experts, larger(layer->top_k, SCALED_EXPERTS));
  layer->top_groups = 0;
  layer->tokens = smaller(divide_up(layer->tokens, SCALE_DOWN_FACTOR), SCALED_TOKENS);
  layer->hidden = scaled_dimension(layer->hidden, k_step);
  layer->intermediate = larger(scaled_dimension(layer->intermediate, k_step),
                               smaller(layer->intermediate, SCALED_INTERMEDIATE));
}

void scale_down(struct case_list *list, int64_t k_step) {
  for (int i = 0; i < list->count; i++) {
    if (list->kind == LAYER_CASES)
      scale_down_layer(&list->cases[i].layer, k_step);
    else
      scale_down_gemm(&list->cases[i].gemm, k_step);
  }
  list->scaled_down = true;
}

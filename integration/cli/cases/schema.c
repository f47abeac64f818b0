#include "cases/schema.h"

#include <inttypes.h>
#include <string.h>

enum { LAYOUT = NAME_FIELD + 1, N, K, ROWS_PER_EXPERT };
static const char *const GEMM_FIELDS[] = {"name", "layout", "n", "k", "rows_per_expert"};

static bool parse_gemm(const char *const *texts, struct case_list *list, struct failure *failure) {
  const char *const *names = GEMM_FIELDS;
  struct gemm_case *gemm = &add_case(list)->gemm;
  return parse_choice(names[LAYOUT], texts[LAYOUT], LAYOUTS, &gemm->layout, failure) &&
         parse_quantity(names[N], texts[N], MOEGEMM_MAX_DIMENSION, &gemm->n, failure) &&
         parse_quantity(names[K], texts[K], MOEGEMM_MAX_DIMENSION, &gemm->k, failure) &&
         parse_rows_per_expert(names[ROWS_PER_EXPERT], texts[ROWS_PER_EXPERT], gemm, failure);
}

enum { HIDDEN = NAME_FIELD + 1, INTERMEDIATE, EXPERTS, TOP_K, TOKENS };
static const char *const LAYER_FIELDS[MAX_FIELDS] = {"name",    "hidden", "intermediate",
                                                     "experts", "top_k",  "tokens"};

static bool parse_dimension(const char *what, const char *text, int64_t *value,
                            struct failure *failure) {
  return (parse_quantity(what, text, MOEGEMM_MAX_DIMENSION, value, failure) &&
          *value % DIMENSION_STEP == 0) ||
         FAIL(failure, "%s is \"%.40s\"; it must be a multiple of %d up to %d, in plain digits",
              what, text, DIMENSION_STEP, MOEGEMM_MAX_DIMENSION);
}

static bool parse_layer_shape(const char *const *texts, struct layer_case *layer,
                              struct failure *failure) {
  const char *const *names = LAYER_FIELDS;
  if (!parse_dimension(names[HIDDEN], texts[HIDDEN], &layer->hidden, failure) ||
      !parse_dimension(names[INTERMEDIATE], texts[INTERMEDIATE], &layer->intermediate, failure) ||
      !parse_quantity(names[EXPERTS], texts[EXPERTS], MOEGEMM_MAX_LAYER_EXPERTS, &layer->experts,
                      failure) ||
      !parse_quantity(names[TOP_K], texts[TOP_K], MOEGEMM_MAX_TOP_K, &layer->top_k, failure))
    return false;
  return layer->top_k <= layer->experts ||
         FAIL(failure,
              "top_k is %" PRId64 ", but a token has only %" PRId64 " experts to pick from",
              layer->top_k, layer->experts);
}

/* Of a number: its thousands mark if it could also be a list, as "1,128" can and "2,048" cannot. */
static char doubtful_mark(const char *number) {
  const char *mark = strpbrk(number, ", ");
  return mark && mark[1] != '0' && !strpbrk(number, "eE") ? *mark : '\0';
}

/* Tokens may be a list, as for --tokens. */
static bool parse_layer(const char *const *texts, struct case_list *list, struct failure *failure) {
  struct layer_case layer = {.ranks = 1};
  if (!parse_layer_shape(texts, &layer, failure))
    return false;
  const char *name = LAYER_FIELDS[TOKENS], *tokens = texts[TOKENS];
  if (!parse_quantity(name, tokens, MAX_TOKENS, &layer.tokens, failure))
    return strpbrk(tokens, COUNT_SEPARATORS) &&
           add_token_counts(name, tokens, &layer, list, failure);
  const char mark = doubtful_mark(tokens);
  if (!mark) {
    add_case(list)->layer = layer;
    return true;
  }
  if (strchr(texts[HIDDEN], mark) || strchr(texts[INTERMEDIATE], mark))
    return FAIL(failure,
                "tokens is \"%.40s\", which is a list or, like this row's sizes, has a thousands "
                "mark; write the numbers in plain digits",
                tokens);
  return add_token_counts(name, tokens, &layer, list, failure);
}

const struct schema SCHEMAS[] = {
    [GEMM_CASES] = {GEMM_CASES, GEMM_FIELDS, LENGTH_OF(GEMM_FIELDS),
                    "name, layout, n, k and rows_per_expert", ROWS_PER_EXPERT, NO_FIELD,
                    parse_gemm},
    [LAYER_CASES] = {LAYER_CASES, LAYER_FIELDS, LENGTH_OF(LAYER_FIELDS),
                     "name, hidden, intermediate, experts, top_k and tokens", TOKENS, TOP_K,
                     parse_layer},
};

#include "cases/schema.h"

#include <inttypes.h>

enum { LAYOUT = NAME_FIELD + 1, N, K, ROWS_PER_EXPERT };
static const char *const GEMM_FIELDS[] = {"name", "layout", "n", "k", "rows_per_expert"};

static bool parse_gemm(const char *const *texts, struct named_case *parsed,
                       struct failure *failure) {
  const char *const *names = GEMM_FIELDS;
  struct gemm_case *gemm = &parsed->gemm;
  return parse_choice(names[LAYOUT], texts[LAYOUT], LAYOUTS, &gemm->layout, failure) &&
         parse_quantity(names[N], texts[N], MOEGEMM_MAX_DIMENSION, &gemm->n, failure) &&
         parse_quantity(names[K], texts[K], MOEGEMM_MAX_DIMENSION, &gemm->k, failure) &&
         parse_rows_per_expert(names[ROWS_PER_EXPERT], texts[ROWS_PER_EXPERT], gemm, failure);
}

enum { HIDDEN = NAME_FIELD + 1, INTERMEDIATE, EXPERTS, TOP_K, TOKENS };
static const char *const LAYER_FIELDS[MAX_FIELDS] = {"name",    "hidden", "intermediate",
                                                     "experts", "top_k",  "tokens"};

static bool parse_layer(const char *const *texts, struct named_case *parsed,
                        struct failure *failure) {
  const char *const *names = LAYER_FIELDS;
  struct layer_case *layer = &parsed->layer;
  layer->ranks = 1;
  if (!parse_dimension(names[HIDDEN], texts[HIDDEN], &layer->hidden, failure) ||
      !parse_dimension(names[INTERMEDIATE], texts[INTERMEDIATE], &layer->intermediate, failure) ||
      !parse_quantity(names[EXPERTS], texts[EXPERTS], MOEGEMM_MAX_LAYER_EXPERTS, &layer->experts,
                      failure) ||
      !parse_quantity(names[TOP_K], texts[TOP_K], MOEGEMM_MAX_TOP_K, &layer->top_k, failure) ||
      !parse_quantity(names[TOKENS], texts[TOKENS], MAX_TOKENS, &layer->tokens, failure))
    return false;
  return layer->top_k <= layer->experts ||
         FAIL(failure,
              "top_k is %" PRId64 ", but a token has only %" PRId64 " experts to pick from",
              layer->top_k, layer->experts);
}

const struct schema SCHEMAS[] = {
    [GEMM_CASES] = {GEMM_CASES, GEMM_FIELDS, LENGTH_OF(GEMM_FIELDS),
                    "name, layout, n, k and rows_per_expert", ROWS_PER_EXPERT, parse_gemm},
    [LAYER_CASES] = {LAYER_CASES, LAYER_FIELDS, LENGTH_OF(LAYER_FIELDS),
                     "name, hidden, intermediate, experts, top_k and tokens", NO_FIELD,
                     parse_layer},
};

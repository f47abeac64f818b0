/* The problems that a command works through: built in, read from a file, or given by flags. */
#ifndef CLI_CASES_CASES_H
#define CLI_CASES_CASES_H

#include <moegemm.h>

#include "text/words.h"

enum {
  MAX_CASES = 10000,
  MAX_CASE_NAME = 95,  /* In bytes. */
  DIMENSION_STEP = 16, /* Hidden and intermediate sizes are multiples of this. */
  MAX_TOKENS = 1 << 20
};

struct gemm_case {
  moegemm_layout layout;
  int64_t n, k;
  int64_t experts;
  int64_t *rows_per_expert; /* Owned. */
};

/* How a model computes its layer. All zero is the most common way. */
struct recipe {
  moegemm_activation activation;
  float limit, alpha, offset, up_limit; /* As in moegemm_layer_desc. */
  moegemm_gate_order gate_order;
  moegemm_weighting weighting;
  moegemm_scale_rounding scale_rounding;
  bool biases;
};

/* One rank's part of a layer. Tokens route over the experts of all ranks. */
struct layer_case {
  int64_t hidden, intermediate;
  int64_t experts; /* Of each rank. */
  int64_t ranks;
  int64_t top_k, tokens;
  int64_t group_experts, top_groups; /* Unless 0, a token keeps to so many groups of so many. */
  struct recipe recipe;
  bool reordered; /* As in moegemm_layer_desc. */
};

enum case_kind { GEMM_CASES, LAYER_CASES };

/* Its list's kind tells which part is in use. */
struct named_case {
  char name[MAX_CASE_NAME + 1];
  struct gemm_case gemm;
  struct layer_case layer;
};

struct case_list {
  enum case_kind kind;
  struct named_case *cases;
  int count;
  bool scaled_down;
};

enum routing { ROUTING_EVEN, ROUTING_RANDOM, ROUTING_SKEWED };

extern const struct choice LAYOUTS[];
extern const struct choice ROUTINGS[];

/* A zeroed case at the end of the list. */
struct named_case *add_case(struct case_list *list);
void free_cases(struct case_list *list);
int64_t total_rows(const struct gemm_case *gemm);

/* Keeps the cases that match any of the filters: names or shell-style patterns, with commas between
 * them. A pattern that matches nothing is a failure. */
bool select_cases(struct case_list *list, const char *const *filters, int filter_count,
                  struct failure *failure);
/* Whether the first pattern of a filter matches any case. */
bool starts_with_match(const struct case_list *list, const char *filter);

/* Shrinks every case to what a CPU does in a moment. Each k stays a multiple of `k_step`. */
void scale_down(struct case_list *list, int64_t k_step);

/* ---- Fields, whether they come from a file or from flags (fields.c) ---- */

#define COUNT_SEPARATORS ",; \t\n"

/* A whole number, in any form that a spreadsheet gives it. */
bool parse_quantity(const char *what, const char *text, int64_t most, int64_t *value,
                    struct failure *failure);
/* Whether two neighbouring cells, such as "4" and "096", look like the parts of one number. */
bool may_be_split_number(const char *head, const char *tail);
/* Sets the experts and their rows from a list such as "12,0,7". */
bool parse_rows_per_expert(const char *what, const char *text, struct gemm_case *gemm,
                           struct failure *failure);
/* Adds a nameless copy of `layer` for each entry of a list such as "1,128,2048". */
bool add_token_counts(const char *what, const char *text, const struct layer_case *layer,
                      struct case_list *list, struct failure *failure);

/* ---- Routing (routing.c) ---- */

/* Deals `rows` to the experts of a case that has no rows yet. */
void route_rows(struct gemm_case *gemm, int64_t rows, enum routing routing, int64_t seed);
/* [tokens, top_k]: each token's distinct experts, among those of all ranks. The caller frees it. */
int32_t *route_tokens(const struct layer_case *layer, enum routing routing, int64_t seed);

/* ---- Files (case_file.c) ---- */

/* These fill an empty `list`, which is to be freed even if they fail. A file's header tells the
 * kind of its cases. The path "-" is standard input. */
bool read_case_file(const char *path, struct case_list *list, struct failure *failure);
bool read_builtin_cases(enum case_kind kind, struct case_list *list, struct failure *failure);
bool parse_cases(const char *source, const unsigned char *bytes, size_t size,
                 struct case_list *list, struct failure *failure);

#endif

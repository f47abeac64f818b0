/* The problems that a command works through: built in, read from a file, or given by flags. */
#ifndef CLI_CASES_CASES_H
#define CLI_CASES_CASES_H

#include <moegemm.h>

#include "text/words.h"

enum {
  MAX_CASES = 10000,
  MAX_CASE_NAME = 95, /* In bytes. */
  DIMENSION_STEP = 16 /* n and k are multiples of this. */
};

struct gemm_case {
  char name[MAX_CASE_NAME + 1];
  moegemm_layout layout;
  int64_t n, k;
  int64_t experts;
  int64_t *rows_per_expert; /* Owned. */
};

struct case_list {
  struct gemm_case *cases;
  int count;
  bool scaled_down;
};

enum routing { ROUTING_EVEN, ROUTING_RANDOM, ROUTING_SKEWED };

extern const struct choice LAYOUTS[];
extern const struct choice ROUTINGS[];

/* A zeroed case at the end of the list. */
struct gemm_case *add_case(struct case_list *list);
void free_cases(struct case_list *list);
int64_t total_rows(const struct gemm_case *gemm);

/* Keeps the cases that match any of the filters: names or shell-style patterns, with commas between
 * them. A pattern that matches nothing is a failure. */
bool select_cases(struct case_list *list, const char *const *filters, int filter_count,
                  struct failure *failure);

/* Shrinks every case to what a CPU does in a moment. */
void scale_down(struct case_list *list);

/* ---- Fields, whether they come from a file or from flags (fields.c) ---- */

bool parse_dimension(const char *what, const char *text, int64_t *value, struct failure *failure);
/* Sets the experts and their rows from a list such as "12,0,7". */
bool parse_rows_per_expert(const char *what, const char *text, struct gemm_case *gemm,
                           struct failure *failure);

/* ---- Sources (routing.c, case_file.c) ---- */

/* Deals `rows` to the experts of a case that has no rows yet. */
void route_rows(struct gemm_case *gemm, int64_t rows, enum routing routing, int64_t seed);

/* These add to `list`, which is to be freed even if they fail. The path "-" is standard input. */
bool read_case_file(const char *path, struct case_list *list, struct failure *failure);
bool read_builtin_cases(struct case_list *list, struct failure *failure);
bool parse_cases(const char *source, const unsigned char *bytes, size_t size,
                 struct case_list *list, struct failure *failure);

#endif

/* The command line. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include <stdio.h>

#include "cases/cases.h"

#define DEFAULT_CACHE "moegemm-tuning.txt" /* Where `tune` writes. Nothing reads it unasked. */
#define DEFAULT_CONFIG "default"           /* As a --config: leave every choice to the library. */

enum { MAX_REPEATS = 256, NOT_GIVEN = -1 };

enum command { INFO, BENCH, VALIDATE, EXPLAIN, TUNE, HELP, VERSION };

/* The values of an option that may repeat. */
struct text_list {
  const char *texts[MAX_REPEATS];
  int count;
};

/* One case, given by flags. Numbers may be NOT_GIVEN. */
struct shape_options {
  const char *n, *k, *rows_per_expert;
  int64_t experts, rows;
  int32_t routing;
};

/* Texts point into argv. */
struct options {
  int32_t command;
  int32_t format;

  int32_t backend; /* May be NOT_GIVEN. */
  const char *modelled_device;
  int64_t sm_limit;
  const char *cache;

  const char *case_file;
  struct text_list only;
  struct shape_options shape;

  int32_t layout; /* NOT_GIVEN leaves each case its own. */
  int64_t alignment;
  int32_t output_type;
  bool batch_invariant;
  int64_t seed;
  struct text_list configs; /* At least one. */

  bool no_cublaslt;
  bool all;
};

extern const struct choice BACKENDS[];
extern const struct choice OUTPUT_TYPES[];

/* `arguments` is what follows the program's name, and ends with NULL. */
bool parse_options(const char *const *arguments, struct options *options, struct failure *failure);

/* The cases that the options name. `list` is to be freed even if this fails. */
bool load_cases(const struct options *options, struct case_list *list, struct failure *failure);
bool uses_builtin_cases(const struct options *options);

void print_help(FILE *file);

#endif

/* The command line. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include <stdio.h>

#include "cases/cases.h"
#include "cases/operand_format.h"

#define DEFAULT_CACHE "moegemm-tuning.txt" /* Where `tune` writes. Nothing reads it unasked. */
#define DEFAULT_CONFIG "default"           /* As a --config: leave every choice to the library. */
#define DEFAULT_TOKENS "1,128,2048"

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
};

/* What applies to layers alone. */
struct layer_options {
  bool builtin;
  const char *model, *tokens;
  int64_t expert_parallel, tensor_parallel;
  const char *like; /* The model whose recipe every case follows. */
  int32_t form, input_type, scoring;
  int32_t precision; /* May be NOT_GIVEN. */
  bool no_stages;
};

/* Texts point into argv. */
struct options {
  int32_t command;
  int32_t format;

  int32_t backend; /* May be NOT_GIVEN. */
  int32_t card;    /* Of --device, or 0. */
  int64_t sm_limit;
  const char *cache;

  const char *source, *of_gemms, *of_layers; /* An option of each kind that was given, or NULL. */
  bool has_shape, needs_model;
  const char *case_file;
  struct text_list only;
  struct shape_options shape;
  struct layer_options layer;
  int32_t routing; /* May be NOT_GIVEN. */

  const char *input_group, *weight_block; /* As given, or NULL. `operands` has their values. */
  struct operand_format operands;

  int32_t layout; /* NOT_GIVEN leaves each case its own. */
  int64_t alignment;
  int32_t output_type;
  bool batch_invariant;
  int64_t seed;
  struct text_list configs; /* At least one. */

  bool no_cublaslt;
  bool all;
};

extern const struct choice BACKENDS[], GATE_ORDERS[], LAYER_FORMS[];

/* `arguments` is what follows the program's name, and ends with NULL. */
bool parse_options(const char *const *arguments, struct options *options, struct failure *failure);

/* Completes the format. Unless an option says otherwise, inputs have the type `usual_input`, which
 * may be 0 for that of the weights. */
bool settle_format(struct options *options, moegemm_type usual_input, struct failure *failure);
/* The cases that the options name. It also completes their format, which a model may decide.
 * `list` is to be freed even if this fails. */
bool load_cases(struct options *options, struct case_list *list, struct failure *failure);
/* The layers that end the table of a `bench` that names no cases. Otherwise none. */
bool load_closing_cases(const struct options *options, struct case_list *list,
                        struct failure *failure);

bool pins_nothing(const struct options *options);
const char *modelled_device(const struct options *options); /* NULL for the card that is present. */
enum routing routing_of(const struct options *options);

void print_help(FILE *file);

#endif

#include "options.h"

#include <string.h>

#include "cases/models.h"
#include "text/report.h"

enum { DEFAULT_ALIGNMENT = 128, MAX_ALIGNMENT = 65536 };

/* Sets of commands. */
enum {
  RUNNING = 1 << BENCH | 1 << VALIDATE | 1 << TUNE,
  WITH_CASES = RUNNING | 1 << EXPLAIN,
  EVERY = WITH_CASES | 1 << INFO
};

static const struct choice COMMANDS[] = {
    {"info", INFO}, {"bench", BENCH}, {"validate", VALIDATE}, {"explain", EXPLAIN},
    {"tune", TUNE}, {"help", HELP},   {"version", VERSION},   {NULL, 0}};
static const struct choice FORMATS[] = {
    {"table", FORMAT_TABLE}, {"tsv", FORMAT_TSV}, {"json", FORMAT_JSON}, {NULL, 0}};
static const struct choice CARDS[] = {{"h100", 1}, {"h200", 2}, {"h20", 3}, {NULL, 0}};
const struct choice BACKENDS[] = {
    {"cuda", MOEGEMM_BACKEND_CUDA}, {"cpu", MOEGEMM_BACKEND_CPU}, {NULL, 0}};
const struct choice OUTPUT_TYPES[] = {
    {"bf16", MOEGEMM_TYPE_BF16}, {"fp16", MOEGEMM_TYPE_FP16}, {NULL, 0}};
const struct choice LAYER_FORMS[] = {
    {"routed", MOEGEMM_LAYER_ROUTED}, {"masked", MOEGEMM_LAYER_MASKED}, {NULL, 0}};
const struct choice INPUT_TYPES[] = {{"bf16", MOEGEMM_TYPE_BF16},
                                     {"e4m3", MOEGEMM_TYPE_E4M3},
                                     {"int8", MOEGEMM_TYPE_INT8},
                                     {NULL, 0}};

/* Exactly one of the pointers to a value is set, and it decides how the option is read. */
struct option {
  const char *name;
  int commands;
  bool *flag;
  const char **text;
  struct text_list *list;
  int32_t *choice;
  const struct choice *choices;
  int64_t *integer;
  struct range range;
};

static bool find_option(struct options *o, const char *name, size_t length, struct option *found) {
  const struct range rows = {0, MOEGEMM_MAX_ROWS};
  const struct range ranks = {1, MOEGEMM_MAX_LAYER_EXPERTS};
  const struct range periods = {2, MOEGEMM_MAX_DIMENSION};
  struct operand_format *operands = &o->operands;
  const struct option table[] = {
      {"--format", EVERY, .choice = &o->format, .choices = FORMATS},
      {"--backend", EVERY, .choice = &o->backend, .choices = BACKENDS},
      {"--device", 1 << INFO | 1 << EXPLAIN, .choice = &o->card, .choices = CARDS},
      {"--sm-limit", EVERY, .integer = &o->sm_limit, .range = {1, INT32_MAX}},
      {"--cache", WITH_CASES, .text = &o->cache},
      {"--cases", WITH_CASES, .text = &o->case_file},
      {"--only", WITH_CASES, .list = &o->only},
      {"--n", WITH_CASES, .text = &o->shape.n},
      {"--k", WITH_CASES, .text = &o->shape.k},
      {"--m", WITH_CASES, .integer = &o->shape.rows, .range = rows},
      {"--experts", WITH_CASES, .integer = &o->shape.experts, .range = {1, MOEGEMM_MAX_EXPERTS}},
      {"--routing", WITH_CASES, .choice = &o->routing, .choices = ROUTINGS},
      {"--rows-per-expert", WITH_CASES, .text = &o->shape.rows_per_expert},
      {"--layers", WITH_CASES, .flag = &o->layer.builtin},
      {"--model", WITH_CASES, .choice = &o->layer.model, .choices = MODELS},
      {"--tokens", WITH_CASES, .text = &o->layer.tokens},
      {"--ep", WITH_CASES, .integer = &o->layer.expert_parallel, .range = ranks},
      {"--tp", WITH_CASES, .integer = &o->layer.tensor_parallel, .range = ranks},
      {"--like", WITH_CASES, .choice = &o->layer.like, .choices = MODELS},
      {"--form", WITH_CASES, .choice = &o->layer.form, .choices = LAYER_FORMS},
      {"--input", WITH_CASES, .choice = &o->layer.input_type, .choices = INPUT_TYPES},
      {"--no-stages", 1 << BENCH, .flag = &o->layer.no_stages},
      {"--weights", WITH_CASES, .choice = &operands->weight_type, .choices = WEIGHT_TYPES},
      {"--input-group", WITH_CASES, .text = &o->input_group},
      {"--weight-block", WITH_CASES, .text = &o->weight_block},
      {"--input-scales", WITH_CASES, .choice = &operands->input_scale_type,
       .choices = INPUT_SCALE_TYPES},
      {"--weight-scales", WITH_CASES, .choice = &operands->weight_scale_type,
       .choices = SCALE_TYPES},
      {"--outliers", WITH_CASES, .integer = &operands->outlier_period, .range = periods},
      {"--layout", WITH_CASES, .choice = &o->layout, .choices = LAYOUTS},
      {"--alignment", WITH_CASES, .integer = &o->alignment, .range = {1, MAX_ALIGNMENT}},
      {"--output", WITH_CASES, .choice = &o->output_type, .choices = OUTPUT_TYPES},
      {"--batch-invariant", WITH_CASES, .flag = &o->batch_invariant},
      {"--seed", WITH_CASES, .integer = &o->seed, .range = {0, INT64_MAX}},
      {"--config", WITH_CASES, .list = &o->configs},
      {"--no-cublaslt", 1 << BENCH | 1 << VALIDATE, .flag = &o->no_cublaslt},
      {"--all", 1 << EXPLAIN | 1 << TUNE, .flag = &o->all},
  };
  for (int i = 0; i < LENGTH_OF(table); i++) {
    if (strlen(table[i].name) == length && strncmp(table[i].name, name, length) == 0) {
      *found = table[i];
      return true;
    }
  }
  return false;
}

static bool set_value(const struct option *option, const char *value, struct failure *failure) {
  if (option->choice)
    return parse_choice(option->name, value, option->choices, option->choice, failure);
  if (option->integer)
    return parse_integer(option->name, value, option->range, option->integer, failure);
  if (option->text) {
    if (*option->text)
      return FAIL(failure, "%s is given twice", option->name);
    *option->text = value;
    return true;
  }
  if (option->list->count == MAX_REPEATS)
    return FAIL(failure, "%s may be given at most %d times", option->name, MAX_REPEATS);
  option->list->texts[option->list->count++] = value;
  return true;
}

/* Reads "--name", "--name=value" or "--name value", and moves past it. */
static bool read_option(const char *const **arguments, struct options *options,
                        struct failure *failure) {
  const char *argument = *(*arguments)++;
  const size_t length = strcspn(argument, "=");
  const char *value = argument[length] ? argument + length + 1 : NULL;
  struct option option;
  if (!find_option(options, argument, length, &option))
    return FAIL(failure, "there is no option \"%.*s\"", (int)length, argument);
  if (!(option.commands & 1 << options->command))
    return FAIL(failure, "%s does not apply to %s", option.name,
                word_for(COMMANDS, options->command));
  if (option.flag) {
    *option.flag = true;
    return !value || FAIL(failure, "%s takes no value", option.name);
  }
  if (!value && **arguments && strncmp(**arguments, "--", 2) != 0)
    value = *(*arguments)++;
  if (!value)
    return FAIL(failure, "%s needs a value", option.name);
  return set_value(&option, value, failure);
}

static bool contains(const char *const *arguments, const char *word) {
  for (; *arguments; arguments++)
    if (strcmp(*arguments, word) == 0)
      return true;
  return false;
}

static bool read_command(const char *const *arguments, struct options *options,
                         struct failure *failure) {
  if (!*arguments || contains(arguments, "--help") || contains(arguments, "-h"))
    options->command = HELP;
  else if (contains(arguments, "--version"))
    options->command = VERSION;
  else
    return parse_choice("the command", *arguments, COMMANDS, &options->command, failure);
  return true;
}

static bool check_combination(const struct options *options, struct failure *failure) {
  if (modelled_device(options) && options->backend == MOEGEMM_BACKEND_CPU)
    return FAIL(failure, "--device describes a GPU, so it cannot go with --backend cpu");
  if (options->command == TUNE && options->configs.count > 1)
    return FAIL(failure, "tune takes one --config, which narrows its candidates");
  return true;
}

bool parse_options(const char *const *arguments, struct options *options, struct failure *failure) {
  *options = (struct options){
      .format = FORMAT_TABLE,
      .backend = NOT_GIVEN,
      .shape = {.experts = NOT_GIVEN, .rows = NOT_GIVEN},
      .layer = {.model = NOT_GIVEN,
                .expert_parallel = NOT_GIVEN,
                .tensor_parallel = NOT_GIVEN,
                .like = NOT_GIVEN,
                .form = NOT_GIVEN,
                .input_type = NOT_GIVEN},
      .routing = NOT_GIVEN,
      .layout = NOT_GIVEN,
      .alignment = NOT_GIVEN,
      .output_type = MOEGEMM_TYPE_BF16,
  };
  if (!read_command(arguments, options, failure))
    return false;
  if (options->command == HELP || options->command == VERSION)
    return true;
  for (arguments++; *arguments;)
    if (!read_option(&arguments, options, failure))
      return false;
  if (options->configs.count == 0)
    options->configs.texts[options->configs.count++] = DEFAULT_CONFIG;
  return complete_format(&options->operands, options->input_group, options->weight_block,
                         failure) &&
         check_combination(options, failure);
}

bool pins_nothing(const struct options *options) {
  return options->configs.count == 1 && same_word(options->configs.texts[0], DEFAULT_CONFIG);
}

bool has_quantized_input(const struct options *options) {
  return options->layer.input_type != NOT_GIVEN && options->layer.input_type != MOEGEMM_TYPE_BF16;
}

const char *modelled_device(const struct options *options) {
  return options->card ? word_for(CARDS, options->card) : NULL;
}

int64_t alignment_of(const struct options *options) {
  return options->alignment == NOT_GIVEN ? DEFAULT_ALIGNMENT : options->alignment;
}

enum routing routing_of(const struct options *options) {
  return options->routing == NOT_GIVEN ? ROUTING_RANDOM : (enum routing)options->routing;
}

#include "options.h"

#include <argp.h>
#include <stdlib.h>
#include <string.h>

#include "models/model.h"
#include "text/report.h"

enum { DEFAULT_ALIGNMENT = 128, MAX_ALIGNMENT = 65536 };

/* What an option applies to: a set of commands, and perhaps only one kind of case. */
enum {
  ANY = 1 << BENCH | 1 << VALIDATE | 1 << TUNE | 1 << EXPLAIN,
  EVERY = ANY | 1 << INFO,
  OF_GEMMS = 1 << 8,
  OF_LAYERS = 1 << 9,
  OF_MODELS = 1 << 10,
  OF_SHAPES = 1 << 11,
  SOURCE = 1 << 12 /* It gives the cases. */
};

static const struct choice COMMANDS[] =
    CHOICES({"info", INFO}, {"bench", BENCH}, {"validate", VALIDATE}, {"explain", EXPLAIN},
            {"tune", TUNE}, {"help", HELP}, {"version", VERSION});
static const struct choice FORMATS[] =
    CHOICES({"table", FORMAT_TABLE}, {"tsv", FORMAT_TSV}, {"json", FORMAT_JSON});
static const struct choice CARDS[] =
    CHOICES({"h100", 1}, {"h200", 2}, {"h20", 3}, {"a100", 4}, {"l40s", 5}, {"rtx4090", 6},
            {"b200", 7}, {"rtx5090", 8});
static const struct choice SCORINGS[] =
    CHOICES({"softmax", MOEGEMM_SCORING_SOFTMAX}, {"sigmoid", MOEGEMM_SCORING_SIGMOID},
            {"sqrt-softplus", MOEGEMM_SCORING_SQRT_SOFTPLUS});
static const struct choice PRECISIONS[] =
    CHOICES({"quantized", MOEGEMM_PRECISION_QUANTIZED},
            {"unquantized", MOEGEMM_PRECISION_UNQUANTIZED}, {"fastest", MOEGEMM_PRECISION_FASTEST});
const struct choice BACKENDS[] =
    CHOICES({"cuda", MOEGEMM_BACKEND_CUDA}, {"cpu", MOEGEMM_BACKEND_CPU});
#define TYPE(word, name) {#word, MOEGEMM_TYPE_##name}
static const struct choice SIXTEEN_BIT_TYPES[] = CHOICES(TYPE(bf16, BF16), TYPE(fp16, FP16));
static const struct choice INPUT_TYPES[] =
    CHOICES(TYPE(bf16, BF16), TYPE(fp16, FP16), TYPE(e4m3, E4M3), TYPE(int8, INT8));
static const struct choice INPUT_SCALE_TYPES[] =
    CHOICES(TYPE(fp32, FP32), TYPE(bf16, BF16), TYPE(e8m0, E8M0));
static const struct choice SCALE_TYPES[] =
    CHOICES(TYPE(fp32, FP32), TYPE(bf16, BF16), TYPE(fp16, FP16), TYPE(e8m0, E8M0));
const struct choice GATE_ORDERS[] =
    CHOICES({"stacked", MOEGEMM_GATE_STACKED}, {"alternating", MOEGEMM_GATE_ALTERNATING},
            {"none", MOEGEMM_GATE_NONE});
const struct choice LAYER_FORMS[] =
    CHOICES({"routed", MOEGEMM_LAYER_ROUTED}, {"masked", MOEGEMM_LAYER_MASKED});

/* An option, or else only the help of a heading. */
struct row {
  const char *name, *value, *help;
  int scope;
  enum { IS_FLAG, IS_TEXT, IS_LIST, IS_CHOICE, IS_INTEGER } kind;
  size_t field; /* In struct options. */
  const struct choice *choices;
  struct range range;
};
#define INTO(member, type) .kind = (type), .field = offsetof(struct options, member)
#define FLAG(member) INTO(member, IS_FLAG)
#define TEXT(member) INTO(member, IS_TEXT)
#define LIST(member) INTO(member, IS_LIST)
#define CHOICE(member, words) INTO(member, IS_CHOICE), .choices = (words)
#define INTEGER(member, least, most) INTO(member, IS_INTEGER), .range = {(least), (most)}

static const struct row ROWS[] = {
    {.help = "Cases (default: the built-in GEMMs; they and models shrink on the CPU):"},
    {"cases", "FILE",
     "TSV or CSV with name, layout, n, k and rows_per_expert, or for layers name, hidden, "
     "intermediate, experts, top_k and tokens.",
     ANY | SOURCE, TEXT(case_file)},
    {"layers", NULL, "The built-in layers.", ANY | SOURCE, FLAG(layer.builtin)},
    {"only", "NAMES", "Names or patterns, with commas between. May repeat.", ANY, LIST(only)},
    {.help = "One rank's layer of a model:"},
    {"model", "MODEL", "A config.json, its folder, or a preset.", ANY | SOURCE, TEXT(layer.model)},
    {"tokens", "LIST", "Default: " DEFAULT_TOKENS ".", ANY | OF_MODELS, TEXT(layer.tokens)},
    {"ep", "RANKS", "They divide the experts.", ANY | OF_MODELS,
     INTEGER(layer.expert_parallel, 1, MOEGEMM_MAX_LAYER_EXPERTS)},
    {"tp", "RANKS", "They divide the intermediate size.", ANY | OF_MODELS,
     INTEGER(layer.tensor_parallel, 1, MOEGEMM_MAX_LAYER_EXPERTS)},
    {.help = "One GEMM:"},
    {"n", "N", "Output columns.", ANY | OF_SHAPES, TEXT(shape.n)},
    {"k", "K", "Input columns.", ANY | OF_SHAPES, TEXT(shape.k)},
    {"m", "ROWS", "Of all experts.", ANY | OF_SHAPES, INTEGER(shape.rows, 0, MOEGEMM_MAX_ROWS)},
    {"experts", "E", "They share those rows.", ANY | OF_SHAPES,
     INTEGER(shape.experts, 1, MOEGEMM_MAX_EXPERTS)},
    {"rows-per-expert", "12,0,7", "For --m and --experts.", ANY | OF_SHAPES,
     TEXT(shape.rows_per_expert)},
    {.help = "Their format (default: the model's, or FP8 per 128 and 128x128):"},
    {"weights", "fp8|mxfp4|int8|nvfp4|int4|uint4|mxfp8", "uint4 is INT4 with zero points.", ANY,
     CHOICE(operands.weights, WEIGHTS)},
    {"compute", "bf16|fp16", "16-bit inputs, the default with nvfp4, int4 and mxfp8.", ANY,
     CHOICE(operands.input_type, SIXTEEN_BIT_TYPES)},
    {"input-group", "N|token|tensor", "The inputs that share a scale.", ANY, TEXT(input_group)},
    {"weight-block", "ROWSxCOLS|channel|expert", "The weights that share a scale.", ANY,
     TEXT(weight_block)},
    {"input-scales", "fp32|bf16|e8m0", "Default: fp32.", ANY,
     CHOICE(operands.input_scale_type, INPUT_SCALE_TYPES)},
    {"weight-scales", "fp32|bf16|fp16|e8m0", "Default: the weights' own.", ANY,
     CHOICE(operands.weight_scale_type, SCALE_TYPES)},
    {"outliers", "N", "Every Nth group of MXFP4 takes the slow exact path.", ANY,
     INTEGER(operands.outlier_period, 2, MOEGEMM_MAX_DIMENSION)},
    {.help = "How they run:"},
    {"routing", "even|random|skewed", "Default: random.", ANY, CHOICE(routing, ROUTINGS)},
    {"layout", "offsets|row-ids|prefix-sums|masked", "Of every GEMM.", ANY | OF_GEMMS,
     CHOICE(layout, LAYOUTS)},
    {"alignment", "ROWS", "Of row-ids and prefix-sums. Default: 128.", ANY | OF_GEMMS,
     INTEGER(alignment, 1, MAX_ALIGNMENT)},
    {"output", "bf16|fp16", "Default: bf16.", ANY, CHOICE(output_type, SIXTEEN_BIT_TYPES)},
    {"batch-invariant", NULL, "A row gets the same bits in any batch.", ANY, FLAG(batch_invariant)},
    {"config", "KEY=VALUE,...",
     "Pins choices, or is " DEFAULT_CONFIG
     ". May repeat. Layers take strategy, family, fuse, gather, w13.KEY, w2.KEY.",
     ANY, LIST(configs)},
    {"cache", "FILE",
     "The tuning cache to follow, or for tune to write in place of " DEFAULT_CACHE ".", ANY,
     TEXT(cache)},
    {"seed", "N", "Of the data and the routing.", ANY, INTEGER(seed, 0, INT64_MAX)},
    {.help = "How layers run:"},
    {"like", "MODEL", "Takes its activation, gate order, biases, weighting and scale rounding.",
     ANY | OF_LAYERS, TEXT(layer.like)},
    {"form", "routed|masked", "Top-k ids (default), or DeepEP's slabs.", ANY | OF_LAYERS,
     CHOICE(layer.form, LAYER_FORMS)},
    {"input", "bf16|fp16|e4m3|int8", "Default: bf16, or --compute.", ANY | OF_LAYERS,
     CHOICE(layer.input_type, INPUT_TYPES)},
    {"router", "softmax|sigmoid|sqrt-softplus", "The layer routes from logits.", ANY | OF_LAYERS,
     CHOICE(layer.scoring, SCORINGS)},
    {"precision", "quantized|unquantized|fastest", "Of the activations.", ANY | OF_LAYERS,
     CHOICE(layer.precision, PRECISIONS)},
    {"no-stages", NULL, "bench: times only the whole layer.", 1 << BENCH | OF_LAYERS,
     FLAG(layer.no_stages)},
    {.help = "Where they run:"},
    {"backend", "cuda|cpu", "Default: cuda, or cpu if no GPU is usable.", EVERY,
     CHOICE(backend, BACKENDS)},
    {"sm-limit", "N", "Uses at most N SMs.", EVERY, INTEGER(sm_limit, 1, INT32_MAX)},
    {"device", "CARD",
     "info, explain: describes h100, h200, h20, a100, l40s, rtx4090, b200 or rtx5090, with no GPU.",
     1 << INFO | 1 << EXPLAIN, CHOICE(card, CARDS)},
    {.help = "Results:"},
    {"format", "table|tsv|json", "TSV and JSON have more columns.", EVERY, CHOICE(format, FORMATS)},
    {"no-cublaslt", NULL, "bench, validate: leaves cuBLASLt out.", 1 << BENCH | 1 << VALIDATE,
     FLAG(no_cublaslt)},
    {"all", NULL, "explain, tune: a row for every candidate.", 1 << EXPLAIN | 1 << TUNE, FLAG(all)},
};

static const char OVERVIEW[] =
    "Grouped GEMM for the quantized expert layers of mixture-of-experts models.\n\n"
    "  info       The device, the backends, and the supported formats and layouts.\n"
    "  bench      Checks each case, then times it: beside cuBLASLt, or by stages.\n"
    "  validate   Compares each case with FP64 and with cuBLASLt.\n"
    "  explain    A GEMM's kernel and why others lost, or a layer's plan.\n"
    "  tune       Times a GEMM's or a layer's candidates, and caches the fastest.\n"
    "  help, --help, version, --version"
    "\vExamples:\n"
    "  moegemm explain --device h100 --model ./Qwen3-30B-A3B-FP8 --tp 4\n"
    "  moegemm bench --model v4pro --ep 8 --tokens 1,128,2048 --weights mxfp4\n"
    "  moegemm bench --m 4096 --n 4096 --k 7168 --experts 32 --routing skewed\n"
    "  moegemm validate --cases my-cases.csv --output fp16 --format json\n"
    "  moegemm tune --cache h100.txt && moegemm bench --cache h100.txt\n\n"
    "Exit status: 1 if a case was wrong or could not run, and 2 for bad input.";

static bool note_scope(const struct row *row, struct options *options, struct failure *failure) {
  if (!(row->scope & 1 << options->command))
    return FAIL(failure, "--%s does not apply to %s", row->name,
                word_for(COMMANDS, options->command));
  const char *source = options->source;
  const bool continues =
      source && (source == row->name || (options->has_shape && row->scope & OF_SHAPES));
  if (row->scope & (SOURCE | OF_SHAPES) && source && !continues)
    return FAIL(failure, "give either --%s or --%s, not both", source, row->name);
  options->source = row->scope & (SOURCE | OF_SHAPES) ? row->name : source;
  options->has_shape |= (row->scope & OF_SHAPES) != 0;
  options->needs_model |= (row->scope & OF_MODELS) != 0;
  options->of_gemms = row->scope & OF_GEMMS ? row->name : options->of_gemms;
  options->of_layers = row->scope & OF_LAYERS ? row->name : options->of_layers;
  return true;
}

static bool set_option(const struct row *row, const char *value, struct options *options,
                       struct failure *failure) {
  char name[32];
  snprintf(name, sizeof name, "--%s", row->name);
  void *field = (char *)options + row->field;
  const char **text = field;
  struct text_list *list = field;
  switch (row->kind) {
  case IS_FLAG:
    return *(bool *)field = true;
  case IS_CHOICE:
    return parse_choice(name, value, row->choices, field, failure);
  case IS_INTEGER:
    return parse_integer(name, value, row->range, field, failure);
  case IS_TEXT:
    if (*text)
      return FAIL(failure, "%s is given twice", name);
    *text = value;
    return true;
  default:
    if (list->count == MAX_REPEATS)
      return FAIL(failure, "%s may be given at most %d times", name, MAX_REPEATS);
    list->texts[list->count++] = value;
    return true;
  }
}

enum { FIRST_KEY = 256 }; /* Of ROWS. A smaller one would also be a short option. */

struct reading {
  struct options *options;
  struct failure *failure;
};

static error_t take_option(int key, char *value, struct argp_state *state) {
  const struct reading *reading = state->input;
  const struct row *row =
      key >= FIRST_KEY && key < FIRST_KEY + LENGTH_OF(ROWS) ? &ROWS[key - FIRST_KEY] : NULL;
  state->err_stream = NULL; /* The caller points to --help. */
  if (key == ARGP_KEY_ARG)
    describe_failure(reading->failure, "there is no option \"%s\"", value);
  else if (!row)
    return ARGP_ERR_UNKNOWN;
  else if (value && value == state->argv[state->next - 1] && strncmp(value, "--", 2) == 0)
    describe_failure(reading->failure, "--%s needs a value", row->name);
  else if (note_scope(row, reading->options, reading->failure) &&
           set_option(row, value, reading->options, reading->failure))
    return 0;
  return EINVAL;
}

static struct argp parser(void) {
  static struct argp_option table[LENGTH_OF(ROWS) + 1];
  for (int i = 0; i < LENGTH_OF(ROWS); i++)
    table[i] = (struct argp_option){ROWS[i].name, ROWS[i].name ? FIRST_KEY + i : 0, ROWS[i].value,
                                    .doc = ROWS[i].help};
  return (struct argp){table, take_option, .doc = OVERVIEW};
}

/* The program's name takes the place of the command, which comes first. */
static bool read_options(const char *const *arguments, struct reading reading) {
  int count = 1;
  while (arguments[count])
    count++;
  const char **argv = (const char **)allocate_array(count + 1, sizeof *argv);
  for (int i = 0; i < count; i++)
    argv[i] = i ? arguments[i] : "moegemm";
  describe_failure(reading.failure, "the options cannot be read"); /* If so, argp has said why. */
  const struct argp argp = parser();
  const error_t error = argp_parse(&argp, count, (char **)argv,
                                   ARGP_IN_ORDER | ARGP_NO_HELP | ARGP_NO_EXIT, NULL, &reading);
  free((void *)argv);
  return !error;
}

void print_help(FILE *file) {
  const struct argp argp = parser();
  fputs("Usage: moegemm COMMAND [OPTION]...\n", file);
  argp_help(&argp, file, ARGP_HELP_DOC | ARGP_HELP_LONG, "moegemm");
  fprintf(file, "\nPresets: %s.\n", preset_names());
}

/* The first word, unless help or the version is asked for anywhere. */
static const char *command_in(const char *const *arguments) {
  const char *command = *arguments ? *arguments : "help";
  for (; *arguments; arguments++) {
    if (strcmp(*arguments, "--help") == 0 || strcmp(*arguments, "-h") == 0)
      return "help";
    command = strcmp(*arguments, "--version") == 0 ? "version" : command;
  }
  return command;
}

static bool check_combination(const struct options *options, struct failure *failure) {
  if (modelled_device(options) && options->backend == MOEGEMM_BACKEND_CPU)
    return FAIL(failure, "--device describes a GPU, so it cannot go with --backend cpu");
  if (options->needs_model && !options->layer.model)
    return FAIL(failure, "--tokens, --ep and --tp need a --model");
  if (options->command == TUNE && options->configs.count > 1)
    return FAIL(failure, "tune takes one --config, which narrows its candidates");
  return true;
}

bool parse_options(const char *const *arguments, struct options *options, struct failure *failure) {
  *options = (struct options){
      .backend = NOT_GIVEN,
      .shape = {.experts = NOT_GIVEN, .rows = NOT_GIVEN},
      .layer = {.expert_parallel = 1, .tensor_parallel = 1, .precision = NOT_GIVEN},
      .routing = NOT_GIVEN,
      .layout = NOT_GIVEN,
      .alignment = DEFAULT_ALIGNMENT,
      .output_type = MOEGEMM_TYPE_BF16,
  };
  if (!parse_choice("the command", command_in(arguments), COMMANDS, &options->command, failure))
    return false;
  if (options->command == HELP || options->command == VERSION)
    return true;
  if (!read_options(arguments, (struct reading){options, failure}))
    return false;
  if (options->configs.count == 0)
    options->configs.texts[options->configs.count++] = DEFAULT_CONFIG;
  return check_combination(options, failure);
}

bool pins_nothing(const struct options *options) {
  return options->configs.count == 1 && same_word(options->configs.texts[0], DEFAULT_CONFIG);
}

const char *modelled_device(const struct options *options) {
  return options->card ? word_for(CARDS, options->card) : NULL;
}

enum routing routing_of(const struct options *options) {
  return options->routing == NOT_GIVEN ? ROUTING_RANDOM : (enum routing)options->routing;
}

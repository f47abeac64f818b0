#include <inttypes.h>

#include "layer/pins.h"
#include "models/model.h"
#include "text/report.h"

enum { CLOSING_RANKS = 8 };

static bool set_rows(const struct options *options, struct gemm_case *gemm,
                     struct failure *failure) {
  const struct shape_options *shape = &options->shape;
  if (!shape->rows_per_expert) {
    gemm->experts = shape->experts;
    route_rows(gemm, shape->rows, routing_of(options), options->seed);
    return true;
  }
  if (shape->experts != NOT_GIVEN || shape->rows != NOT_GIVEN || options->routing != NOT_GIVEN)
    return FAIL(failure, "--rows-per-expert takes the place of --m, --experts and --routing");
  return parse_rows_per_expert("--rows-per-expert", shape->rows_per_expert, gemm, failure);
}

static bool add_shape(const struct options *options, struct case_list *list,
                      struct failure *failure) {
  const struct shape_options *shape = &options->shape;
  const bool has_totals = shape->rows != NOT_GIVEN && shape->experts != NOT_GIVEN;
  if (!shape->n || !shape->k || !(has_totals || shape->rows_per_expert))
    return FAIL(failure, "a shape needs --n, --k, and either --m with --experts or "
                         "--rows-per-expert");

  struct named_case *added = add_case(list);
  struct gemm_case *gemm = &added->gemm;
  if (!parse_quantity("--n", shape->n, MOEGEMM_MAX_DIMENSION, &gemm->n, failure) ||
      !parse_quantity("--k", shape->k, MOEGEMM_MAX_DIMENSION, &gemm->k, failure) ||
      !set_rows(options, gemm, failure))
    return false;
  snprintf(added->name, sizeof added->name, "m%" PRId64 "-n%" PRId64 "-k%" PRId64 "-e%" PRId64,
           total_rows(gemm), gemm->n, gemm->k, gemm->experts);
  return true;
}

/* --only looks among the GEMMs, unless it begins by naming layers alone. */
static bool add_builtin(const struct options *options, struct case_list *list,
                        struct failure *failure) {
  const char *only = options->only.count > 0 ? options->only.texts[0] : NULL;
  struct case_list layers = {0};
  const bool read = read_builtin_cases(GEMM_CASES, list, failure) &&
                    read_builtin_cases(LAYER_CASES, &layers, failure);
  const bool wants_layers = options->layer.builtin || (only && !starts_with_match(list, only) &&
                                                       starts_with_match(&layers, only));
  free_cases(wants_layers ? list : &layers);
  if (wants_layers)
    *list = layers;
  return read;
}

bool settle_format(struct options *options, moegemm_type usual_input, struct failure *failure) {
  struct operand_format *format = &options->operands;
  const struct layer_options *layer = &options->layer;
  const char *quantizer = options->input_group                                   ? "--input-group"
                          : format->input_scale_type                             ? "--input-scales"
                          : layer->input_type && !has_16_bits(layer->input_type) ? "this --input"
                          : layer->precision == MOEGEMM_PRECISION_QUANTIZED
                              ? "--precision quantized"
                              : NULL;
  if (!format->input_type && !quantizer)
    format->input_type = usual_input;
  if (!format->input_type && layer->precision == MOEGEMM_PRECISION_UNQUANTIZED)
    format->input_type = MOEGEMM_TYPE_BF16;
  if (!complete_format(format, options->input_group, options->weight_block, quantizer, failure))
    return false;
  return !quantizer || !has_16_bits(format->input_type) ||
         FAIL(failure, "%s is for quantized inputs, but these %s weights are computed in %s",
              quantizer, word_for(WEIGHTS, format->weights), word_for(TYPES, format->input_type));
}

static bool read_source(struct options *options, struct case_list *list, struct failure *failure) {
  if (options->layer.model)
    return add_model_cases(options, list, failure);
  if (!settle_format(options, 0, failure))
    return false;
  if (options->has_shape)
    return add_shape(options, list, failure);
  if (options->case_file)
    return read_case_file(options->case_file, list, failure);
  return add_builtin(options, list, failure);
}

static bool adapt_gemms(const struct options *options, struct case_list *list,
                        struct failure *failure) {
  if (options->of_layers)
    return FAIL(failure,
                "--%s applies to layers, and these cases are GEMMs; see --layers and --model",
                options->of_layers);
  if (options->routing != NOT_GIVEN && !options->has_shape)
    return FAIL(failure, "--routing needs layers or a shape; these GEMM cases have their own rows");
  for (int i = 0; i < list->count && options->layout != NOT_GIVEN; i++)
    list->cases[i].gemm.layout = options->layout;
  return true;
}

static bool check_layer_input(const struct options *options, struct failure *failure) {
  const struct operand_format *format = &options->operands;
  const moegemm_type given = options->layer.input_type;
  const char *computed = word_for(TYPES, format->input_type);
  if (given == format->input_type)
    return true;
  if (given && !(has_16_bits(given) && format->input_group))
    return FAIL(failure, "--input is %s, but these %s weights are computed in %s",
                word_for(TYPES, given), word_for(WEIGHTS, format->weights), computed);
  return !has_narrow_input_scales(format) ||
         FAIL(failure, "--input-scales %s needs --input %s, since a layer's own scales are fp32",
              word_for(TYPES, format->input_scale_type), computed);
}

static bool adapt_layers(const struct options *options, struct case_list *list,
                         struct failure *failure) {
  if (options->of_gemms)
    return FAIL(failure,
                "--%s applies to GEMMs, and these cases are layers; see --form and --config",
                options->of_gemms);
  for (int i = 0; i < options->configs.count; i++) {
    struct pins pins;
    if (!parse_pins(options->configs.texts[i], &pins, failure))
      return false;
  }
  struct model like;
  if (options->layer.like && !find_model("--like", options->layer.like, &like, failure))
    return false;
  for (int i = 0; i < list->count && options->layer.like; i++)
    list->cases[i].layer.recipe = like.layer.recipe;
  return check_layer_input(options, failure);
}

bool load_cases(struct options *options, struct case_list *list, struct failure *failure) {
  return read_source(options, list, failure) &&
         (list->kind == LAYER_CASES ? adapt_layers : adapt_gemms)(options, list, failure) &&
         select_cases(list, options->only.texts, options->only.count, failure);
}

/* TSV and JSON hold one table. A GEMM's --config and --layout mean nothing to a layer, which also
 * takes fewer input groups and scale types. */
bool load_closing_cases(const struct options *options, struct case_list *list,
                        struct failure *failure) {
  const bool names_no_cases = !options->source && options->only.count == 0;
  if (options->command != BENCH || options->format != FORMAT_TABLE || !names_no_cases ||
      !pins_nothing(options) || options->layout != NOT_GIVEN || options->input_group ||
      has_narrow_input_scales(&options->operands))
    return true;
  struct options closing = *options;
  closing.layer.model = "v4pro";
  closing.layer.expert_parallel = CLOSING_RANKS;
  return add_model_cases(&closing, list, failure);
}

#include <inttypes.h>

#include "options.h"

static bool has_shape(const struct shape_options *shape) {
  return shape->n || shape->k || shape->rows_per_expert || shape->experts != NOT_GIVEN ||
         shape->rows != NOT_GIVEN || shape->routing != NOT_GIVEN;
}

bool uses_builtin_cases(const struct options *options) {
  return !options->case_file && !has_shape(&options->shape);
}

static bool set_rows(const struct options *options, struct gemm_case *gemm,
                     struct failure *failure) {
  const struct shape_options *shape = &options->shape;
  if (!shape->rows_per_expert) {
    gemm->experts = shape->experts;
    const int32_t routing = shape->routing == NOT_GIVEN ? ROUTING_RANDOM : shape->routing;
    route_rows(gemm, shape->rows, (enum routing)routing, options->seed);
    return true;
  }
  if (shape->experts != NOT_GIVEN || shape->rows != NOT_GIVEN || shape->routing != NOT_GIVEN)
    return FAIL(failure, "--rows-per-expert takes the place of --m, --experts and --routing");
  return parse_rows_per_expert("--rows-per-expert", shape->rows_per_expert, gemm, failure);
}

static bool add_shape(const struct options *options, struct case_list *list,
                      struct failure *failure) {
  const struct shape_options *shape = &options->shape;
  const bool has_totals = shape->rows != NOT_GIVEN && shape->experts != NOT_GIVEN;
  if (options->case_file)
    return FAIL(failure, "give either --cases or a shape, not both");
  if (!shape->n || !shape->k || !(has_totals || shape->rows_per_expert))
    return FAIL(failure, "a shape needs --n, --k, and either --m with --experts or "
                         "--rows-per-expert");

  struct gemm_case *gemm = add_case(list);
  if (!parse_dimension("--n", shape->n, &gemm->n, failure) ||
      !parse_dimension("--k", shape->k, &gemm->k, failure) || !set_rows(options, gemm, failure))
    return false;
  snprintf(gemm->name, sizeof gemm->name, "m%" PRId64 "-n%" PRId64 "-k%" PRId64 "-e%" PRId64,
           total_rows(gemm), gemm->n, gemm->k, gemm->experts);
  return true;
}

static bool read_source(const struct options *options, struct case_list *list,
                        struct failure *failure) {
  if (has_shape(&options->shape))
    return add_shape(options, list, failure);
  if (options->case_file)
    return read_case_file(options->case_file, list, failure);
  return read_builtin_cases(list, failure);
}

bool load_cases(const struct options *options, struct case_list *list, struct failure *failure) {
  if (!read_source(options, list, failure))
    return false;
  for (int i = 0; i < list->count && options->layout != NOT_GIVEN; i++)
    list->cases[i].layout = options->layout;
  return select_cases(list, options->only.texts, options->only.count, failure);
}

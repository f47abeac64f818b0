/* The fixture's check. It shares no arithmetic with the backends. */
#include "scales/formats/mxfp4.h"
#include "tests/support/fixture.h"

#include <math.h>
#include <stdlib.h>

/* The operands with their scales: one row of the input, and all weights of one expert. */
typedef struct {
  double *input;
  double *weights;
  int32_t expert;
} operands;

static void read_weights(const fixture *f, operands *of, int32_t expert) {
  const fixture_spec *spec = &f->spec;
  const int32_t block_n = (int32_t)group_size(spec->format.weight_block_n, spec->n);
  const int32_t block_k = (int32_t)group_size(spec->format.weight_block_k, spec->k);
  for (int32_t col = 0; col < spec->n; col++) {
    const int64_t row = (int64_t)expert * spec->n + col;
    double *to = of->weights + (int64_t)col * spec->k;
    if (f->source.experts)
      checkpoint_read_row(&f->source, row, to);
    for (int32_t i = 0; !f->source.experts && i < spec->k; i += block_k)
      read_bytes((uint8_t *)f->weights.host + row * spec->k + i,
                 operand_type(spec->format.weight_type),
                 get_number(fixture_weight_scale(f, expert, col / block_n, i / block_k),
                            scale_type(spec->format.weight_scale_type), 0),
                 smaller(block_k, spec->k - i), to + i);
    round_as_decoded(to, spec->k, spec->format, f->kernel);
  }
  of->expert = expert;
}

static void read_operands(const fixture *f, operands *of, int32_t row) {
  const fixture_spec *spec = &f->spec;
  const int32_t group = (int32_t)group_size(spec->format.input_group, spec->k);
  for (int32_t i = 0; spec->format.input_type && i < spec->k; i++)
    of->input[i] = get_number(fixture_input(f, row), spec->format.input_type, i);
  for (int32_t i = 0; !spec->format.input_type && i < spec->k; i += group)
    read_bytes(fixture_input(f, row) + i, operand_type(spec->format.weight_type),
               get_number(fixture_input_scale(f, row, i / group),
                          scale_type(spec->format.input_scale_type), 0),
               smaller(group, spec->k - i), of->input + i);
  if (of->expert != f->owners[row])
    read_weights(f, of, f->owners[row]);
}

static exact_sum multiply(const fixture *f, const operands *of, int32_t col) {
  return dot_product(of->input, of->weights + (int64_t)col * f->spec.k, f->spec.k);
}

/* Whether some chunk of the column's shelf has unequal exponents folded into E4M3. */
static bool is_folded(const fixture *f, int32_t expert, int32_t col) {
  if (f->spec.format.weight_type != MOEGEMM_TYPE_MXFP4 || !f->spec.exponent_spread)
    return false;
  const mg_shelf_header *shelf =
      (const mg_shelf_header *)((const char *)f->weights.host +
                                mg_shelf_offset(f->spec.n, f->spec.k, expert, col));
  uint32_t folding = !shelf->wide;
  for (int i = 0; i < MG_FOLDING_WORDS; i++)
    folding |= shelf->folding[i];
  return folding;
}

/* FP8 tensor cores align the products of a group to the largest, and drop their low bits. Those
 * losses add up if all have one sign. Where MXFP4's exponents are folded into its values, they hit
 * three quarters of the products if one stands far above its neighbours. INT8's groups are exact,
 * and then added in FP32. With 16-bit inputs, each 16 products are added to an FP32 sum, which is
 * cut off and not rounded. */
double fixture_gpu_error(const fixture *f, int32_t expert, int32_t col) {
  if (f->spec.format.input_type)
    return f->spec.one_sign ? 0x1p-14 : 0x1p-17;
  if (f->spec.format.weight_type == MOEGEMM_TYPE_INT8)
    return 0x1p-17;
  if (is_folded(f, expert, col))
    return 0x1p-8;
  return f->spec.one_sign ? 0x1p-10 : 0x1p-11;
}

/* NVFP4's two scales meet in FP32. */
static double adding_error(const fixture *f, int32_t expert, int32_t col) {
  if (f->spec.backend == MOEGEMM_BACKEND_CPU)
    return f->source.global_scales.bytes ? 0x1p-24 : 0x1p-40;
  return fixture_gpu_error(f, expert, col);
}

static double tolerance(const fixture *f, int32_t expert, int32_t col, exact_sum sum) {
  const bool half = f->spec.output_type == MOEGEMM_TYPE_FP16;
  const double rounding = half ? 0x1p-11 * fabs(sum.value) + 0x1p-25 : 0x1p-8 * fabs(sum.value);
  return rounding + adding_error(f, expert, col) * sum.magnitude;
}

static void check_row(const fixture *f, operands *of, int32_t row) {
  const fixture_spec *spec = &f->spec;
  if (f->owners[row] >= 0)
    read_operands(f, of, row);
  const uint16_t *output = fixture_output(f, row);
  for (int32_t col = 0; col < f->args.output_row_stride; col++) {
    const bool owned = f->owners[row] >= 0 && col < spec->n;
    const exact_sum sum = owned ? multiply(f, of, col) : (exact_sum){NAN, 0};
    const double got = output_value(output[col], spec->output_type);
    const bool right = owned ? fabs(got - sum.value) <= tolerance(f, f->owners[row], col, sum)
                             : output[col] == 0xFFFF;
    if (!right)
      cr_assert_fail("expert %d, row %d, column %d is %g, not %g (seed %llu, layout %d, n %d, "
                     "k %d, weight type %d, input group %d, SM limit %d, config %s)",
                     f->owners[row], row, col, got, sum.value, (unsigned long long)spec->seed,
                     spec->layout, spec->n, spec->k, spec->format.weight_type,
                     spec->format.input_group, spec->sm_limit,
                     spec->config ? spec->config : "none");
  }
}

void fixture_check(const fixture *f) {
  operands of = {.expert = -1};
  of.input = backend_alloc(MOEGEMM_BACKEND_CPU,
                           ((size_t)f->spec.n + 1) * (size_t)f->spec.k * sizeof(double));
  of.weights = of.input + f->spec.k;
  for (int32_t row = 0; row < f->total_rows; row++)
    check_row(f, &of, row);
  free(of.input);
  cr_assert_eq(*(uint32_t *)f->status.host, 0);
}

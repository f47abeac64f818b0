/* The fixture's check. It shares no code with the backends. */
#include "tests/support/fixture.h"

#include <math.h>

/* Tensor cores align the products of a group to the largest, and drop their low bits. */
static const double tensor_core_error = 0x1p-11;

typedef struct {
  double value;
  double magnitude; /* The sum of the terms' absolute values. */
} exact_sum;

static exact_sum multiply(const fixture *f, const double *e4m3, int32_t row, int32_t col) {
  const int32_t expert = f->owners[row];
  const int32_t k = f->spec.k;
  const uint8_t *input = fixture_input(f, row);
  const uint8_t *weights = (uint8_t *)f->weights.host + ((int64_t)expert * f->spec.n + col) * k;
  exact_sum sum = {0, 0};
  for (int32_t group = 0; group < f->groups; group++) {
    const double scale = (double)*fixture_input_scale(f, row, group) *
                         *fixture_weight_scale(f, expert, col / GROUP, group);
    for (int32_t i = group * GROUP; i < (group + 1) * GROUP && i < k; i++) {
      const double term = e4m3[input[i]] * e4m3[weights[i]] * scale;
      sum.value += term;
      sum.magnitude += fabs(term);
    }
  }
  return sum;
}

static double tolerance(const fixture *f, exact_sum sum) {
  const bool half = f->spec.output_type == MOEGEMM_TYPE_FP16;
  const double rounding = half ? 0x1p-11 * fabs(sum.value) + 0x1p-25 : 0x1p-8 * fabs(sum.value);
  const double adding = f->spec.backend == MOEGEMM_BACKEND_CPU ? 0x1p-40 : tensor_core_error;
  return rounding + adding * sum.magnitude;
}

static void check_row(const fixture *f, const double *e4m3, int32_t row) {
  const fixture_spec *spec = &f->spec;
  const uint16_t *output = fixture_output(f, row);
  for (int32_t col = 0; col < f->args.output_row_stride; col++) {
    const bool owned = f->owners[row] >= 0 && col < spec->n;
    const exact_sum sum = owned ? multiply(f, e4m3, row, col) : (exact_sum){NAN, 0};
    const double got = output_value(output[col], spec->output_type);
    const bool right = owned ? fabs(got - sum.value) <= tolerance(f, sum) : output[col] == 0xFFFF;
    if (!right)
      cr_assert_fail("expert %d, row %d, column %d is %g, not %g (seed %llu, layout %d, n %d, "
                     "k %d, SM limit %d, config %s)",
                     f->owners[row], row, col, got, sum.value, (unsigned long long)spec->seed,
                     spec->layout, spec->n, spec->k, spec->sm_limit,
                     spec->config ? spec->config : "none");
  }
}

void fixture_check(const fixture *f) {
  double e4m3[256];
  for (int bits = 0; bits < 256; bits++)
    e4m3[bits] = e4m3_value((uint8_t)bits);
  for (int32_t row = 0; row < f->total_rows; row++)
    check_row(f, e4m3, row);
  cr_assert_eq(*(uint32_t *)f->status.host, 0);
}

/* What MXFP4 and INT8 must get exactly, on both backends. */
#include "tests/support/fixture.h"

#include <math.h>

/* Token t holds a single 1, at k = t, so each output is one weight, however small beside the rest.
 */
static fixture *make_probe(moegemm_backend backend, int32_t spread) {
  enum { K = 160 };
  static const int32_t counts[] = {K};
  fixture *f = fixture_create((fixture_spec){backend, 0, 1, .n = 144, .k = K, .counts = counts,
                                             .format.weight_type = MOEGEMM_TYPE_MXFP4,
                                             .exponent_spread = spread});
  for (int32_t row = 0; row < K; row++) {
    memset(fixture_input(f, row), 0, K);
    put_number(fixture_input(f, row), MOEGEMM_TYPE_E4M3, row, 1);
    for (int32_t group = 0; group < f->groups; group++)
      *(float *)fixture_input_scale(f, row, group) = 1;
  }
  return f;
}

static void expect_the_weights(fixture *f) {
  checkpoint_pack(&f->source, &f->weights);
  fixture_run(f);
  double weights[160];
  for (int32_t col = 0; col < f->spec.n; col++) {
    checkpoint_read_row(&f->source, col, weights);
    bool spoilt = false;
    for (int32_t i = 0; i < f->spec.k; i++)
      spoilt |= isnan(weights[i]);
    for (int32_t row = 0; row < f->spec.k; row++) {
      const double got = output_value(fixture_output(f, row)[col], MOEGEMM_TYPE_BF16);
      if (spoilt ? !isnan(got) : got != weights[row])
        cr_assert_fail("spread %d: weight [%d][%d] is %g, not %g", f->spec.exponent_spread, col,
                       row, got, weights[row]);
    }
  }
}

BACKEND_TEST(formats, mxfp4_is_exact_at_any_spread_of_exponents) {
  static const int32_t spreads[] = {0, 11, 12, 100};
  for (int i = 0; i < 4; i++) {
    fixture *f = make_probe(backend, spreads[i]);
    expect_the_weights(f);
    fixture_destroy(f);
  }
}

/* The same plan serves, as it must under a captured graph. */
BACKEND_TEST(formats, mxfp4_may_be_reloaded_with_outliers_or_a_nan) {
  fixture *f = make_probe(backend, 3);
  uint8_t *scales = f->source.scales.host;
  expect_the_weights(f);
  scales[70 * 5 + 1] = 200;
  expect_the_weights(f);
  scales[3 * 5 + 4] = 255;
  expect_the_weights(f);
  fixture_destroy(f);
}

BACKEND_TEST(formats, int8_sums_of_the_least_value_are_exact) {
  static const int32_t counts[] = {3, 130};
  fixture *f = fixture_create((fixture_spec){backend, 0, 2, .n = 32, .k = 14336, .counts = counts,
                                             .format.weight_type = MOEGEMM_TYPE_INT8});
  memset(f->input.host, 0x80, f->input.bytes);
  memset(f->weights.host, 0x80, f->weights.bytes);
  fixture_run(f);
  fixture_check(f);
  fixture_destroy(f);
}

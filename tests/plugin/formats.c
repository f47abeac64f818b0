/* GEMMs in the other formats and scale groupings, on both backends. */
#include "tests/support/fixture.h"
#include "tests/support/random.h"

#include <math.h>
#include <stdlib.h>

static void check_random_formats(moegemm_backend backend, uint64_t first_seed, bool aligned) {
  for (uint64_t seed = first_seed; seed < first_seed + 60; seed++) {
    uint64_t state = seed;
    int32_t counts[4];
    for (int e = 0; e < 4; e++)
      counts[e] = random_size(&state, 300);
    fixture_spec spec = {backend, (moegemm_layout)(seed % 4), 4, .counts = counts, .seed = seed};
    spec.format = draw_format(&state);
    const int32_t step = aligned ? 16 : 1;
    const int32_t k_step = spec.format.weight_type == MOEGEMM_TYPE_MXFP4 ? 32 : step;
    spec.n = step * random_int(&state, 1, 300 / step);
    spec.k = k_step * random_int(&state, 1, 700 / k_step);
    spec.row_padding = step * random_int(&state, 0, 1) * (spec.n % 16 || spec.k % 16 || aligned);
    spec.output_type = random_int(&state, MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_FP16);
    spec.scales = (scale_order)random_int(&state, 0, SCALE_ORDERS - 1);
    spec.exponent_spread = random_int(&state, 0, 14);
    spec.sm_limit = random_size(&state, 140);
    if (!aligned && seed % 3 == 0)
      spec.format.input_group = 16 * random_int(&state, 1, 20);
    check_gemm(spec);
  }
}

BACKEND_TEST(formats, in_every_layout) {
  check_random_formats(backend, 0, true);
}

BACKEND_TEST(formats, in_any_shape) {
  check_random_formats(backend, 1000, false);
}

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
  checkpoint_pack(&f->mxfp4, &f->weights);
  fixture_run(f);
  double weights[160];
  for (int32_t col = 0; col < f->spec.n; col++) {
    checkpoint_read_row(&f->mxfp4, col, weights);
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
  uint8_t *scales = f->mxfp4.scales.host;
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

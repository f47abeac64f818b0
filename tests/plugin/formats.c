/* What MXFP4 and INT8 must get exactly, on both backends. */
#include "scales/formats/mxfp4.h"
#include "tests/support/fixture.h"
#include "tests/support/pins.h"

#include <math.h>

enum { LONG_K = 33 * 128 + 32 }; /* Its chunks fill more than a word of a header. */

/* Token t holds a single 1, at k = t, so each output is one weight, however small beside the rest.
 */
static fixture *probe(fixture_spec spec) {
  fixture *f = fixture_create(spec);
  for (int32_t row = 0; row < spec.k; row++) {
    memset(fixture_input(f, row), 0, (size_t)spec.k);
    put_number(fixture_input(f, row), MOEGEMM_TYPE_E4M3, row, 1);
    for (int32_t group = 0; group < f->groups; group++)
      *(float *)fixture_input_scale(f, row, group) = 1;
  }
  return f;
}

static fixture *make_probe(moegemm_backend backend, int32_t spread) {
  static const int32_t counts[] = {160};
  return probe((fixture_spec){backend, 0, 1, .n = 144, .k = counts[0], .counts = counts,
                              .format.weight_type = MOEGEMM_TYPE_MXFP4, .exponent_spread = spread});
}

static void expect_the_weights(fixture *f) {
  checkpoint_pack(&f->source, &f->weights);
  fixture_run(f);
  double weights[LONG_K];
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

/* The first shelf has outliers, above and below, in the chunks of `outlying`, and the last has one
 * in its first chunk. */
static void check_outliers(moegemm_backend backend, int kernel, int32_t k, uint64_t outlying) {
  const pins config = pin_kernel(kernel, kernel % 2 ? "split=1" : "split=3");
  fixture *f = probe((fixture_spec){backend, COUNTS(k), .n = 144, .k = k,
                                    .format = format_of_kernel(kernel), .config = config.text});
  const int32_t groups = k / 32, chunks = (groups + 3) / 4;
  uint8_t *scales = f->source.scales.host;
  memset(f->source.values.host, 0xB6, f->source.values.bytes);
  for (int32_t i = 0; i < 144 * groups; i++)
    scales[i] = (uint8_t)(110 + i % 3 + i / groups % 7);
  for (int32_t chunk = 0; chunk < chunks; chunk++)
    if (outlying >> chunk & 1)
      scales[chunk * groups + 4 * chunk] = chunk % 2 ? 85 : 140;
  scales[130 * groups + 2] = 80;
  expect_the_weights(f);
  const mg_shelf_header *first = f->weights.host;
  cr_assert_eq(first->folding[0] | (uint64_t)first->folding[1] << 32,
               ~outlying & ((1ULL << chunks) - 1));
  fixture_destroy(f);
}

BACKEND_TEST(formats, mxfp4_folds_all_chunks_but_those_with_outliers) {
  FOR_EACH_HOPPER_KERNEL (kernel)
    if (mg_kernels[kernel].weights == MG_MXFP4)
      check_outliers(backend, kernel, 800, kernel % 3 ? 0x19 : 0x42);
  if (backend == MOEGEMM_BACKEND_CPU)
    return;
  check_outliers(backend, MG_KERNEL_sm90_mxfp4_n128_m264, LONG_K, 0x200000004);
  check_outliers(backend, MG_KERNEL_sm90_mxfp4_n64_m96_x2, LONG_K, 0x100000000);
}

/* The second shelf folds, and has a group of zeros whose exponent, relative to its row's, has the
 * bits of NaN. Short and tall tiles of the tall kernel take its step with the wide shelf's. */
BACKEND_TEST(formats, mxfp4_beside_a_wide_shelf_keeps_its_zeros_and_its_bits) {
  enum { N = 128, K = 256, GROUPS = K / 32, ROW = 101, SHORT = 5 };
  const pins config = pin_kernel(MG_KERNEL_sm90_mxfp4_n128_m264, "split=1");
  uint16_t bits[2][N];
  for (int tall = 0; tall < 2; tall++) {
    fixture *f =
        fixture_create((fixture_spec){backend, COUNTS(tall ? 200 : SHORT), .n = N, .k = K,
                                      .format = {MOEGEMM_TYPE_MXFP4}, .config = config.text});
    uint8_t *scales = f->source.scales.host;
    memset(scales, 120, f->source.scales.bytes);
    scales[3 * GROUPS + 5] = 100;
    scales[ROW * GROUPS + 6] = 120 - 6 + 128;
    memset((uint8_t *)f->source.values.host + (ROW * GROUPS + 6) * 32 / 2, 0, 32 / 2);
    checkpoint_pack(&f->source, &f->weights);
    fixture_run(f);
    fixture_check(f);
    memcpy(bits[tall], fixture_output(f, 0), sizeof *bits);
    fixture_destroy(f);
  }
  cr_assert_arr_eq(bits[0], bits[1], sizeof *bits);
}

/* With scales per token and channel they are promoted once, or more often if INT32 would wrap. */
BACKEND_TEST(formats, int8_sums_over_all_of_k_do_not_wrap) {
  for (int32_t k = 1023 * 128; k <= 1024 * 128; k += 128) {
    fixture *f = fixture_create(
        (fixture_spec){backend, COUNTS(3), .n = 16, .k = k, .batch_invariant = true,
                       .format = {MOEGEMM_TYPE_INT8, .input_group = MOEGEMM_WHOLE,
                                  .weight_block_n = 1, .weight_block_k = MOEGEMM_WHOLE}});
    memset(f->input.host, 0x80, f->input.bytes);
    memset(f->weights.host, 0x80, f->weights.bytes);
    fixture_run(f);
    fixture_check(f);
    fixture_destroy(f);
  }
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

/* Otherwise only a GPU would reach the check's bounds. */
Test(formats, only_folded_mxfp4_has_the_loosest_bound) {
  FOR_EACH_HOPPER_KERNEL (kernel) {
    const fixture_spec spec = {MOEGEMM_BACKEND_CPU,
                               COUNTS(1, 0, 2),
                               .n = 16,
                               .k = 32,
                               .exponent_spread = 5,
                               .format = format_of_kernel(kernel)};
    fixture *f = fixture_create(spec);
    cr_assert_eq(fixture_gpu_error(f, 2, 0) > 0x1p-11,
                 spec.format.weight_type == MOEGEMM_TYPE_MXFP4, "%s", mg_kernels[kernel].name);
    fixture_destroy(f);
  }
}

/* What a GEMM computes, on both backends, in every layout and sample format. */
#include "kernels/sm90/workspace.h"
#include "tests/support/fixture.h"
#include "tests/support/pins.h"
#include "tests/support/random.h"

#include <math.h>

/* The body sees the number of its case as `at`. */
#define FOR_EACH_SAMPLE_AND_LAYOUT(spec) for (int at = 0; take_sample_and_layout(&(spec), at); at++)

static bool take_sample_and_layout(fixture_spec *spec, int at) {
  spec->format = sample_formats[at % SAMPLE_FORMATS];
  spec->layout = at / SAMPLE_FORMATS;
  return spec->layout <= MOEGEMM_LAYOUT_MASKED;
}

BACKEND_TEST(gemm, any_boundary_between_experts) {
  static const int32_t alignments[] = {1, 7, 128};
  fixture_spec spec = {backend, COUNTS(0, 1, 131, 0, 0, 9, 300, 0), .n = 48, .k = 160};
  FOR_EACH_SAMPLE_AND_LAYOUT(spec)
  for (int i = 0; i < 3; i++) {
    spec.alignment = alignments[i];
    spec.output_type = i == 1 ? MOEGEMM_TYPE_FP16 : MOEGEMM_TYPE_BF16;
    check_gemm(spec);
  }
}

BACKEND_TEST(gemm, sharded_shapes) {
  static const int32_t sizes[] = {64, 192, 320, 576, 2880};
  fixture_spec spec = {backend, COUNTS(2, 5)};
  FOR_EACH_SAMPLE_AND_LAYOUT(spec)
  for (int i = 0; i < 5; i++) {
    spec.n = sizes[i];
    spec.k = sizes[(i + 1 + spec.layout) % 5];
    check_gemm(spec);
  }
  check_gemm((fixture_spec){backend, COUNTS(2, 5), .n = 2880, .k = 2880});
}

BACKEND_TEST(gemm, scales_in_any_strides_and_of_any_size) {
  fixture_spec spec = {
      backend,           COUNTS(5, 60, 17),    .n = 144, .k = 416, .scale_spread = 40,
      .row_padding = 48, .exponent_spread = 40};
  FOR_EACH_SAMPLE_AND_LAYOUT(spec)
  for (spec.scales = 0; spec.scales < SCALE_ORDERS; spec.scales++)
    check_gemm(spec);
}

BACKEND_TEST(gemm, zero_strides_mean_dense_row_major) {
  FOR_EACH_LAYOUT (layout) {
    fixture *f = fixture_create((fixture_spec){backend, layout, COUNTS(3, 9), .n = 144, .k = 272});
    moegemm_gemm_args args = f->args;
    args.input_row_stride = args.output_row_stride = 0;
    args.input_scale_strides = args.weight_scale_strides = (moegemm_strides){0};
    args.device_status = NULL;
    fixture_upload(f);
    EXPECT_OK(api()->run_gemm(f->plan, &args, &error));
    fixture_download(f);
    fixture_check(f);
    fixture_destroy(f);
  }
}

BACKEND_TEST(gemm, empty_work_writes_nothing) {
  fixture_spec spec = {backend, COUNTS(0, 0, 0), .n = 64, .k = 64, .rows = 200};
  FOR_EACH_SAMPLE_AND_LAYOUT(spec) {
    check_gemm(spec);
    fixture *f = fixture_create(spec);
    const moegemm_gemm_args no_rows = {.struct_size = sizeof no_rows};
    EXPECT_OK(api()->run_gemm(f->plan, &no_rows, &error));
    fixture_destroy(f);
  }
}

static void check_foreign_ids(moegemm_backend backend, format sample) {
  static const int32_t ids[] = {-1, 2, 0, 3, -1, 2, 1, INT32_MIN, INT32_MAX, 0, 0, -7};
  fixture *f = fixture_create((fixture_spec){backend, MOEGEMM_LAYOUT_ROW_IDS, COUNTS(0, 0, 0),
                                             .n = 48, .k = 160, .rows = 1500, .format = sample});
  for (int32_t run_rows = 1; run_rows <= 128; run_rows = run_rows * 3 + 2) {
    for (int32_t row = 0; row < f->total_rows; row++) {
      const int32_t id = ((int32_t *)f->index.host)[row] = ids[row / run_rows % 12];
      f->owners[row] = id >= 0 && id < 3 ? id : -1;
    }
    fixture_run(f);
    fixture_check(f);
  }
  fixture_destroy(f);
}

BACKEND_TEST(gemm, row_ids_in_any_order_with_foreign_ids) {
  FOR_EACH_SAMPLE(sample)
  check_foreign_ids(backend, *sample);
}

BACKEND_TEST(gemm, row_ids_past_one_window) {
  check_gemm((fixture_spec){backend, MOEGEMM_LAYOUT_ROW_IDS, COUNTS(200000, 70001, 300000), .n = 16,
                            .k = 16, .alignment = 128});
  check_gemm((fixture_spec){backend, MOEGEMM_LAYOUT_ROW_IDS, COUNTS(MG_WINDOW_ROWS - 1, 1, 1),
                            .n = 16, .k = 16, .alignment = 1});
}

BACKEND_TEST(gemm, thousands_of_experts) {
  static int32_t counts[3000];
  uint64_t state = 1;
  for (int e = 0; e < 3000; e++)
    counts[e] = random_size(&state, 12);
  static const int32_t experts[] = {1024, 1025, 3000};
  FOR_EACH_LAYOUT (layout)
    for (int i = 0; i < 3; i++)
      check_gemm((fixture_spec){backend, layout, experts[i], .n = 32, .k = 48, .counts = counts});
}

static int32_t first_row_of(const fixture *f, int32_t expert) {
  int32_t row = 0;
  while (f->owners[row] != expert)
    row++;
  return row;
}

static void kill_expert(fixture *f, int32_t expert) {
  if (f->source.experts) {
    checkpoint_clear_expert(&f->source, expert);
    checkpoint_pack(&f->source, &f->weights);
    return;
  }
  for (int32_t group = 0; group < f->spec.k / GROUP; group++)
    *(float *)fixture_weight_scale(f, expert, 0, group) = 0;
}

BACKEND_TEST(gemm, dead_rows_and_experts_are_finite) {
  fixture_spec spec = {backend, COUNTS(4, 140, 6), .n = 64, .k = 256};
  FOR_EACH_SAMPLE_AND_LAYOUT(spec) {
    fixture *f = fixture_create(spec);
    memset(fixture_input(f, 1), 0, fixture_row_bytes(f));
    for (int32_t group = 0; group < f->groups; group++) {
      *(float *)fixture_input_scale(f, 2, group) = 0;
      *(float *)fixture_input_scale(f, first_row_of(f, 1) + 26, group) = 1e-30F;
    }
    kill_expert(f, 2);
    fixture_run(f);
    fixture_check(f);
    fixture_destroy(f);
  }
}

BACKEND_TEST(gemm, a_nan_stays_in_its_token) {
  fixture_spec spec = {backend, COUNTS(20, 140), .n = 64, .k = 256};
  FOR_EACH_SAMPLE_AND_LAYOUT(spec) {
    fixture *f = fixture_create(spec);
    const int32_t rows[] = {3, 19, first_row_of(f, 1) + 57, first_row_of(f, 1) + 135};
    for (int i = 0; i < 4; i++)
      if (spec.format.input_type || (i % 2 && spec.format.weight_type != MOEGEMM_TYPE_INT8))
        put_number(fixture_input(f, rows[i]), fixture_input_type(f), 200, NAN);
      else
        *(float *)fixture_input_scale(f, rows[i], 1) = NAN;
    fixture_run(f);
    for (int i = 0; i < 4; i++) {
      for (int32_t col = 0; col < 64; col++)
        if (!isnan(output_value(fixture_output(f, rows[i])[col], MOEGEMM_TYPE_BF16)))
          cr_assert_fail("row %d lost its NaN in case %d", rows[i], at);
      memset(fixture_output(f, rows[i]), POISON, 64 * sizeof(uint16_t));
      f->owners[rows[i]] = -1;
    }
    fixture_check(f);
    fixture_destroy(f);
  }
}

BACKEND_TEST(gemm, long_sums_of_one_sign_stay_accurate) {
  fixture_spec spec = {backend, COUNTS(3, 100), .n = 16, .k = 14336, .one_sign = true};
  FOR_EACH_SAMPLE_AND_LAYOUT(spec)
  check_gemm(spec);
}

BACKEND_TEST(gemm, prefix_sums_are_pytorchs_by_default) {
  fixture *f = fixture_create(
      (fixture_spec){backend, MOEGEMM_LAYOUT_PREFIX_SUMS, COUNTS(1, 300, 0, 1), .n = 16, .k = 16});
  EXPECT_OK(api()->destroy_plan(f->plan, &error));
  f->desc.alignment = 0;
  EXPECT_OK(api()->plan_gemm(shared_context(backend, 0), &f->desc, &f->plan, &error));
  fixture_run(f);
  fixture_check(f);
  fixture_destroy(f);
}

BACKEND_TEST(gemm, an_end_before_its_start_is_reported_unless_the_expert_is_empty) {
  fixture *f = fixture_create((fixture_spec){backend, MOEGEMM_LAYOUT_PREFIX_SUMS, COUNTS(1, 0),
                                             .n = 16, .k = 16, .alignment = 128, .rows = 256});
  static const int32_t ends[] = {1, 2, 127, 128};
  for (int i = 0; i < 4; i++) {
    ((int32_t *)f->index.host)[1] = ends[i];
    fixture_run(f);
    cr_assert_eq(*(uint32_t *)f->status.host, i % 3 ? MOEGEMM_DEVICE_CLAMPED : 0, "end %d",
                 ends[i]);
  }
  fixture_destroy(f);
}

BACKEND_TEST(gemm, corrupt_indices_are_clamped_and_reported) {
  static const int32_t corrupt[][4] = {{-5, 3, 4, 5},
                                       {0, 1000, 2, 9},
                                       {INT32_MAX, INT32_MIN, INT32_MAX, INT32_MIN},
                                       {400, -1, 400, 0}};
  fixture_spec spec = {backend, COUNTS(0, 0, 0), .n = 64, .k = 64, .rows = 400};
  FOR_EACH_SAMPLE_AND_LAYOUT(spec) {
    if (spec.layout == MOEGEMM_LAYOUT_ROW_IDS)
      continue; /* Any id is valid. */
    fixture *f = fixture_create(spec);
    for (int i = 0; i < 4; i++) {
      memcpy(f->index.host, corrupt[i], f->index.bytes);
      fixture_run(f);
      cr_assert_eq(*(uint32_t *)f->status.host, MOEGEMM_DEVICE_CLAMPED, "case %d, %d", at, i);
    }
    fixture_destroy(f);
  }
}

/* Row 0 keeps its expert and its data, while the batch around it takes every form of tile. */
static void check_batch_invariance(moegemm_backend backend, const format *sample) {
  enum { N = 144, K = 544 };
  static const int32_t batches[] = {1, 40, 100, 200, 280, 700};
  const pins tallest = pin_kernel(tallest_kernel(sample), "");
  uint16_t alone[N];
  for (int i = 0; i < 6; i++) {
    const int32_t last = batches[i] - 1;
    fixture *f = fixture_create((fixture_spec){backend, i % 4, COUNTS(batches[i], 3), .n = N,
                                               .k = K, .batch_invariant = true, .format = *sample,
                                               .config = i > 1 ? tallest.text : NULL});
    memcpy(fixture_input(f, last), fixture_input(f, 0), fixture_row_bytes(f));
    for (int32_t group = 0; group < f->groups; group++)
      *(float *)fixture_input_scale(f, last, group) = *(float *)fixture_input_scale(f, 0, group);
    fixture_run(f);
    if (i == 0)
      memcpy(alone, fixture_output(f, 0), sizeof alone);
    cr_assert_arr_eq(fixture_output(f, 0), alone, sizeof alone, "first of %d", batches[i]);
    cr_assert_arr_eq(fixture_output(f, last), alone, sizeof alone, "last of %d", batches[i]);
    fixture_destroy(f);
  }
}

BACKEND_TEST(gemm, batch_invariant_rows_keep_their_bits) {
  FOR_EACH_SAMPLE(sample)
  check_batch_invariance(backend, sample);
}

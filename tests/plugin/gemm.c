/* What a GEMM computes, on both backends and in every layout. */
#include "tests/support/fixture.h"
#include "tests/support/random.h"

#include <math.h>
#include <stdlib.h>

#define COUNTS(...)                                                                                \
  .counts = (const int32_t[]){__VA_ARGS__},                                                        \
  .experts = sizeof((int32_t[]){__VA_ARGS__}) / sizeof(int32_t)
#define FOR_EACH_LAYOUT(layout)                                                                    \
  for (moegemm_layout layout = 0; (layout) <= MOEGEMM_LAYOUT_MASKED; (layout)++)

enum { E4M3_NAN = 0x7F, E4M3_SIGN = 0x80 };

BACKEND_TEST(gemm, any_boundary_between_experts) {
  static const int32_t alignments[] = {1, 7, 128};
  FOR_EACH_LAYOUT (layout)
    for (int i = 0; i < 3; i++)
      check_gemm((fixture_spec){backend, layout, COUNTS(0, 1, 131, 0, 0, 9, 300, 0), .n = 144,
                                .k = 272, .alignment = alignments[i],
                                .output_type = i == 1 ? MOEGEMM_TYPE_FP16 : MOEGEMM_TYPE_BF16});
}

BACKEND_TEST(gemm, sharded_shapes) {
  static const int32_t sizes[] = {16, 64, 192, 320, 576, 2880};
  for (int i = 0; i < 6; i++)
    for (int j = 0; j < 6; j++)
      check_gemm((fixture_spec){backend, (i + j) % 4, COUNTS(2, 5), .n = sizes[i], .k = sizes[j]});
}

BACKEND_TEST(gemm, scales_in_any_strides_and_of_any_size) {
  FOR_EACH_LAYOUT (layout)
    for (scale_order order = 0; order < SCALE_ORDERS; order++)
      check_gemm((fixture_spec){backend, layout, COUNTS(5, 100, 17), .n = 272, .k = 656,
                                .scales = order, .scale_spread = 40, .row_padding = 48});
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
  FOR_EACH_LAYOUT (layout) {
    const fixture_spec spec = {backend, layout, COUNTS(0, 0, 0), .n = 64, .k = 64, .rows = 200};
    check_gemm(spec);
    fixture *f = fixture_create(spec);
    const moegemm_gemm_args no_rows = {.struct_size = sizeof no_rows};
    EXPECT_OK(api()->run_gemm(f->plan, &no_rows, &error));
    fixture_destroy(f);
  }
}

BACKEND_TEST(gemm, row_ids_in_any_order_with_foreign_ids) {
  static const int32_t ids[] = {-1, 2, 0, 3, -1, 2, 1, INT32_MIN, INT32_MAX, 0, 0, -7};
  fixture *f = fixture_create((fixture_spec){backend, MOEGEMM_LAYOUT_ROW_IDS, COUNTS(0, 0, 0),
                                             .n = 80, .k = 144, .rows = 1500});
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

BACKEND_TEST(gemm, row_ids_past_one_window) {
  check_gemm((fixture_spec){backend, MOEGEMM_LAYOUT_ROW_IDS, COUNTS(200000, 70001, 300000), .n = 16,
                            .k = 16, .alignment = 128});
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

BACKEND_TEST(gemm, dead_rows_and_experts_are_finite) {
  fixture *f = fixture_create((fixture_spec){backend, 0, COUNTS(4, 140, 6), .n = 64, .k = 256});
  memset(fixture_input(f, 1), 0, 256);
  for (int32_t group = 0; group < 2; group++) {
    *(float *)fixture_input_scale(f, 2, group) = 0;
    *(float *)fixture_input_scale(f, 30, group) = 1e-30F;
    *(float *)fixture_weight_scale(f, 2, 0, group) = 0;
  }
  fixture_run(f);
  fixture_check(f);
  fixture_destroy(f);
}

BACKEND_TEST(gemm, a_nan_stays_in_its_token) {
  fixture *f = fixture_create((fixture_spec){backend, 0, COUNTS(20, 140), .n = 64, .k = 256});
  static const int32_t rows[] = {3, 19, 77, 155};
  for (int i = 0; i < 4; i++)
    if (i % 2)
      fixture_input(f, rows[i])[200] = E4M3_NAN;
    else
      *(float *)fixture_input_scale(f, rows[i], 1) = NAN;
  fixture_run(f);
  for (int i = 0; i < 4; i++) {
    for (int32_t col = 0; col < 64; col++)
      cr_assert(isnan(output_value(fixture_output(f, rows[i])[col], MOEGEMM_TYPE_BF16)));
    memset(fixture_output(f, rows[i]), POISON, 64 * sizeof(uint16_t));
    f->owners[rows[i]] = -1;
  }
  fixture_check(f);
  fixture_destroy(f);
}

BACKEND_TEST(gemm, long_sums_of_one_sign_stay_accurate) {
  fixture *f = fixture_create((fixture_spec){backend, 0, COUNTS(3, 100), .n = 32, .k = 14336});
  for (size_t i = 0; i < f->input.bytes; i++)
    ((uint8_t *)f->input.host)[i] &= (uint8_t)~E4M3_SIGN;
  for (size_t i = 0; i < f->weights.bytes; i++)
    ((uint8_t *)f->weights.host)[i] &= (uint8_t)~E4M3_SIGN;
  fixture_run(f);
  fixture_check(f);
  fixture_destroy(f);
}

BACKEND_TEST(gemm, corrupt_indices_are_clamped_and_reported) {
  static const int32_t corrupt[][4] = {{-5, 3, 4, 5},
                                       {0, 1000, 2, 9},
                                       {INT32_MAX, INT32_MIN, INT32_MAX, INT32_MIN},
                                       {400, -1, 400, 0}};
  FOR_EACH_LAYOUT (layout) {
    if (layout == MOEGEMM_LAYOUT_ROW_IDS)
      continue; /* Any id is valid. */
    fixture *f = fixture_create(
        (fixture_spec){backend, layout, COUNTS(0, 0, 0), .n = 64, .k = 64, .rows = 400});
    for (int i = 0; i < 4; i++) {
      memcpy(f->index.host, corrupt[i], f->index.bytes);
      fixture_run(f);
      cr_assert_eq(*(uint32_t *)f->status.host, MOEGEMM_DEVICE_CLAMPED, "layout %d, %d", layout, i);
    }
    fixture_destroy(f);
  }
}

/* Only the last expert has rows, and its input, output and weights lie past 2^32 elements. */
BACKEND_TEST(gemm, offsets_past_32_bits) {
  enum { EXPERTS = 16400, SIZE = 512, ROWS = 5, LAST = EXPERTS - 1 };
  fixture *f = fixture_create((fixture_spec){backend, MOEGEMM_LAYOUT_MASKED, COUNTS(ROWS),
                                             .n = SIZE, .k = SIZE, .rows = SIZE});
  fixture_upload(f);
  const buffer *parts[] = {&f->input, &f->input_scales, &f->weights, &f->weight_scales, &f->output};
  char *large[5];
  for (int i = 0; i < 5; i++) {
    large[i] = backend_alloc(backend, EXPERTS * parts[i]->bytes);
    backend_copy(backend, large[i] + LAST * parts[i]->bytes, parts[i]->host, parts[i]->bytes);
  }
  static const int32_t counts[EXPERTS] = {[LAST] = ROWS};
  const moegemm_gemm_desc desc = {sizeof desc, EXPERTS,          SIZE,
                                  SIZE,        .max_rows = SIZE, .layout = MOEGEMM_LAYOUT_MASKED};
  moegemm_context *context = open_context(backend, 0);
  moegemm_plan *plan = NULL;
  moegemm_gemm_info info = {.struct_size = sizeof info};
  EXPECT_OK(api()->query_gemm(context, &desc, &info, &error));
  EXPECT_OK(api()->plan_gemm(context, &desc, &plan, &error));
  int32_t *index = backend_alloc(backend, sizeof counts);
  backend_copy(backend, index, counts, sizeof counts);
  const moegemm_gemm_args args = {sizeof args,
                                  SIZE,
                                  index,
                                  large[0],
                                  large[1],
                                  large[2],
                                  large[3],
                                  large[4],
                                  .workspace =
                                      backend_alloc(backend, (size_t)info.workspace_bytes + 1),
                                  .workspace_bytes = info.workspace_bytes};
  EXPECT_OK(api()->run_gemm(plan, &args, &error));

  backend_copy(backend, f->output.host, large[4] + LAST * f->output.bytes, f->output.bytes);
  fixture_check(f);
  for (int i = 0; i < 5; i++)
    backend_free(backend, large[i]);
  backend_free(backend, index);
  backend_free(backend, args.workspace);
  api()->destroy_plan(plan, NULL);
  api()->destroy_context(context, NULL);
  fixture_destroy(f);
}

/* Row 0 keeps its expert and its data, while the batch around it takes every form of tile. */
BACKEND_TEST(gemm, batch_invariant_rows_keep_their_bits) {
  enum { N = 256 };
  static const int32_t batches[] = {1, 40, 100, 200, 280, 700};
  uint16_t alone[N];
  for (int i = 0; i < 6; i++) {
    const int32_t last = batches[i] - 1;
    const bool tall = backend == MOEGEMM_BACKEND_CUDA && i > 1;
    fixture *f = fixture_create((fixture_spec){
        backend, i % 4, COUNTS(batches[i], 3), .n = N, .k = 1024, .batch_invariant = true,
        .config = tall ? "kernel=sm90_e4m3_n128_m280" : NULL});
    memcpy(fixture_input(f, last), fixture_input(f, 0), 1024);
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

BACKEND_TEST(gemm, random_problems) {
  for (uint64_t seed = 0; seed < 60; seed++) {
    uint64_t state = seed;
    int32_t counts[6];
    for (int e = 0; e < 6; e++)
      counts[e] = random_size(&state, 500);
    fixture_spec spec = {backend, .counts = counts, .seed = seed};
    spec.layout = random_int(&state, 0, MOEGEMM_LAYOUT_MASKED);
    spec.experts = random_int(&state, 1, 6);
    spec.n = 16 + 16 * random_size(&state, 40);
    spec.k = 16 + 16 * random_size(&state, 100);
    spec.alignment = 1 + random_size(&state, 127);
    spec.scales = (scale_order)random_int(&state, 0, SCALE_ORDERS - 1);
    spec.sm_limit = random_size(&state, 140);
    spec.expected_rows = random_size(&state, 2000);
    check_gemm(spec);
  }
}

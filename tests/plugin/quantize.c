/* The quantizer on both backends, against the rule in the header. Both thus give the same bits. */
#include "tests/support/buffer.h"
#include "tests/support/formats.h"
#include "tests/support/random.h"

#include <math.h>

enum { WIDEST = 1168 };
static const float given_scale = 3.7F;

typedef struct {
  moegemm_quantize_args args;
  buffer input, output, scales;
} job;

static job make_job(moegemm_backend backend, moegemm_type type, int32_t rows, int32_t cols) {
  const int64_t stride = cols + 16;
  const int64_t groups = (cols + 31) / 32; /* Enough for the smallest. */
  job j = {.input = buffer_create(backend, rows * stride, type_bytes(type)),
           .output = buffer_create(backend, rows * stride, 1),
           .scales = buffer_create(backend, rows * groups, sizeof(float))};
  j.args = (moegemm_quantize_args){.struct_size = sizeof j.args,
                                   .rows = rows,
                                   .cols = cols,
                                   .input_type = type,
                                   .input = j.input.twin,
                                   .output = j.output.twin,
                                   .scales = j.scales.twin,
                                   .input_row_stride = stride,
                                   .output_row_stride = stride,
                                   .scale_strides = {0, 1, rows}};
  return j;
}

static void run_job(const job *j, int32_t sm_limit) {
  moegemm_context *context = open_context(j->input.backend, sm_limit);
  buffer_upload(&j->input);
  buffer_upload(&j->output);
  buffer_upload(&j->scales);
  EXPECT_OK(api()->quantize(context, &j->args, &error));
  buffer_download(&j->output);
  buffer_download(&j->scales);
  api()->destroy_context(context, NULL);
}

static void destroy_job(job *j) {
  buffer_destroy(&j->input);
  buffer_destroy(&j->output);
  buffer_destroy(&j->scales);
}

static void check_group(const job *j, int32_t row, int64_t col) {
  const moegemm_quantize_args *args = &j->args;
  const int64_t first = row * args->input_row_stride + col;
  const int64_t size = group_size(args->group, args->cols);
  const int64_t count = args->cols - col < size ? args->cols - col : size;
  const float *scales = j->scales.host;
  const bool given = args->group == MOEGEMM_PER_TENSOR;
  double values[WIDEST];
  for (int32_t i = 0; i < count; i++)
    values[i] = get_number(j->input.host, args->input_type, first + i);
  const float scale = quantize_values(values, count, args->output_type, args->scale_rounding,
                                      given ? given_scale : 0);
  bool right = scales[given ? 0 : col / size * args->rows + row] == scale;
  for (int32_t i = 0; i < count; i++) {
    const double got = get_number(j->output.host, args->output_type, first + i);
    right &= got == values[i] && !signbit(got) == !signbit(values[i]);
  }
  if (!right)
    cr_assert_fail("type %d to %d in groups of %d: row %d, column %d", args->input_type,
                   args->output_type, args->group, row, (int)col);
}

/* Groups of every size that the type has. Values with few digits often meet a tie. */
static void fill_groups(job *j, uint64_t state) {
  const bool half = j->args.input_type == MOEGEMM_TYPE_FP16;
  int exponent = 0;
  for (int64_t row = 0; row < j->args.rows; row++)
    for (int64_t col = 0; col < j->args.cols; col++) {
      if (col % GROUP == 0)
        exponent = half ? random_int(&state, -26, 15) : random_int(&state, -40, 127);
      const int digits = row % 2 ? 24 : 6;
      const double value = ldexp(random_int(&state, 0, (1 << digits) - 1),
                                 exponent - digits - random_size(&state, 20));
      put_number(j->input.host, j->args.input_type, row * j->args.input_row_stride + col,
                 random_bits(&state) % 2 ? value : -value);
    }
}

BACKEND_TEST(quantize, every_bit_follows_the_rule) {
  static const int32_t widths[] = {16, 128, 400, WIDEST};
  static const int32_t groups[] = {0, 32, 64, MOEGEMM_WHOLE, MOEGEMM_PER_TENSOR};
  for (int variant = 0; variant < 120; variant++) {
    job j = make_job(backend, MOEGEMM_TYPE_BF16 + variant % 3, 31, widths[variant / 6 % 4]);
    j.args.group = groups[variant / 24];
    j.args.output_type = variant % 7 < 4 ? MOEGEMM_TYPE_E4M3 : MOEGEMM_TYPE_INT8;
    *(float *)j.scales.host = given_scale;
    j.args.scale_rounding = j.args.group != MOEGEMM_PER_TENSOR && variant / 3 % 2;
    fill_groups(&j, (uint64_t)variant);
    run_job(&j, variant % 5);
    for (int32_t row = 0; row < j.args.rows; row++) {
      for (int64_t col = 0; col < j.args.cols; col += group_size(j.args.group, j.args.cols))
        check_group(&j, row, col);
      cr_assert_eq(((uint8_t *)j.output.host)[row * j.args.output_row_stride + j.args.cols],
                   POISON);
    }
    destroy_job(&j);
  }
}

BACKEND_TEST(quantize, zeros_nans_and_infinities_keep_to_their_group) {
  static const float firsts[] = {0, -NAN, -INFINITY};
  job j = make_job(backend, MOEGEMM_TYPE_FP32, 1, 3 * GROUP);
  for (int col = 0; col < 3 * GROUP; col++)
    ((float *)j.input.host)[col] = col % GROUP == 0 ? firsts[col / GROUP] : col < GROUP ? 0 : 7;
  for (int integers = 0; integers < 2; integers++) {
    j.args.output_type = integers ? MOEGEMM_TYPE_INT8 : MOEGEMM_TYPE_E4M3;
    run_job(&j, 0);
    const uint32_t *scale_bits = j.scales.host;
    cr_assert_eq(*(float *)j.scales.host, 1e-4F / (integers ? 127 : 448));
    cr_assert(scale_bits[1] == 0x7FFFFFFF && scale_bits[2] == 0x7FFFFFFF);
    for (int col = 0; col < 3 * GROUP; col++)
      cr_assert_eq(((uint8_t *)j.output.host)[col], col < GROUP || integers ? 0 : 0x7F, "column %d",
                   col);
  }
  destroy_job(&j);
}

#define REFUSES(change, status, words)                                                             \
  do {                                                                                             \
    moegemm_quantize_args args = j.args;                                                           \
    args.change;                                                                                   \
    EXPECT_REFUSAL(api()->quantize(context, &args, &error), status, words);                        \
  } while (0)

Test(cpu_quantize, bad_arguments_are_named) {
  job j = make_job(MOEGEMM_BACKEND_CPU, MOEGEMM_TYPE_BF16, 2, 32);
  moegemm_context *context = open_context(MOEGEMM_BACKEND_CPU, 0);
  REFUSES(rows = -1, MOEGEMM_INVALID, "rows is -1");
  REFUSES(cols = 24, MOEGEMM_UNSUPPORTED, "cols is 24");
  REFUSES(input_type = MOEGEMM_TYPE_E4M3, MOEGEMM_UNSUPPORTED, "supported: bf16, fp16, fp32");
  REFUSES(group = 48, MOEGEMM_UNSUPPORTED, "group is 48");
  REFUSES(scale_rounding = 2, MOEGEMM_INVALID, "scale_rounding is 2");
  REFUSES(scales = NULL, MOEGEMM_INVALID, "scales is NULL");
  REFUSES(output_row_stride = 40, MOEGEMM_INVALID, "output_row_stride is 40");
  const moegemm_quantize_args empty = {.struct_size = sizeof empty, .cols = 16};
  EXPECT_OK(api()->quantize(context, &empty, &error));
  api()->destroy_context(context, NULL);
  context = open_model("h100", 0);
  REFUSES(rows = 2, MOEGEMM_NO_DEVICE, "modelled_device");
  api()->destroy_context(context, NULL);
  destroy_job(&j);
}

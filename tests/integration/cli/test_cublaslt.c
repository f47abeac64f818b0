#include "cublaslt/operands.h"
#include "support.h"
#include "trial/peer.h"

static struct fixture fixture;

static const struct problem *open_on(const char *backend, const char *n, const char *k,
                                     const struct format_words *format) {
  open_fixture(&fixture,
               WORDS("validate", "--backend", backend, "--n", n, "--k", k,
                     "--rows-per-expert=3,0,21", "--layout=masked", FORMAT_WORDS(format)));
  return &fixture.trial.problem;
}

Test(cublaslt, block_scaled_operands_are_padded_and_transposed) {
  const struct format_words narrow_scales = {"fp8", "128", "128x128", "bf16", "e8m0", true, NULL};
  const struct problem *problem = open_on("cpu", "256", "384", &narrow_scales);
  struct pool pool = {.device = problem->device};
  const struct block_scaled_operands operands = arrange_block_scaled(problem, &pool);
  /* Expert 2 has the 32 slots from 16 on, and the rows from 512 on. */
  const size_t k = 384, groups = 3;
  cr_expect_arr_eq(operands.input + (16 + 20) * k, codes_of_row(&problem->input, 512 + 20), k);
  cr_expect_eq(operands.input[(16 + 21) * k], 0);
  const float *second_group = operands.input_scales + 16 * groups + 32;
  cr_expect_eq(second_group[20], scale_at(&problem->input, 512 + 20, 128));
  cr_expect_eq(second_group[21], 0);
  cr_assert_eq(operands.scales_per_expert, 8);
  for (int64_t group = 0; group < 3; group++)
    cr_expect_eq(operands.weight_scales[2 * operands.scales_per_expert + 4 + group],
                 scale_at(&problem->weights, 2 * 256 + 128, group * 128));
  release_pool(&pool);
  close_fixture(&fixture);
}

Test(cublaslt, dequantized_operands_multiply_to_the_reference) {
  enum { N = 141, SLOT = 16 + 20, COLUMN = 140 };
  for (int i = 0; i < FORMAT_COUNT; i++) {
    const struct problem *problem = open_on("cpu", "141", ragged_k(&FORMATS[i]), &FORMATS[i]);
    const int64_t k = problem->input.cols;
    struct pool pool = {.device = problem->device};
    const void *input = dequantize_input(problem, MOEGEMM_TYPE_FP32, &pool);
    float *weights = pool_allocate(&pool, N * k, sizeof *weights);
    dequantize_expert(problem, 2, MOEGEMM_TYPE_FP32, weights);
    double sum = 0;
    for (int64_t col = 0; col < k; col++)
      sum += get_number(input, MOEGEMM_TYPE_FP32, SLOT * k + col) * weights[COLUMN * k + col];
    cr_expect_float_eq(sum, value_at(&fixture.trial.buffers.fp64, SLOT * N + COLUMN), 1e-5);
    release_pool(&pool);
    close_fixture(&fixture);
  }
}

/* What cuBLASLt does on its 16-bit route, and the Hopper kernel at worst. */
static struct result multiply_rounded(const struct problem *problem, struct pool *pool) {
  const struct placement *placement = problem->placement;
  const moegemm_type type = problem->input.type;
  const int64_t n = placement->desc.n, k = placement->desc.k;
  const void *input = dequantize_input(problem, type, pool);
  void *weights = pool_allocate(pool, n * k, sizeof(uint16_t));
  void *output = pool_allocate(pool, placement->slot_count * n, sizeof(uint16_t));
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const struct segment *segment = &placement->segments[i];
    dequantize_expert(problem, segment->expert, type, weights);
    for (int64_t at = segment->first_slot * n; at < (segment->first_slot + segment->rows) * n;
         at++) {
      double sum = 0;
      for (int64_t col = 0; col < k; col++)
        sum +=
            get_number(input, type, at / n * k + col) * get_number(weights, type, at % n * k + col);
      put_number(output, MOEGEMM_TYPE_BF16, at, sum);
    }
  }
  return (struct result){output, MOEGEMM_TYPE_BF16, .by_slot = true};
}

Test(cublaslt, weights_rounded_to_16_bits_are_within_the_tolerance) {
  double largest = 0;
  for (int i = QUANTIZED_FORMATS; i < FORMAT_COUNT; i++) {
    const struct problem *problem = open_on("cpu", "141", ragged_k(&FORMATS[i]), &FORMATS[i]);
    const struct buffers *buffers = &fixture.trial.buffers;
    struct pool pool = {.device = problem->device};
    struct errors errors;
    struct failure failure;
    cr_expect_eq(closest_route(&fixture.trial), DEQUANTIZED_16_BITS);
    cr_expect(check_result(buffers, multiply_rounded(problem, &pool), fp64_reference(buffers),
                           &errors, &failure),
              "%s", failure.text);
    largest = fmax(largest, errors.worst_row);
    release_pool(&pool);
    close_fixture(&fixture);
  }
  cr_expect_gt(largest, 2.5e-3, "exact weights would be allowed as much");
}

/* What cuBLASLt does with a group. */
static void multiply_integers(const struct group_operands *operands, int64_t rows) {
  const int8_t *input = (const int8_t *)operands->input,
               *weights = (const int8_t *)operands->weights;
  for (int64_t item = 0; item < rows * operands->n; item++) {
    operands->sums[item] = 0;
    for (int64_t col = 0; col < operands->k; col++)
      operands->sums[item] += input[item / operands->n * operands->k + col] *
                              weights[item % operands->n * operands->k + col];
  }
}

static void expect_groups_add_up(const struct problem *problem) {
  struct pool pool = {.device = problem->device};
  const struct group_operands operands = allocate_group_operands(problem, &pool);
  cr_expect(operands.n % 16 == 0 && operands.k % 16 == 0);
  for (int64_t i = 0; i < problem->placement->segment_count; i++) {
    const struct segment *segment = &problem->placement->segments[i];
    for (int64_t col = 0; col < problem->input.cols; col += operands.k) {
      load_group(problem, &operands, segment, col);
      multiply_integers(&operands, slots_of(segment));
      add_group(problem, &operands, segment, col);
    }
  }
  const struct buffers *buffers = &fixture.trial.buffers;
  const struct result sums = {operands.output, MOEGEMM_TYPE_FP32, .by_slot = true};
  struct errors errors;
  struct failure failure;
  cr_expect(check_result(buffers, sums, fp64_reference(buffers), &errors, &failure));
  cr_expect_lt(errors.worst_row, 1e-6);
  release_pool(&pool);
}

Test(cublaslt, integer_groups_add_up_to_the_reference) {
  for (int i = 0; i < QUANTIZED_FORMATS; i++) {
    if (strcmp(FORMATS[i].weights, "int8") != 0)
      continue;
    expect_groups_add_up(open_on("cpu", "141", "203", &FORMATS[i]));
    close_fixture(&fixture);
  }
}

Test(cublaslt, block_scales_are_tried_only_where_they_fit) {
  const struct {
    int format;
    const char *n, *route;
  } cases[] = {{0, "144", "fp8"},  {0, "141", "fp32"}, {1, "144", "fp32"}, {2, "141", "int8"},
               {3, "144", "fp32"}, {5, "144", "fp32"}, {6, "144", "fp8"}};
  for (int i = 0; i < LENGTH_OF(cases); i++) {
    open_on("cpu", cases[i].n, "128", &FORMATS[cases[i].format]);
    const char *route = route_word(closest_route(&fixture.trial));
    cr_expect_str_eq(route, cases[i].route);
    close_fixture(&fixture);
  }
}

/* run_peer succeeds only on a result that agrees with FP64. */
static void expect_route_works(enum cublaslt_route route, const char *n, const char *k,
                               const struct format_words *format) {
  struct failure failure;
  skip_without_gpu();
  struct peer peer = {.library = open_cublaslt(&failure)};
  if (!peer.library)
    cr_skip_test("%s", failure.text);
  open_on("cuda", n, k, format);
  if (route == BLOCK_SCALED_FP8 && fixture.host.info.compute_capability != 90)
    cr_skip_test("cuBLASLt has these scale modes on Hopper alone");
  cr_expect(run_peer(&peer, &fixture.trial, route));
  close_peer(&peer);
  close_fixture(&fixture);
}

Test(cublaslt, block_scales_agree_with_fp64) {
  expect_route_works(BLOCK_SCALED_FP8, "512", "768", &FORMATS[0]);
}

Test(cublaslt, integer_groups_agree_with_fp64) {
  expect_route_works(GROUPED_INT8, "512", "768", &FORMATS[2]);
  expect_route_works(GROUPED_INT8, "141", "203", &FORMATS[2]);
}

Test(cublaslt, fp32_agrees_with_fp64) {
  expect_route_works(DEQUANTIZED_FP32, "144", "208", &FORMATS[0]);
  expect_route_works(DEQUANTIZED_FP32, "141", "224", &FORMATS[1]);
}

Test(cublaslt, sixteen_bits_agree_with_fp64_on_the_gpu) {
  for (int i = QUANTIZED_FORMATS; i < FORMAT_COUNT; i++)
    expect_route_works(DEQUANTIZED_16_BITS, "144", "224", &FORMATS[i]);
}

#include "cublaslt/operands.h"
#include "support.h"
#include "trial/peer.h"

static struct fixture fixture;

static const struct problem *open_on(const char *backend, const char *n, const char *k) {
  open_fixture(&fixture, WORDS("validate", "--backend", backend, "--n", n, "--k", k,
                               "--rows-per-expert=3,0,21", "--layout=masked"));
  return &fixture.trial.problem;
}

Test(cublaslt, block_scaled_operands_are_padded_and_transposed) {
  const struct problem *problem = open_on("cpu", "256", "384");
  struct pool pool = {.device = problem->device};
  const struct block_scaled_operands operands = arrange_block_scaled(problem, &pool);
  /* Expert 2 has the 32 slots from 16 on, and the rows from 512 on. */
  const size_t k = 384, groups = 3;
  cr_expect_arr_eq(operands.input + (16 + 20) * k, words_of_row(&problem->input, 512 + 20), k);
  cr_expect_eq(operands.input[(16 + 21) * k], 0);
  const float *second_group = operands.input_scales + 16 * groups + 32;
  cr_expect_eq(second_group[20], scales_of_row(&problem->input, 512 + 20)[1]);
  cr_expect_eq(second_group[21], 0);
  cr_assert_eq(operands.scales_per_expert, 8);
  cr_expect_arr_eq(operands.weight_scales + 2 * operands.scales_per_expert + 4,
                   scales_of_row(&problem->weights, 2 * 256 + 128), groups * sizeof(float));
  release_pool(&pool);
  close_fixture(&fixture);
}

Test(cublaslt, dequantized_operands_multiply_to_the_reference) {
  enum { N = 144, K = 208, SLOT = 16 + 20, COLUMN = 143 };
  static float weights[N * K];
  const struct problem *problem = open_on("cpu", "144", "208");
  struct pool pool = {.device = problem->device};
  const float *input = dequantize_input(problem, &pool);
  dequantize_expert(problem, 2, weights);
  double sum = 0;
  for (int k = 0; k < K; k++)
    sum += (double)input[SLOT * K + k] * weights[COLUMN * K + k];
  cr_expect_float_eq(sum, value_at(&fixture.trial.buffers.fp64, SLOT * N + COLUMN), 1e-5);
  release_pool(&pool);
  close_fixture(&fixture);
}

/* run_peer succeeds only on a result that agrees with FP64. */
static void expect_route_works(enum cublaslt_route route, const char *n, const char *k) {
  struct failure failure;
  skip_without_gpu();
  struct peer peer = {.library = open_cublaslt(&failure)};
  if (!peer.library)
    cr_skip_test("%s", failure.text);
  open_on("cuda", n, k);
  if (route == BLOCK_SCALED_FP8 && fixture.host.info.compute_capability != 90)
    cr_skip_test("cuBLASLt has these scale modes on Hopper alone");
  cr_expect(run_peer(&peer, &fixture.trial, route));
  close_peer(&peer);
  close_fixture(&fixture);
}

Test(cublaslt, block_scales_agree_with_fp64) {
  expect_route_works(BLOCK_SCALED_FP8, "512", "768");
}

Test(cublaslt, fp32_agrees_with_fp64) {
  expect_route_works(DEQUANTIZED_FP32, "144", "208");
}

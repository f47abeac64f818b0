/* The command, run as a user runs it. */
#include <unistd.h>

#include "support.h"

#define ODD_SHAPE "--n=144", "--k=208", "--rows-per-expert=0,1,137,0,20"

static struct outcome outcome;

static void expect_status(int status, const char *const *words) {
  outcome = run_to_status(status, words);
}

static double number(int row, const char *column) {
  return tsv_number(outcome.out, row, column);
}

Test(command, help_has_examples_and_version_a_number) {
  expect_status(0, WORDS("--help"));
  EXPECT_IN(outcome.out, "Examples:");
  expect_status(0, WORDS("--version"));
  EXPECT_IN(outcome.out, open_library()->version);
}

Test(command, info_lists_what_the_library_supports) {
  expect_status(0, WORDS("info", "--backend=cpu", "--format=tsv"));
  EXPECT_IN(outcome.out, "layouts\toffsets, row-ids, prefix-sums, masked\n");
  EXPECT_IN(outcome.out, "output_types\tbf16, fp16\n");
  EXPECT_IN(outcome.out, "weight_scale_types\tfp32, bf16, fp16, e8m0\n");
  EXPECT_IN(outcome.out, "layer_activations\tsilu, clamped-silu, gpt-oss, capped-silu, gelu, "
                         "gelu-tanh, squared-relu, situ\n");
  EXPECT_IN(outcome.out, "layer_gate_orders\tstacked, alternating, none\n");
  EXPECT_IN(outcome.out, "layer_forms\trouted, masked\n");
  EXPECT_IN(outcome.out, "layer_input_types\te4m3, int8, bf16, fp16\n");
  EXPECT_IN(outcome.out, "\nweight_types\te4m3, int8, mxfp4, nvfp4, int4, uint4\n");
  EXPECT_IN(outcome.out, "layer_weight_types\te4m3, int8, mxfp4, nvfp4, int4, uint4\n");
  EXPECT_IN(outcome.out, "layer_input_groups\t32, 64, 128, token, tensor\n");
}

static void expect_every_layout_valid(const char *backend) {
  static const char *const layouts[] = {"offsets", "row-ids", "prefix-sums", "masked"};
  for (int i = 0; i < LENGTH_OF(layouts); i++) {
    const bool fp16 = i % 2;
    expect_status(0, WORDS("validate", "--backend", backend, "--format=tsv", ODD_SHAPE, "--layout",
                           layouts[i], "--alignment=64", "--output", fp16 ? "fp16" : "bf16"));
    EXPECT_CELL(outcome.out, 0, "layout", layouts[i]);
    cr_expect_gt(number(0, "error"), fp16 ? 1e-4 : 1e-3);
    cr_expect_lt(number(0, "error"), fp16 ? 1e-3 : 2.5e-3);
  }
}

Test(command, validate_passes_every_layout_on_the_cpu) {
  expect_every_layout_valid("cpu");
  EXPECT_IN(outcome.err, "cuBLASLt was not used");
  EXPECT_CELL(outcome.out, 0, "cublaslt_error", "-");
}

Test(command, validate_passes_every_layout_on_the_gpu) {
  skip_without_gpu();
  expect_every_layout_valid("cuda");
  if (!strstr(outcome.err, "cuBLASLt was not used"))
    cr_expect_lt(number(0, "cublaslt_error"), 4e-3);
}

Test(command, built_in_cases_are_scaled_down_on_the_cpu) {
  expect_status(0, WORDS("validate", "--backend=cpu", "--format=tsv"));
  cr_expect_eq(tsv_rows(outcome.out), 23);
  EXPECT_CELL(outcome.out, 22, "size", "scaled-down");
  EXPECT_IN(outcome.err, "[23/23]");
}

Test(command, a_case_without_rows_passes) {
  expect_status(0, WORDS("bench", "--n=16", "--k=16", "--rows-per-expert=0,0", "--format=tsv"));
  EXPECT_CELL(outcome.out, 0, "status", "ok");
}

Test(command, without_a_gpu_only_an_explicit_backend_fails) {
  struct failure failure;
  if (has_usable_gpu(&failure))
    cr_skip_test("needs a machine without a GPU");
  expect_status(0, WORDS("bench", "--only=v4pro-w13-one"));
  EXPECT_IN(outcome.err, "no usable GPU");
  expect_status(1, WORDS("bench", "--only=v4pro-w13-one", "--backend=cuda"));
  cr_expect_str_empty(outcome.out);
}

Test(command, bench_derives_its_rates_from_its_time) {
  expect_status(0, WORDS("bench", "--backend=cpu", "--format=tsv", ODD_SHAPE));
  const double operations = 2.0 * 158 * 144 * 208, bytes = 3.0 * 144 * 208 + 158.0 * (208 + 288);
  cr_expect_float_eq(number(0, "tflops") * number(0, "us") * 1e6 / operations, 1, 0.1);
  cr_expect_float_eq(number(0, "gbps") * number(0, "us") * 1e3 / bytes, 1, 0.1);
}

/* Other tests share the GPU, so this one holds the time to nothing but being there. */
Test(command, bench_on_the_gpu_fills_its_columns) {
  skip_without_gpu();
  expect_status(0, WORDS("bench", "--backend=cuda", "--format=tsv", "--only=qwen30b-w13"));
  EXPECT_CELL(outcome.out, 0, "size", "full");
  cr_expect(isfinite(number(0, "us")));
  cr_expect_gt(number(0, "floor_us"), 0);
  cr_expect_gt(number(0, "host_us"), 0);
}

Test(command, a_refused_config_does_not_stop_the_others) {
  expect_status(
      0, WORDS("bench", "--format=tsv", ODD_SHAPE, "--config=no_such_key=1", "--config=default"));
  EXPECT_IN(outcome.err, "with no_such_key=1 is refused");
  EXPECT_CELL(outcome.out, 0, "status", "refused");
  EXPECT_CELL(outcome.out, 1, "config", "default");
  cr_expect_gt(number(1, "us"), 0);
  expect_status(1, WORDS("bench", ODD_SHAPE, "--config=no_such_key=1"));
}

static void expect_too_large_then_ok(char *backend) {
  const struct temporary file = temporary_file("name;layout;n;k;rows_per_expert\r\n"
                                               "huge;contiguous;65536;65536;90000000,90000000\r\n"
                                               "small;masked;32;32;2\r\n");
  expect_status(1, WORDS("validate", backend, "--format=tsv", "--cases", file.path));
  unlink(file.path);
  EXPECT_IN(outcome.err, "huge is too large");
  EXPECT_CELL(outcome.out, 1, "status", "ok");
}

Test(command, a_case_too_large_for_the_host_is_refused_and_the_next_one_runs, .timeout = 60) {
  expect_too_large_then_ok("--backend=cpu");
}

Test(command, a_case_too_large_for_the_gpu_is_refused_and_the_next_one_runs, .timeout = 60) {
  skip_without_gpu();
  expect_too_large_then_ok("--backend=cuda");
}

Test(command, bad_input_has_its_own_exit_status) {
  const struct temporary file =
      temporary_file("name,layout,n,k,rows_per_expert\nx,masked,0,16,1\n");
  expect_status(2, WORDS("bench", "--cases", file.path));
  unlink(file.path);
  EXPECT_IN(outcome.err, "line 2: n is \"0\"");
  expect_status(2, WORDS("bench", "--fast"));
  EXPECT_IN(outcome.err, "'--fast'");
  EXPECT_IN(outcome.err, "--help");
  expect_status(2, WORDS("bench", "--only"));
  EXPECT_IN(outcome.err, "'--only' requires an argument");
  expect_status(2, WORDS("bench", "--no-cublaslt=1"));
  EXPECT_IN(outcome.err, "'--no-cublaslt' doesn't allow an argument");
}

Test(command, explain_needs_no_gpu) {
  expect_status(0, WORDS("explain", "--device=h20", "--format=tsv", "--only=v4pro-w13-seed"));
  cr_assert_gt(tsv_rows(outcome.out), 1);
  EXPECT_CELL(outcome.out, 0, "m", "12288");
  cr_expect(number(0, "ctas_per_sm") >= 1 && number(0, "ctas_per_sm") <= 2);
  cr_expect(number(0, "warps_per_cta") > 0 && number(0, "registers") > 0);
  cr_expect(*tsv_cell(outcome.out, 1, "verdict").text);
  expect_status(0, WORDS("info", "--device=H200"));
  EXPECT_IN(outcome.out, "NVIDIA H200");
  expect_status(2, WORDS("explain", "--device=h999"));
  EXPECT_IN(outcome.err, "--device is \"h999\"; it must be h100, h200, h20, a100, l40s");
}

static void expect_tuning_is_followed(const char *backend) {
  const struct temporary cache = temporary_file("");
  unlink(cache.path);
  expect_status(
      0, WORDS("tune", "--backend", backend, "--format=tsv", ODD_SHAPE, "--cache", cache.path));
  cr_expect_geq(number(0, "ratio"), 1);
  const struct cell winner = tsv_cell(outcome.out, 0, "config");
  expect_status(
      0, WORDS("explain", "--backend", backend, "--format=tsv", ODD_SHAPE, "--cache", cache.path));
  unlink(cache.path);
  EXPECT_CELL(outcome.out, 0, "tuned", "1");
  EXPECT_CELL(outcome.out, 0, "config", winner.text);

  const struct temporary layer =
      temporary_file("name,hidden,intermediate,experts,top_k,tokens\nsmall,256,128,4,2,9\n");
  expect_status(0, WORDS("tune", "--backend", backend, "--format=tsv", "--cases", layer.path,
                         "--cache", cache.path));
  cr_expect_geq(number(0, "ratio"), 1);
  const struct cell plan = tsv_cell(outcome.out, 0, "config");
  expect_status(0, WORDS("explain", "--all", "--backend", backend, "--format=tsv", "--cases",
                         layer.path, "--cache", cache.path));
  unlink(cache.path);
  unlink(layer.path);
  EXPECT_CELL(outcome.out, 0, "verdict", "chosen: the tuning cache measured it fastest");
  EXPECT_CELL(outcome.out, 0, "config", plan.text);
}

Test(command, tuning_is_followed_on_the_cpu) {
  expect_tuning_is_followed("cpu");
}

Test(command, tuning_is_followed_on_the_gpu) {
  skip_without_gpu();
  expect_tuning_is_followed("cuda");
}

Test(command, a_damaged_cache_is_reported_and_never_replaced) {
  const struct temporary cache = temporary_file("not a cache\n");
  expect_status(0, WORDS("validate", ODD_SHAPE, "--cache", cache.path));
  EXPECT_IN(outcome.err, "the heuristics serve");
  expect_status(1, WORDS("tune", ODD_SHAPE, "--cache", cache.path));
  EXPECT_IN(outcome.err, "the cache cannot be written");
  char contents[64];
  read_back(fopen(cache.path, "r"), contents, sizeof contents);
  unlink(cache.path);
  cr_expect_str_eq(contents, "not a cache\n");
}

/* The commands on every format of inputs and weights. */
#include <stdlib.h>

#include "commands/commands.h"
#include "jobs/outliers.h"
#include "support.h"

#define RAGGED_ROWS "--rows-per-expert=0,1,37,0,20"

static struct outcome outcome;

static double number(int row, const char *column) {
  return tsv_number(outcome.out, row, column);
}

static void expect_format_shown(const struct format_words *format) {
  EXPECT_CELL(outcome.out, 0, "weights", format->weights);
  if (format->compute)
    EXPECT_CELL(outcome.out, 0, "compute", format->compute);
  EXPECT_CELL(outcome.out, 0, "input_group", format->input_group);
  EXPECT_CELL(outcome.out, 0, "weight_block", format->weight_block);
  EXPECT_CELL(outcome.out, 0, "input_scales", format->input_scales);
  EXPECT_CELL(outcome.out, 0, "weight_scales", format->weight_scales);
}

/* Formats take turns with the layouts, and with a shape that is aligned and one that is not. */
static void expect_every_gemm_valid(const char *backend) {
  for (int i = 0; i < FORMAT_COUNT; i++) {
    const struct format_words *format = &FORMATS[i];
    const bool aligned = i % 3 != 2;
    outcome =
        run_to_status(0, WORDS("validate", "--backend", backend, "--format=tsv", RAGGED_ROWS, "--n",
                               aligned ? "144" : "141", "--k", aligned ? "416" : ragged_k(format),
                               "--layout", LAYOUTS[i % 4].word, FORMAT_WORDS(format)));
    expect_format_shown(format);
    cr_expect_gt(number(0, "error"), 1e-3);
    if (!strstr(outcome.err, "cuBLASLt was not used"))
      cr_expect_lt(number(0, "cublaslt_error"), 4e-3);
  }
}

Test(formats, gemms_are_valid_on_the_cpu) {
  expect_every_gemm_valid("cpu");
}

Test(formats, gemms_are_valid_on_the_gpu) {
  skip_without_gpu();
  expect_every_gemm_valid("cuda");
}

static void expect_every_layer_valid(const char *backend) {
  static const char *const models[] = {"v3", "v4pro", "gptoss"};
  const struct temporary file = layer_file("416,288,6,3,21");
  for (int i = 0; i < FORMAT_COUNT; i++) {
    const struct format_words *format = &FORMATS[i];
    if (!format->in_layers)
      continue;
    outcome = run_to_status(0, WORDS("validate", "--backend", backend, "--format=tsv", "--cases",
                                     file.path, "--like", models[i % 3], "--form",
                                     LAYER_FORMS[i / 2 % 2].word, "--input", layer_input(format),
                                     FORMAT_WORDS(format)));
    expect_format_shown(format);
    cr_expect_gt(number(0, "error"), 1e-3);
  }
  remove(file.path);
}

Test(formats, layers_are_valid_on_the_cpu) {
  expect_every_layer_valid("cpu");
}

Test(formats, layers_are_valid_on_the_gpu) {
  skip_without_gpu();
  expect_every_layer_valid("cuda");
}

Test(formats, weights_for_16_bit_inputs_need_no_other_option) {
  static const char *const usual[][3] = {{"nvfp4", "1x16", "e4m3"},
                                         {"int4", "1x128", "bf16"},
                                         {"uint4", "1x128", "bf16"},
                                         {"mxfp8", "1x32", "e8m0"}};
  const double bits[] = {4.5, 4 + 16.0 / 128, 4 + 20.0 / 128, 8.25};
  for (int i = 0; i < LENGTH_OF(usual); i++) {
    const struct format_words format = {usual[i][0], "-",  usual[i][1], "-",
                                        usual[i][2], true, "bf16"};
    struct fixture fixture;
    open_fixture(&fixture, WORDS("bench", "--backend=cpu", "--format=tsv", "--n=32", "--k=256",
                                 "--rows-per-expert=3,0", "--weights", format.weights));
    cr_expect_eq(fixture.trial.work.essential_bytes, 32 * 256 * bits[i] / 8 + 3 * (256 + 32) * 2);
    close_fixture(&fixture);
    outcome = run_to_status(0, WORDS("explain", "--device=h100", "--format=tsv", "--only=v4pro-w2",
                                     "--weights", format.weights));
    expect_format_shown(&format);
    EXPECT_IN(tsv_cell(outcome.out, 0, "kernel").text, "dequant");
    outcome = run_to_status(0, WORDS("bench", "--backend=cpu", "--format=tsv", "--only=qwen30b-1",
                                     "--weights", format.weights));
    expect_format_shown(&format);
  }
}

Test(formats, mxfp8_takes_fp8_inputs_if_asked) {
  outcome = run_to_status(0, WORDS("validate", "--format=tsv", "--n=32", "--k=96", RAGGED_ROWS,
                                   "--weights=mxfp8", "--input-group=32"));
  EXPECT_CELL(outcome.out, 0, "compute", "e4m3");
}

static void expect_16_bit_tuning_followed(const char *backend) {
  const struct temporary cache = temporary_file(""), layer = layer_file("256,128,4,2,20");
  remove(cache.path);
  run_to_status(0, WORDS("tune", "--backend", backend, "--cases", layer.path, "--weights=uint4",
                         "--compute=fp16", "--cache", cache.path));
  outcome = run_to_status(0, WORDS("explain", "--all", "--backend", backend, "--format=tsv",
                                   "--cases", layer.path, "--weights=uint4", "--compute=fp16",
                                   "--cache", cache.path));
  remove(cache.path);
  remove(layer.path);
  EXPECT_CELL(outcome.out, 0, "verdict", "chosen: the tuning cache measured it fastest");
}

Test(formats, a_16_bit_layer_is_tuned_on_the_cpu) {
  expect_16_bit_tuning_followed("cpu");
}

Test(formats, a_16_bit_layer_is_tuned_on_the_gpu) {
  skip_without_gpu();
  expect_16_bit_tuning_followed("cuda");
}

Test(formats, the_floor_of_16_bit_inputs_is_at_their_rate) {
  const char *const inputs[] = {"--input-group=128", "--compute=bf16"};
  const double tflops[] = {1497, 790};
  for (int i = 0; i < 2; i++) {
    struct fixture fixture;
    open_fixture(&fixture, WORDS("bench", "--backend=cpu", "--format=tsv", "--n=64", "--k=64",
                                 "--rows-per-expert=64", inputs[i]));
    fixture.options.no_cublaslt = true;
    fixture.host.info = (moegemm_context_info){
        .backend = MOEGEMM_BACKEND_CUDA, .memory_gbps = 1e9, .fp8_tflops = 1497};
    outcome = run_in_process(&fixture, run_bench);
    close_fixture(&fixture);
    cr_expect_float_eq(number(0, "floor_us") * tflops[i] * 1e6 / (2 * 64 * 64 * 64), 1, 0.01);
  }
}

Test(formats, outliers_are_valid_in_gemms_and_layers) {
  outcome = run_to_status(0, WORDS("validate", "--format=tsv", "--weights=mxfp4", "--outliers=3",
                                   "--n=144", "--k=416", RAGGED_ROWS, "--output=fp16"));
  EXPECT_CELL(outcome.out, 0, "outliers", "3");
  outcome = run_to_status(
      0, WORDS("validate", "--format=tsv", "--weights=mxfp4", "--outliers=4", "--only=qwen30b-32"));
  EXPECT_CELL(outcome.out, 0, "status", "ok");
}

Test(formats, built_in_cases_shrink_to_shapes_that_mxfp4_takes) {
  outcome = run_to_status(0, WORDS("validate", "--backend=cpu", "--weights=mxfp4"));
  EXPECT_IN(outcome.out, "23 of 23 cases passed");
  outcome = run_to_status(0, WORDS("validate", "--backend=cpu", "--weights=mxfp4", "--layers"));
  EXPECT_IN(outcome.out, "14 of 14 cases passed");
}

Test(formats, a_share_of_mxfp4_has_one_verdict_scaled_down_and_at_its_real_size) {
  outcome = run_to_status(0, WORDS("bench", "--backend=cpu", "--format=tsv", "--model=gptoss",
                                   "--tp=4", "--weights=mxfp4", "--tokens=1"));
  EXPECT_CELL(outcome.out, 0, "status", "ok");
  outcome = run_to_status(0, WORDS("explain", "--device=h100", "--format=tsv", "--model=gptoss",
                                   "--tp=4", "--weights=mxfp4", "--tokens=1"));
  EXPECT_CELL(outcome.out, 0, "portable", "0");
}

Test(formats, a_shape_that_the_format_cannot_have_fails_alone) {
  const struct temporary file =
      temporary_file("name,layout,n,k,rows_per_expert\nodd,masked,8,48,1\neven,masked,8,64,1\n");
  outcome =
      run_to_status(1, WORDS("validate", "--format=tsv", "--weights=mxfp4", "--cases", file.path));
  remove(file.path);
  EXPECT_IN(outcome.err, "odd is refused");
  EXPECT_IN(outcome.err, "32");
  EXPECT_CELL(outcome.out, 1, "status", "ok");
}

Test(formats, bench_counts_the_bytes_of_mxfp4_and_has_no_yardstick_for_it) {
  outcome = run_to_status(
      0, WORDS("bench", "--format=tsv", "--weights=mxfp4", "--only=v4pro-w13-decode"));
  EXPECT_CELL(outcome.out, 0, "cublaslt_us", "-");
  const double n = number(0, "n"), k = number(0, "k");
  const double bytes = number(0, "experts") * n * k * 4.25 / 8 + number(0, "m") * (k + 2 * n);
  cr_expect_float_eq(number(0, "gbps") * number(0, "us") * 1e3 / bytes, 1, 0.05);
}

Test(formats, explain_and_info_say_what_is_portable) {
  for (int portable = 0; portable < 2; portable++) {
    const char *group = portable ? "--weight-block=8x128" : "--input-group=32";
    outcome = run_to_status(
        0, WORDS("explain", "--device=h100", "--format=tsv", "--only=v4pro-w2", group));
    cr_expect_eq(number(0, "portable"), portable);
    EXPECT_IN(tsv_cell(outcome.out, 0, "kernel").text, portable ? "simt" : "sm90");
    outcome =
        run_to_status(0, WORDS("explain", "--device=h100", "--format=tsv", "--model=v3", group));
    cr_expect_eq(number(0, "portable"), portable);
  }
  outcome = run_to_status(0, WORDS("info", "--device=h100", "--format=tsv"));
  EXPECT_IN(outcome.out, "\ninput_groups\t16 (portable), 32, 64");
  EXPECT_IN(outcome.out, "\nweight_types\te4m3, int8");
}

Test(formats, a_tuned_format_leaves_the_others_to_the_heuristics) {
  const struct temporary cache = temporary_file("");
  remove(cache.path);
  run_to_status(0, WORDS("tune", "--backend=cpu", "--n=96", "--k=128", RAGGED_ROWS,
                         "--weights=int8", "--cache", cache.path));
  for (int int8 = 0; int8 < 2; int8++) {
    outcome = run_to_status(0, WORDS("explain", "--backend=cpu", "--format=tsv", "--n=96",
                                     "--k=128", RAGGED_ROWS, "--weights", int8 ? "int8" : "fp8",
                                     "--cache", cache.path));
    cr_expect_eq(number(0, "tuned"), int8);
  }
  remove(cache.path);
}

/* ---- Faults of packing. The library's table is wrapped to make them. ---- */

typedef moegemm_status pack_function(const moegemm_context *context, const moegemm_pack_args *args,
                                     moegemm_error *error);

static struct outcome validate_packed_by(pack_function *pack, const char *weights,
                                         const char *option) {
  struct fixture fixture;
  open_fixture(&fixture, WORDS("validate", "--backend=cpu", "--format=tsv", "--weights", weights,
                               option, "--n=64", "--k=256", "--rows-per-expert=5"));
  moegemm_api faulty_api = *fixture.host.api;
  faulty_api.pack_weights = pack;
  fixture.host.api = &faulty_api;
  const struct outcome result = run_in_process(&fixture, run_validate);
  close_fixture(&fixture);
  return result;
}

/* As if folding the exponents had flushed the outliers to zero. */
static moegemm_status pack_without_outliers(const moegemm_context *context,
                                            const moegemm_pack_args *args, moegemm_error *error) {
  const int64_t groups = args->experts * args->n * args->k / MXFP4_GROUP;
  uint8_t *scales = allocate_array(groups, 1);
  for (int64_t i = 0; i < groups; i++)
    scales[i] = i % 4 == 1 ? 0 : ((const uint8_t *)args->scales)[i];
  moegemm_pack_args spoiled = *args;
  spoiled.scales = scales;
  const moegemm_status status = open_library()->pack_weights(context, &spoiled, error);
  free(scales);
  return status;
}

Test(formats, lost_outliers_fail_in_the_token_that_probes_them) {
  cr_expect_eq(validate_packed_by(open_library()->pack_weights, "mxfp4", "--outliers=4").status, 0);
  outcome = validate_packed_by(pack_without_outliers, "mxfp4", "--outliers=4");
  cr_expect_neq(outcome.status, 0);
  EXPECT_IN(outcome.err, "mismatch with FP64 at expert 0, row 1, column");
}

/* Spoils one global scale by under 2%, or else one zero point by 1, or else two codes. */
static moegemm_status pack_one_part_wrongly(const moegemm_context *context,
                                            const moegemm_pack_args *args, moegemm_error *error) {
  uint8_t *part = args->global_scales ? (uint8_t *)&args->global_scales[1] + 2
                  : args->zero_points ? args->zero_points
                                      : args->values;
  const uint8_t flip = args->global_scales ? 0x02 : args->zero_points ? 0x10 : 0x88;
  *part ^= flip;
  const moegemm_status status = open_library()->pack_weights(context, args, error);
  *part ^= flip;
  return status;
}

Test(formats, a_wrong_global_scale_zero_point_or_code_fails) {
  static const char *const weights[] = {"nvfp4", "uint4", "int4"};
  for (int i = 0; i < 2 * LENGTH_OF(weights); i++) {
    const char *compute = i % 2 ? "--compute=fp16" : "--compute=bf16";
    cr_expect_eq(validate_packed_by(open_library()->pack_weights, weights[i / 2], compute).status,
                 0);
    outcome = validate_packed_by(pack_one_part_wrongly, weights[i / 2], compute);
    EXPECT_CELL(outcome.out, 0, "status", "WRONG");
    EXPECT_IN(outcome.err, "mismatch with FP64 at expert 0");
  }
}

static moegemm_status refuse_to_pack(const moegemm_context *context, const moegemm_pack_args *args,
                                     moegemm_error *error) {
  moegemm_pack_args spoiled = *args;
  spoiled.packed = NULL;
  return open_library()->pack_weights(context, &spoiled, error);
}

Test(formats, a_case_that_cannot_be_packed_is_not_run) {
  outcome = validate_packed_by(refuse_to_pack, "mxfp4", "--outliers=4");
  cr_expect_neq(outcome.status, 0);
  EXPECT_IN(outcome.err, "cannot be packed");
  EXPECT_CELL(outcome.out, 0, "status", "not-run");
}

/* The command on layers, run as a user runs it. */
#include <unistd.h>

#include "commands/commands.h"
#include "models/model.h"
#include "support.h"

static struct outcome outcome;

static double number(int row, const char *column) {
  return tsv_number(outcome.out, row, column);
}

/* On a GPU the models have their full size, so each is cut to one of eight ranks. */
static void expect_every_model_valid(const char *backend) {
  char names[1024];
  snprintf(names, sizeof names, "%s", preset_names());
  for (const char *model = strtok(names, ", "); model; model = strtok(NULL, ", ")) {
    outcome = run_to_status(0, WORDS("validate", "--backend", backend, "--format=tsv", "--model",
                                     model, "--ep=8", "--tokens=1,200"));
    EXPECT_CELL(outcome.out, 1, "status", "ok");
    cr_expect_gt(number(1, "error"), 1e-3, "%s", model);
  }
}

Test(layer_command, every_model_is_valid_on_the_cpu) {
  expect_every_model_valid("cpu");
  EXPECT_CELL(outcome.out, 0, "size", "scaled-down");
}

Test(layer_command, every_model_is_valid_on_the_gpu) {
  skip_without_gpu();
  expect_every_model_valid("cuda");
}

static void expect_every_router_valid(const char *backend) {
  static const char *const routers[] = {"softmax", "sigmoid", "sqrt-softplus"};
  static const char *const models[] = {"gptoss20b", "nemotron", "v4flash"};
  for (int i = 0; i < 6; i++) {
    outcome =
        run_to_status(0, WORDS("validate", "--backend", backend, "--format=tsv", "--model",
                               models[i % 3], "--ep=2", "--tokens=1,16", "--router", routers[i % 3],
                               "--precision", i / 3 ? "unquantized" : "quantized",
                               i / 3 ? "--config=strategy=one_launch" : NULL));
    EXPECT_CELL(outcome.out, 1, "status", "ok");
    EXPECT_CELL(outcome.out, 1, "strategy", i / 3 ? "one_launch" : "staged");
    cr_expect_gt(number(1, "error"), 1e-3);
  }
}

Test(layer_command, every_router_is_valid_in_either_precision_on_the_cpu) {
  expect_every_router_valid("cpu");
}

Test(layer_command, every_router_is_valid_in_either_precision_on_the_gpu) {
  skip_without_gpu();
  if (run_moegemm(WORDS("explain", "--model=qwen30b", "--tokens=1", "--precision=unquantized",
                        "--config=strategy=one_launch"))
          .status)
    cr_skip_test("one launch needs a Hopper GPU");
  expect_every_router_valid("cuda");
}

/* Both have one reference, in which the router's weight comes after w2 even for DeepSeek-V4. */
static void expect_both_strategies_unquantized(const char *backend) {
  static const char *const asks[] = {"--precision=unquantized", "--compute=fp16"};
  const struct temporary layer = layer_file("256,128,4,2,9");
  for (int i = 0; i < LENGTH_OF(asks); i++) {
    outcome = run_to_status(0, WORDS("validate", "--backend", backend, "--format=tsv", "--cases",
                                     layer.path, "--like=v4pro", asks[i],
                                     "--config=strategy=staged", "--config=strategy=one_launch"));
    EXPECT_CELL(outcome.out, 0, "status", "ok");
    EXPECT_CELL(outcome.out, 1, "status", "ok");
    cr_expect(number(1, "error") < number(0, "error") && number(0, "error") < 7e-3, "%s",
              outcome.out);
  }
  unlink(layer.path);
}

Test(layer_command, both_strategies_run_unquantized_on_the_cpu) {
  expect_both_strategies_unquantized("cpu");
}

Test(layer_command, both_strategies_run_unquantized_on_the_gpu) {
  skip_without_gpu();
  if (run_moegemm(
          WORDS("explain", "--only=qwen30b-1", "--compute=bf16", "--config=strategy=one_launch"))
          .status)
    cr_skip_test("one launch needs a Hopper GPU");
  expect_both_strategies_unquantized("cuda");
}

Test(layer_command, the_tuner_races_both_strategies_and_its_cache_keeps_either) {
  const struct temporary cache = temporary_file(""), layer = layer_file("128,64,4,2,3");
  for (int i = 0; i < 2; i++) {
    const char *strategy = i ? "staged" : "one_launch";
    const char *pin = i ? "--config=strategy=staged" : "--config=strategy=one_launch";
    unlink(cache.path);
    run_to_status(0, WORDS("tune", "--backend=cpu", "--cases", layer.path, "--precision=fastest",
                           pin, "--cache", cache.path));
    outcome = run_to_status(0, WORDS("explain", "--all", "--backend=cpu", "--format=tsv", "--cases",
                                     layer.path, "--precision=fastest", "--cache", cache.path));
    EXPECT_CELL(outcome.out, 0, "strategy", strategy);
    EXPECT_CELL(outcome.out, 0, "verdict", "chosen: the tuning cache measured it fastest");
  }
  outcome = run_to_status(0, WORDS("tune", "--backend=cpu", "--format=tsv", "--all", "--cases",
                                   layer.path, "--precision=fastest", "--cache", cache.path));
  unlink(cache.path);
  unlink(layer.path);
  EXPECT_CELL(outcome.out, 1, "config", "strategy=one_launch");
  cr_expect_gt(number(1, "us"), 0);
}

Test(layer_command, both_forms_take_both_inputs) {
  for (int i = 0; i < 4; i++) {
    const char *form = i % 2 ? "masked" : "routed";
    outcome = run_to_status(0, WORDS("validate", "--format=tsv", "--only=qwen30b-32", "--form",
                                     form, "--input", i / 2 ? "e4m3" : "bf16", "--like=gptoss",
                                     "--output", i / 2 ? "fp16" : "bf16"));
    EXPECT_CELL(outcome.out, 0, "form", form);
    EXPECT_CELL(outcome.out, 0, "status", "ok");
  }
}

Test(layer_command, the_stages_add_up_to_the_layer) {
  static const char *const stages[] = {"dispatch_us", "w13_us", "activation_us", "w2_us",
                                       "combine_us"};
  outcome = run_to_status(0, WORDS("bench", "--format=tsv", "--only=qwen30b-2048"));
  const double us = number(0, "us");
  double sum = 0;
  for (int i = 0; i < LENGTH_OF(stages); i++)
    if (strcmp(stages[i], "activation_us") != 0 || number(0, "fuse") == 0)
      sum += number(0, stages[i]);
  cr_expect_float_eq(sum / us, 1, 0.01);
  const double operations = 6 * number(0, "rows") * number(0, "hidden") * number(0, "intermediate");
  cr_expect_float_eq(number(0, "tflops") * us * 1e6 / operations, 1, 0.05);
  cr_expect_float_eq(number(0, "gbps") * us / 1e3 / number(0, "megabytes"), 1, 0.05);

  outcome = run_to_status(0, WORDS("bench", "--format=tsv", "--only=qwen30b-1", "--no-stages"));
  EXPECT_CELL(outcome.out, 0, "w2_us", "-");
  cr_expect(isfinite(number(0, "us")));
}

/* The whole run, and then each prefix: one is negative, one too short, and one too long. */
static void time_noisily(const struct call *calls, int count, struct timing_method method,
                         double *us) {
  static const double times[] = {100, -2, 60, 55, 104};
  cr_assert(calls && count == LENGTH_OF(times));
  for (int i = 0; i < count * method.rounds; i++)
    us[i] = times[i / method.rounds];
}

Test(layer_command, noise_makes_no_stage_time_negative) {
  struct fixture fixture;
  const struct temporary file = layer_file("32,32,2,1,3");
  open_fixture(&fixture, WORDS("bench", "--backend=cpu", "--format=tsv", "--cases", file.path));
  remove(file.path);
  struct device noisy = *fixture.host.device;
  noisy.time_rounds = time_noisily;
  fixture.host.device = &noisy;
  outcome = run_in_process(&fixture, run_bench);
  close_fixture(&fixture);
  EXPECT_CELL(outcome.out, 0, "dispatch_us", "0.0");
  EXPECT_CELL(outcome.out, 0, "w13_us", "60.0");
  EXPECT_CELL(outcome.out, 0, "activation_us", "0.0");
  EXPECT_CELL(outcome.out, 0, "w2_us", "40.0");
  EXPECT_CELL(outcome.out, 0, "combine_us", "0.0");
}

Test(layer_command, a_refused_variant_does_not_stop_the_others) {
  outcome = run_to_status(0, WORDS("bench", "--format=tsv", "--only=qwen30b-1",
                                   "--config=w2.no_such_key=1", "--config=fuse=0"));
  EXPECT_IN(outcome.err, "qwen30b-1 with w2.no_such_key=1 is refused");
  EXPECT_CELL(outcome.out, 0, "status", "refused");
  EXPECT_CELL(outcome.out, 1, "status", "ok");
}

Test(layer_command, plain_bench_ends_with_a_layer_only_in_a_table, .timeout = 300) {
  outcome = run_to_status(0, WORDS("bench", "--backend=cpu"));
  const char *last = strstr(outcome.out, "\nv4pro-ep8-2048 ");
  cr_assert_not_null(last, "%s", outcome.out);
  cr_expect_str_eq(strchr(last + 1, '\n'), "\n");

  struct options options;
  struct case_list list = {0};
  struct failure failure;
  cr_assert(parse_options(WORDS("bench", "--format=json"), &options, &failure));
  cr_assert(load_closing_cases(&options, &list, &failure));
  cr_expect_eq(list.count, 0);
}

Test(layer_command, explain_gives_the_config_that_pins_its_plan) {
  outcome =
      run_to_status(0, WORDS("explain", "--device=h100", "--format=tsv", "--only=v4pro-8192"));
  EXPECT_CELL(outcome.out, 0, "tokens", "8192");
  EXPECT_IN(tsv_cell(outcome.out, 0, "w13_kernel").text, "sm90");
  cr_expect_gt(number(0, "workspace_mb"), 0);
  const struct cell config = tsv_cell(outcome.out, 0, "full_config");
  outcome = run_to_status(0, WORDS("explain", "--device=h100", "--format=tsv", "--only=v4pro-8192",
                                   "--config", config.text));
  EXPECT_CELL(outcome.out, 0, "full_config", config.text);
}

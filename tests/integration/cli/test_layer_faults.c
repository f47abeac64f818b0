/* The mistakes that a layer can make have to fail. The library's table is wrapped to make them. */
#include <unistd.h>

#include "commands/commands.h"
#include "support.h"

enum { HIDDEN = 256, INTERMEDIATE = 256, EXPERTS = 8, TOP_K = 6, TOKENS = 20 };
enum { VICTIM = 13 }; /* The token that the narrow faults strike. */

static struct fixture fixture;
static moegemm_api faulty_api;

/* A fault sets some of these. */
static void (*spoil_desc)(moegemm_layer_desc *desc);
static void (*spoil_args)(moegemm_layer_args *args);
static void (*spoil_output)(uint16_t *output);

static moegemm_status plan_wrongly(const moegemm_context *context, const moegemm_layer_desc *desc,
                                   moegemm_layer_plan **plan, moegemm_error *error) {
  moegemm_layer_desc spoiled = *desc;
  if (spoil_desc)
    spoil_desc(&spoiled);
  return open_library()->plan_layer(context, &spoiled, plan, error);
}

static moegemm_status run_wrongly(const moegemm_layer_plan *plan, const moegemm_layer_args *args,
                                  moegemm_error *error) {
  moegemm_layer_args spoiled = *args;
  if (spoil_args)
    spoil_args(&spoiled);
  const moegemm_status status = open_library()->run_layer(plan, &spoiled, error);
  if (spoil_output)
    spoil_output(args->output);
  return status;
}

static struct outcome run_like(const char *model, const struct format_words *format,
                               bool (*command)(const struct host *, const struct case_list *)) {
  char shape[64];
  snprintf(shape, sizeof shape, "%d,%d,%d,%d,%d", HIDDEN, INTERMEDIATE, EXPERTS, TOP_K, TOKENS);
  const struct temporary file = layer_file(shape);
  open_fixture(&fixture,
               WORDS("validate", "--backend=cpu", "--format=tsv", "--cases", file.path, "--like",
                     model, "--input", layer_input(format), FORMAT_WORDS(format)));
  unlink(file.path);
  faulty_api = *fixture.host.api;
  faulty_api.plan_layer = plan_wrongly;
  faulty_api.run_layer = run_wrongly;
  fixture.host.api = &faulty_api;
  const struct outcome outcome = run_in_process(&fixture, command);
  close_fixture(&fixture);
  return outcome;
}

static void expect_failure_in(const struct format_words *format, const char *model,
                              const char *message) {
  const struct outcome outcome = run_like(model, format, run_validate);
  cr_expect_neq(outcome.status, 0, "%s", outcome.out);
  EXPECT_CELL(outcome.out, 0, "status", "WRONG");
  EXPECT_IN(outcome.err, message);
}

/* In every format with quantized inputs, and in the first two with 16 bits. */
static void expect_failure(const char *model, const char *message) {
  for (int i = 0; i < QUANTIZED_FORMATS + 2; i++)
    if (FORMATS[i].in_layers)
      expect_failure_in(&FORMATS[i], model, message);
}

Test(layer_faults, the_wrapper_alone_passes) {
  for (int i = 0; i < PLAIN_FORMATS; i++)
    cr_expect_eq(run_like("v4pro", &FORMATS[i], run_validate).status, 0);
  cr_expect_eq(run_like("v4pro", &FORMATS[QUANTIZED_FORMATS], run_validate).status, 0);
}

static void take_the_other_gate_order(moegemm_layer_desc *desc) {
  desc->gate_order = !desc->gate_order;
}

Test(layer_faults, another_gate_order_fails) {
  spoil_desc = take_the_other_gate_order;
  expect_failure("v4pro", "mismatch with FP64 at token");
}

static void swap_halves(void *to, const void *from, size_t total_bytes) {
  const size_t half = total_bytes / EXPERTS / 2;
  for (size_t i = 0; i < total_bytes / half; i++)
    memcpy((char *)to + i * half, (const char *)from + (i ^ 1) * half, half);
}

/* Of weights with FP32 scales per 128x128. */
static void swap_gate_and_up(moegemm_layer_args *args) {
  _Alignas(256) static uint8_t weights[EXPERTS][2 * INTERMEDIATE][HIDDEN];
  static float scales[EXPERTS][2 * INTERMEDIATE / USUAL_GROUP][HIDDEN / USUAL_GROUP];
  swap_halves(weights, args->w13.data, sizeof weights);
  swap_halves(scales, args->w13.scales, sizeof scales);
  args->w13 = (moegemm_expert_weights){.data = weights, .scales = scales};
}

Test(layer_faults, a_swapped_gate_and_up_fails) {
  spoil_args = swap_gate_and_up;
  expect_failure_in(&FORMATS[0], "v3", "mismatch with FP64 at token");
  expect_failure_in(&FORMATS[0], "v4pro", "mismatch with FP64 at token");
  expect_failure_in(&FORMATS[2], "v3", "mismatch with FP64 at token");
}

static void lift_the_clamp(moegemm_layer_desc *desc) {
  desc->activation_limit = 1e4f;
}

Test(layer_faults, a_missing_clamp_fails) {
  spoil_desc = lift_the_clamp;
  expect_failure("v4pro", "mismatch with FP64 at token");
  expect_failure("gptoss", "mismatch with FP64 at token");
  expect_failure("k3", "mismatch with FP64 at token");
}

static void take_silu(moegemm_layer_desc *desc) {
  desc->activation = MOEGEMM_ACTIVATION_SILU;
  desc->activation_limit = desc->activation_up_limit = 0;
}

Test(layer_faults, another_activation_fails) {
  spoil_desc = take_silu;
  expect_failure("gemma4", "mismatch with FP64 at token");
  expect_failure("nemotron", "mismatch with FP64 at token");
  expect_failure("k3", "mismatch with FP64 at token");
}

static void drop_up_parameters(moegemm_layer_desc *desc) {
  desc->activation_up_limit = desc->activation_offset = 0;
}

Test(layer_faults, a_missing_limit_or_offset_of_up_fails) {
  spoil_desc = drop_up_parameters;
  expect_failure("k3", "mismatch with FP64 at token");
  expect_failure("minimax-m3", "mismatch with FP64 at token");
}

/* The least that can be dropped: the lightest expert of one token. */
static void drop_an_expert(moegemm_layer_args *args) {
  static int32_t ids[TOKENS][TOP_K];
  const float (*weights)[TOP_K] = args->topk_weights;
  int lightest = 0;
  for (int i = 1; i < TOP_K; i++)
    if (weights[VICTIM][i] < weights[VICTIM][lightest])
      lightest = i;
  memcpy(ids, args->topk_ids, sizeof ids);
  ids[VICTIM][lightest] = -1;
  args->topk_ids = ids;
}

Test(layer_faults, a_dropped_expert_fails) {
  spoil_args = drop_an_expert;
  expect_failure("v3", "at token 13, column");
  expect_failure("v4pro", "at token 13, column");
}

static void drop_bias13(moegemm_layer_args *args) {
  args->w13.bias = NULL;
}

static void drop_bias2(moegemm_layer_args *args) {
  args->w2.bias = NULL;
}

Test(layer_faults, a_missing_bias_fails) {
  spoil_args = drop_bias13;
  expect_failure("gptoss", "mismatch with FP64 at token");
  spoil_args = drop_bias2;
  expect_failure("gptoss", "mismatch with FP64 at token");
}

static void weigh_after_w2(moegemm_layer_desc *desc) {
  desc->weighting = MOEGEMM_WEIGHT_AFTER_W2;
}

Test(layer_faults, quantizing_at_another_point_fails) {
  spoil_desc = weigh_after_w2;
  for (int i = 0; i < QUANTIZED_FORMATS; i++)
    if (FORMATS[i].in_layers)
      expect_failure_in(&FORMATS[i], "v4pro", "mismatch with FP64 at token");
}

static void quantize(moegemm_layer_desc *desc) {
  desc->precision = MOEGEMM_PRECISION_QUANTIZED;
}

/* Such a plan needs another workspace. */
static void lend_a_workspace(moegemm_layer_args *args) {
  _Alignas(256) static char workspace[1 << 22];
  args->workspace = workspace;
  args->workspace_bytes = sizeof workspace;
}

Test(layer_faults, quantizing_16_bit_inputs_fails_even_to_int8) {
  spoil_desc = quantize;
  spoil_args = lend_a_workspace;
  const struct format_words fp8 = {"fp8", "-", "128x128", "-", "fp32", true, "bf16"};
  const struct format_words int8 = {"int8", "-", "channel", "-", "fp32", true, "fp16"};
  expect_failure_in(&fp8, "v3", "mismatch with FP64 at token");
  expect_failure_in(&int8, "v3", "mismatch with FP64 at token");
}

static void write_one_nan(uint16_t *output) {
  output[VICTIM * HIDDEN + 5] = BF16_NAN;
}

Test(layer_faults, nan_fails_and_gets_no_time) {
  spoil_output = write_one_nan;
  expect_failure("v3", "at token 13, column 5: got nan");
  const struct outcome outcome = run_like("v3", FORMATS, run_bench);
  cr_expect_neq(outcome.status, 0);
  EXPECT_CELL(outcome.out, 0, "us", "-");
  EXPECT_CELL(outcome.out, 0, "w13_us", "-");
}

static void write_past_the_end(uint16_t *output) {
  output[TOKENS * HIDDEN + 1] = 0;
}

Test(layer_faults, a_write_past_the_last_token_fails) {
  spoil_output = write_past_the_end;
  expect_failure("v3", "row 20, column 1, which is past the last token");
}

#include <stdarg.h>

#include "commands/commands.h"
#include "cublaslt/cublaslt.h"
#include "text/report.h"

static const struct choice TYPES[] = {{"e4m3", MOEGEMM_TYPE_E4M3},   {"int8", MOEGEMM_TYPE_INT8},
                                      {"mxfp4", MOEGEMM_TYPE_MXFP4}, {"fp32", MOEGEMM_TYPE_FP32},
                                      {"bf16", MOEGEMM_TYPE_BF16},   {"fp16", MOEGEMM_TYPE_FP16},
                                      {"e8m0", MOEGEMM_TYPE_E8M0},   {NULL, 0}};
static const struct choice SIZES[] = {{"32", 32}, {"64", 64}, {"128", 128}, {NULL, 0}};
static const struct choice GROUPS[] = {{"16", 16},
                                       {"32", 32},
                                       {"64", 64},
                                       {"128", 128},
                                       {"token", MOEGEMM_WHOLE},
                                       {"tensor", MOEGEMM_PER_TENSOR},
                                       {NULL, 0}};
/* These are read as --weight-block is, so their values only tell them apart. */
static const struct choice BLOCKS[] = {{"1x32", 0},    {"1x128", 1},  {"64x64", 2}, {"128x128", 3},
                                       {"channel", 4}, {"expert", 5}, {NULL, 0}};

static const struct choice ACTIVATIONS[] = {{"silu", MOEGEMM_ACTIVATION_SILU},
                                            {"clamped-silu", MOEGEMM_ACTIVATION_CLAMPED_SILU},
                                            {"gpt-oss", MOEGEMM_ACTIVATION_GPT_OSS},
                                            {"capped-silu", MOEGEMM_ACTIVATION_CAPPED_SILU},
                                            {"gelu", MOEGEMM_ACTIVATION_GELU},
                                            {"gelu-tanh", MOEGEMM_ACTIVATION_GELU_TANH},
                                            {"squared-relu", MOEGEMM_ACTIVATION_SQUARED_RELU},
                                            {"situ", MOEGEMM_ACTIVATION_SITU},
                                            {NULL, 0}};

enum { LIST_BYTES = 256 };

PRINTF_LIKE(3)
static void report_property(struct report *report, const char *name, const char *format, ...) {
  char value[sizeof(struct failure)];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(value, sizeof value, format, arguments);
  va_end(arguments);
  put_text(report, "property", 19, name);
  put_text(report, "value", 0, value);
  end_row(report);
}

static void report_library(struct report *report, const moegemm_api *api) {
  char backends[LIST_BYTES] = "";
  for (const struct choice *backend = BACKENDS; backend->word; backend++)
    if (api->backends >> backend->value & 1)
      append_item(backends, sizeof backends, ", ", "%s", backend->word);
  report_property(report, "version", "%s", api->version);
  report_property(report, "api", "%d.%d", api->major, api->minor);
  report_property(report, "backends", "%s", backends);
}

static void report_device(struct report *report, const moegemm_context_info *info) {
  report_property(report, "backend", "%s", word_for(BACKENDS, info->backend));
  report_property(report, "device", "%s", info->device_name);
  report_property(report, "profile", "%s", info->profile);
  if (info->backend != MOEGEMM_BACKEND_CUDA)
    return;
  report_property(report, "compute_capability", "%d.%d", info->compute_capability / 10,
                  info->compute_capability % 10);
  report_property(report, "sms", "%d", info->sm_count);
  report_property(report, "usable_sms", "%d", info->usable_sms);
  report_property(report, "memory_gbps", "%.0f", info->memory_gbps);
  report_property(report, "fp8_tflops", "%.0f", info->fp8_tflops);
}

static void report_cublaslt(struct report *report) {
  struct failure failure;
  const struct cublaslt *cublaslt = open_cublaslt(&failure);
  if (cublaslt)
    report_property(report, "cublaslt", "%s", cublaslt->version);
  else
    report_property(report, "cublaslt", "not available: %s", failure.text);
}

/* A small GEMM and a small layer, one field of which is varied at a time. */
struct probes {
  moegemm_gemm_desc gemm;
  moegemm_layer_desc layer;
};

struct question {
  const char *name;
  int32_t *field; /* Of the probes. NULL for both sides of the GEMM's weight block. */
  const struct choice *choices;
  enum case_kind kind;
  moegemm_type weight_type;
};

static void set_weight_block(moegemm_gemm_desc *desc, const char *block) {
  struct operand_format format = {.weight_type = desc->weight_type};
  struct failure failure;
  if (!complete_format(&format, NULL, block, &failure))
    die("%s", failure.text);
  DESCRIBE_FORMAT(&format, desc);
}

static enum support ask(const struct host *host, const struct question *question,
                        const struct choice *choice, struct probes *probes) {
  const moegemm_gemm_desc gemm = probe_problem();
  *probes = (struct probes){
      gemm, {sizeof probes->layer, gemm.experts, gemm.k, gemm.n, .max_tokens = gemm.max_rows}};
  probes->gemm.weight_type = probes->layer.weight_type = question->weight_type;
  if (question->field)
    *question->field = choice->value;
  else
    set_weight_block(&probes->gemm, choice->word);
  if (probes->gemm.input_type == MOEGEMM_TYPE_INT8 || probes->layer.input_type == MOEGEMM_TYPE_INT8)
    probes->gemm.weight_type = probes->layer.weight_type = MOEGEMM_TYPE_INT8;
  probes->layer.top_k = probes->layer.form == MOEGEMM_LAYER_ROUTED ? 2 : 0;
  return question->kind == LAYER_CASES ? support_of_layer(host, &probes->layer)
                                       : support_of_gemm(host, &probes->gemm, NULL);
}

static void report_answers(struct report *report, const struct host *host,
                           const struct question *question, struct probes *probes) {
  char supported[LIST_BYTES] = "";
  for (const struct choice *choice = question->choices; choice->word; choice++) {
    const bool is_alias = word_for(question->choices, choice->value) != choice->word;
    const enum support support = is_alias ? UNSUPPORTED : ask(host, question, choice, probes);
    if (support != UNSUPPORTED)
      append_item(supported, sizeof supported, ", ", "%s%s", choice->word,
                  support == PORTABLE_KERNEL ? " (portable)" : "");
  }
  report_property(report, question->name, "%s", *supported ? supported : "none");
}

/* Asks the library about each value in turn, so that the answer cannot go out of date. */
static void report_support(struct report *report, const struct host *host) {
  const moegemm_type fp8 = MOEGEMM_TYPE_E4M3, int8 = MOEGEMM_TYPE_INT8, mxfp4 = MOEGEMM_TYPE_MXFP4;
  struct probes probes;
  const struct question questions[] = {
      {"layouts", &probes.gemm.layout, LAYOUTS, GEMM_CASES, fp8},
      {"input_types", &probes.gemm.input_type, TYPES, GEMM_CASES, fp8},
      {"weight_types", &probes.gemm.weight_type, TYPES, GEMM_CASES, fp8},
      {"output_types", &probes.gemm.output_type, TYPES, GEMM_CASES, fp8},
      {"input_scale_types", &probes.gemm.input_scale_type, TYPES, GEMM_CASES, fp8},
      {"weight_scale_types", &probes.gemm.weight_scale_type, TYPES, GEMM_CASES, fp8},
      {"input_groups", &probes.gemm.input_group, GROUPS, GEMM_CASES, fp8},
      {"weight_blocks", NULL, BLOCKS, GEMM_CASES, fp8},
      {"weight_blocks_n", &probes.gemm.weight_block_n, SIZES, GEMM_CASES, fp8},
      {"weight_blocks_k", &probes.gemm.weight_block_k, SIZES, GEMM_CASES, fp8},
      {"int8_input_groups", &probes.gemm.input_group, GROUPS, GEMM_CASES, int8},
      {"int8_weight_blocks", NULL, BLOCKS, GEMM_CASES, int8},
      {"mxfp4_input_groups", &probes.gemm.input_group, GROUPS, GEMM_CASES, mxfp4},
      {"layer_forms", &probes.layer.form, LAYER_FORMS, LAYER_CASES, fp8},
      {"layer_activations", &probes.layer.activation, ACTIVATIONS, LAYER_CASES, fp8},
      {"layer_gate_orders", &probes.layer.gate_order, GATE_ORDERS, LAYER_CASES, fp8},
      {"layer_input_types", &probes.layer.input_type, TYPES, LAYER_CASES, fp8},
      {"layer_weight_types", &probes.layer.weight_type, TYPES, LAYER_CASES, fp8},
      {"layer_input_groups", &probes.layer.input_group, GROUPS, LAYER_CASES, fp8},
  };
  for (int i = 0; i < LENGTH_OF(questions); i++)
    report_answers(report, host, &questions[i], &probes);
}

bool run_info(const struct host *host) {
  struct report report = {stdout, .format = (enum report_format)host->options->format};
  report_library(&report, host->api);
  report_device(&report, &host->info);
  if (on_gpu(host) && host->device)
    report_cublaslt(&report);
  report_support(&report, host);
  end_report(&report);
  return true;
}

#include <stdarg.h>

#include "commands/commands.h"
#include "cublaslt/cublaslt.h"
#include "text/report.h"

static const struct choice SIZES[] = CHOICES({"32", 32}, {"64", 64}, {"128", 128});
static const struct choice GROUPS[] =
    CHOICES({"16", 16}, {"32", 32}, {"64", 64}, {"128", 128}, {"token", MOEGEMM_WHOLE},
            {"tensor", MOEGEMM_PER_TENSOR});
/* These are read as --weight-block is, so their values only tell them apart. */
static const struct choice BLOCKS[] =
    CHOICES({"1x32", 0}, {"1x128", 1}, {"64x64", 2}, {"128x128", 3}, {"channel", 4}, {"expert", 5});

static const struct choice ACTIVATIONS[] = CHOICES(
    {"silu", MOEGEMM_ACTIVATION_SILU}, {"clamped-silu", MOEGEMM_ACTIVATION_CLAMPED_SILU},
    {"gpt-oss", MOEGEMM_ACTIVATION_GPT_OSS}, {"capped-silu", MOEGEMM_ACTIVATION_CAPPED_SILU},
    {"gelu", MOEGEMM_ACTIVATION_GELU}, {"gelu-tanh", MOEGEMM_ACTIVATION_GELU_TANH},
    {"squared-relu", MOEGEMM_ACTIVATION_SQUARED_RELU}, {"situ", MOEGEMM_ACTIVATION_SITU});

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
  report_property(report, "cublaslt", "%s%s",
                  cublaslt ? "" : "not available: ", cublaslt ? cublaslt->version : failure.text);
}

/* A small GEMM and a small layer, one field of which is varied at a time. */
struct probes {
  moegemm_gemm_desc gemm;
  moegemm_layer_desc layer;
};

#define OF_GEMM(field) offsetof(struct probes, gemm.field)
#define OF_LAYER(field) offsetof(struct probes, layer.field)

static const struct question {
  const char *name;
  size_t field;
  const struct choice *choices;
  int32_t weights;
} QUESTIONS[] = {
    {"layouts", OF_GEMM(layout), LAYOUTS, FP8},
    {"input_types", OF_GEMM(input_type), TYPES, FP8},
    {"weight_types", OF_GEMM(weight_type), TYPES, FP8},
    {"output_types", OF_GEMM(output_type), TYPES, FP8},
    {"input_scale_types", OF_GEMM(input_scale_type), TYPES, FP8},
    {"weight_scale_types", OF_GEMM(weight_scale_type), TYPES, FP8},
    {"input_groups", OF_GEMM(input_group), GROUPS, FP8},
    {"weight_blocks", OF_GEMM(weight_block_k), BLOCKS, FP8},
    {"weight_blocks_n", OF_GEMM(weight_block_n), SIZES, FP8},
    {"weight_blocks_k", OF_GEMM(weight_block_k), SIZES, FP8},
    {"int8_input_groups", OF_GEMM(input_group), GROUPS, INT8},
    {"int8_weight_blocks", OF_GEMM(weight_block_k), BLOCKS, INT8},
    {"mxfp4_input_groups", OF_GEMM(input_group), GROUPS, MXFP4},
    {"layer_forms", OF_LAYER(form), LAYER_FORMS, FP8},
    {"layer_activations", OF_LAYER(activation), ACTIVATIONS, FP8},
    {"layer_gate_orders", OF_LAYER(gate_order), GATE_ORDERS, FP8},
    {"layer_input_types", OF_LAYER(input_type), TYPES, FP8},
    {"layer_weight_types", OF_LAYER(weight_type), TYPES, FP8},
    {"layer_input_groups", OF_LAYER(input_group), GROUPS, FP8},
};

static enum support ask(const struct host *host, const struct question *question,
                        const struct choice *choice) {
  const moegemm_gemm_desc gemm = probe_problem();
  struct probes probes = {gemm,
                          {sizeof probes.layer, gemm.experts, gemm.k, gemm.n,
                           .max_tokens = gemm.max_rows, .precision = MOEGEMM_PRECISION_FASTEST}};
  struct operand_format format = {.weights = question->weights};
  const char *block = question->choices == BLOCKS ? choice->word : NULL;
  complete_format(&format, NULL, block, true, &(struct failure){0});
  probes.gemm.weight_type = format.weight_type;
  if (block)
    DESCRIBE_FORMAT(&format, &probes.gemm);
  else
    *(int32_t *)((char *)&probes + question->field) = choice->value;
  if (probes.gemm.input_type == MOEGEMM_TYPE_INT8 || probes.layer.input_type == MOEGEMM_TYPE_INT8)
    probes.gemm.weight_type = probes.layer.weight_type = MOEGEMM_TYPE_INT8;
  probes.layer.top_k = probes.layer.form == MOEGEMM_LAYER_ROUTED ? 2 : 0;
  return question->field < sizeof gemm ? support_of_gemm(host, &probes.gemm, NULL)
                                       : support_of_layer(host, &probes.layer);
}

/* Asks the library about each value in turn, so that the answer cannot go out of date. */
static void report_answers(struct report *report, const struct host *host,
                           const struct question *question) {
  char supported[LIST_BYTES] = "";
  for (const struct choice *choice = question->choices; choice->word; choice++) {
    const bool is_alias = word_for(question->choices, choice->value) != choice->word;
    const enum support support = is_alias ? UNSUPPORTED : ask(host, question, choice);
    if (support != UNSUPPORTED)
      append_item(supported, sizeof supported, ", ", "%s%s", choice->word,
                  support == PORTABLE_KERNEL ? " (portable)" : "");
  }
  report_property(report, question->name, "%s", *supported ? supported : "none");
}

bool run_info(const struct host *host) {
  struct report report = {stdout, .format = (enum report_format)host->options->format};
  report_library(&report, host->api);
  report_device(&report, &host->info);
  if (on_gpu(host) && host->device)
    report_cublaslt(&report);
  for (int i = 0; i < LENGTH_OF(QUESTIONS); i++)
    report_answers(&report, host, &QUESTIONS[i]);
  end_report(&report);
  return true;
}

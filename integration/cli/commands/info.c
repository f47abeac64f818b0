#include <stdarg.h>
#include <string.h>

#include "commands/commands.h"
#include "cublaslt/cublaslt.h"
#include "text/report.h"

static const struct column COLUMNS[] = {
    {"property", CELL_TEXT, 18, false},
    {"value", CELL_TEXT, 0, false},
};

static const struct choice TYPES[] = {{"e4m3", MOEGEMM_TYPE_E4M3},
                                      {"bf16", MOEGEMM_TYPE_BF16},
                                      {"fp16", MOEGEMM_TYPE_FP16},
                                      {"fp32", MOEGEMM_TYPE_FP32},
                                      {NULL, 0}};
static const struct choice GROUPS[] = {{"32", 32}, {"64", 64}, {"128", 128}, {NULL, 0}};

static const struct choice ACTIVATIONS[] = {{"silu", MOEGEMM_ACTIVATION_SILU},
                                            {"clamped-silu", MOEGEMM_ACTIVATION_CLAMPED_SILU},
                                            {"gpt-oss", MOEGEMM_ACTIVATION_GPT_OSS},
                                            {NULL, 0}};

struct word_list {
  char text[256];
};

static void append_word(struct word_list *list, const char *word) {
  const size_t used = strlen(list->text);
  snprintf(list->text + used, sizeof list->text - used, "%s%s", used ? ", " : "", word);
}

PRINTF_LIKE(3)
static void report_property(struct report *report, const char *name, const char *format, ...) {
  char value[sizeof(struct failure)];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(value, sizeof value, format, arguments);
  va_end(arguments);
  report_text(report, name);
  report_text(report, value);
}

static void report_library(struct report *report, const moegemm_api *api) {
  struct word_list backends = {""};
  for (const struct choice *backend = BACKENDS; backend->word; backend++)
    if (api->backends >> backend->value & 1)
      append_word(&backends, backend->word);
  report_property(report, "version", "%s", api->version);
  report_property(report, "api", "%d.%d", api->major, api->minor);
  report_property(report, "backends", "%s", backends.text);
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

static struct probes fresh_probes(void) {
  const moegemm_gemm_desc gemm = probe_problem();
  return (struct probes){gemm,
                         {.struct_size = sizeof(moegemm_layer_desc),
                          .experts = gemm.experts,
                          .hidden = gemm.k,
                          .intermediate = gemm.n,
                          .max_tokens = gemm.max_rows}};
}

static bool supports_layer(const struct host *host, moegemm_layer_desc desc) {
  moegemm_layer_info info = {.struct_size = sizeof info};
  desc.top_k = desc.form == MOEGEMM_LAYER_ROUTED ? 2 : 0;
  return host->api->query_layer(host->context, &desc, &info, NULL) == MOEGEMM_OK;
}

/* Asks the library about each value in turn, so that the answer cannot go out of date. */
static void report_support(struct report *report, const struct host *host) {
  struct probes probes;
  const struct {
    const char *name;
    int32_t *field;
    const struct choice *choices;
    enum case_kind kind;
  } questions[] = {
      {"layouts", &probes.gemm.layout, LAYOUTS, GEMM_CASES},
      {"input_types", &probes.gemm.input_type, TYPES, GEMM_CASES},
      {"weight_types", &probes.gemm.weight_type, TYPES, GEMM_CASES},
      {"output_types", &probes.gemm.output_type, TYPES, GEMM_CASES},
      {"input_scale_types", &probes.gemm.input_scale_type, TYPES, GEMM_CASES},
      {"weight_scale_types", &probes.gemm.weight_scale_type, TYPES, GEMM_CASES},
      {"input_groups", &probes.gemm.input_group, GROUPS, GEMM_CASES},
      {"weight_blocks_n", &probes.gemm.weight_block_n, GROUPS, GEMM_CASES},
      {"weight_blocks_k", &probes.gemm.weight_block_k, GROUPS, GEMM_CASES},
      {"layer_forms", &probes.layer.form, LAYER_FORMS, LAYER_CASES},
      {"layer_activations", &probes.layer.activation, ACTIVATIONS, LAYER_CASES},
      {"layer_input_types", &probes.layer.input_type, TYPES, LAYER_CASES},
  };
  for (int i = 0; i < LENGTH_OF(questions); i++) {
    struct word_list supported = {""};
    for (const struct choice *choice = questions[i].choices; choice->word; choice++) {
      const bool is_alias = word_for(questions[i].choices, choice->value) != choice->word;
      probes = fresh_probes();
      *questions[i].field = choice->value;
      if (!is_alias && (questions[i].kind == LAYER_CASES ? supports_layer(host, probes.layer)
                                                         : supports(host, &probes.gemm, NULL)))
        append_word(&supported, choice->word);
    }
    report_property(report, questions[i].name, "%s", *supported.text ? supported.text : "none");
  }
}

bool run_info(const struct host *host) {
  struct report report = {.file = stdout,
                          .format = (enum report_format)host->options->format,
                          .columns = COLUMNS,
                          .column_count = LENGTH_OF(COLUMNS)};
  begin_report(&report);
  report_library(&report, host->api);
  report_device(&report, &host->info);
  if (on_gpu(host) && host->device)
    report_cublaslt(&report);
  report_support(&report, host);
  end_report(&report);
  return true;
}

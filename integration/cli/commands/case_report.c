#include "commands/case_report.h"

enum { STAGE_LIST_WIDTH = sizeof "route,dispatch,reorder,w13,activation,w2,combine" - 1 };

static int widened(int width, const char *text) {
  return (int)larger(width, (int64_t)strlen(text));
}

static int width_if(bool in_tables, int width) {
  return in_tables ? width : DETAIL;
}

struct case_report begin_case_report(const struct host *host, const struct case_list *list,
                                     bool with_shape) {
  struct case_report report = {{stdout, .format = (enum report_format)host->options->format},
                               host,
                               list,
                               .with_shape = with_shape};
  for (int i = 0; i < list->count; i++) {
    report.name_width = widened(report.name_width, list->cases[i].name);
    report.layout_width =
        widened(report.layout_width, word_for(LAYOUTS, list->cases[i].gemm.layout));
  }
  note("device: %s", host->info.device_name);
  return report;
}

/* A table has the weights' type, and of the rest only what an option or a model changed. */
static void put_format(struct report *row, const struct options *options) {
  const struct operand_format *format = &options->operands;
  const bool fixed = has_fixed_scales(format), outliers = format->outlier_period;
  const bool quantized = !has_16_bits(format->input_type);
  const struct size_text group = spell_input_group(format);
  const bool usual_block =
      fixed || (format->weight_block_n == USUAL_GROUP && format->weight_block_k == USUAL_GROUP);
  put_text(row, "weights", 0, word_for(WEIGHTS, format->weights));
  put_text(row, "compute", width_if(!quantized, 0), word_for(TYPES, format->input_type));
  put_text(row, "input_group",
           width_if(options->input_group || (quantized && format->input_group != USUAL_GROUP), 0),
           quantized ? group.text : NULL);
  put_text(row, "weight_block", width_if(options->weight_block || !usual_block, 0),
           spell_weight_block(format).text);
  put_text(row, "input_scales", width_if(has_narrow_input_scales(format), 0),
           quantized ? word_for(TYPES, format->input_scale_type) : NULL);
  put_text(row, "weight_scales",
           width_if(format->weight_scale_type != MOEGEMM_TYPE_FP32 && !fixed, 0),
           word_for(TYPES, format->weight_scale_type));
  put_formatted(row, "outliers", width_if(outliers, 0), "%.0f",
                outliers ? (double)format->outlier_period : NAN);
}

static void put_gemm(struct case_report *report, const struct gemm_case *gemm) {
  const bool shape = report->with_shape;
  struct report *row = &report->report;
  put_text(row, "layout", width_if(shape, report->layout_width), word_for(LAYOUTS, gemm->layout));
  put_integer(row, "experts", width_if(shape, 0), gemm->experts);
  put_integer(row, "m", width_if(shape, 6), total_rows(gemm));
  put_integer(row, "n", width_if(shape, 5), gemm->n);
  put_integer(row, "k", width_if(shape, 5), gemm->k);
}

static void put_layer(struct report *row, int shape, const struct trial *trial) {
  const struct layer_case *layer = &trial->subject->layer;
  put_text(row, "form", DETAIL, word_for(LAYER_FORMS, trial->draw.desc.form));
  put_text(row, "gate_order", DETAIL, word_for(GATE_ORDERS, trial->draw.desc.gate_order));
  put_integer(row, "hidden", shape, layer->hidden);
  put_integer(row, "intermediate", shape, layer->intermediate);
  put_integer(row, "experts", shape, layer->experts);
  put_integer(row, "top_k", shape, layer->top_k);
  put_integer(row, "tokens", 0, layer->tokens);
  put_integer(row, "rows", 6, trial->draw.w13.owned_rows);
}

struct report *begin_case_row(struct case_report *report, const struct trial *trial) {
  struct report *row = &report->report;
  const bool scaled = report->list->scaled_down;
  put_text(row, "name", report->name_width, trial->subject->name);
  put_text(row, "size", width_if(scaled, 11), scaled ? "scaled-down" : "full");
  if (is_layer(trial))
    put_layer(row, width_if(report->with_shape, 0), trial);
  else
    put_gemm(report, &trial->subject->gemm);
  put_format(row, report->host->options);
  return row;
}

void put_error(struct report *row, const char *name, double error) {
  put_formatted(row, name, 8, "%.2e", error);
}

void put_flag(struct report *row, const char *name, bool known, bool flag) {
  put_formatted(row, name, 0, "%.0f", known ? (double)flag : NAN);
}

static void put_kernel(struct report *row, const char *name, const char *kernel) {
  put_text(row, name, KERNEL_WIDTH, *kernel ? kernel : NULL);
}

void put_choice(struct report *row, const struct contender *contender) {
  const moegemm_layer_info *info = &contender->layer_info;
  const bool planned = contender->standing != REFUSED;
  put_flag(row, "portable", planned, info->portable || contender->gemm_info.portable);
  if (!is_layer(contender->trial)) {
    put_kernel(row, "kernel", planned ? contender->choice.kernel : "");
    return;
  }
  put_text(row, "strategy",
           width_if(contender->trial->draw.desc.precision, sizeof "one_launch" - 1),
           planned ? info->strategy : NULL);
  put_flag(row, "fuse", planned, info->fuse);
  put_flag(row, "gather", planned, info->gather);
  put_kernel(row, "w13_kernel", kernel_in(info->w13_config).text);
  put_kernel(row, "w2_kernel", kernel_in(info->w2_config).text);
}

void put_config(struct report *row, const struct contender *contender) {
  const struct options *options = contender->trial->host->options;
  int width = 0;
  for (int i = 0; i < options->configs.count; i++)
    width = widened(width, options->configs.texts[i]);
  put_text(row, "config", width_if(!pins_nothing(options), width), contender->config);
}

void put_plan_details(struct report *row, const struct contender *contender, bool in_tables) {
  const moegemm_layer_info *info = &contender->layer_info;
  const bool planned = contender->standing != REFUSED;
  char stages[sizeof info->stages] = "";
  for (int i = 0; i < info->stage_count; i++)
    append_item(stages, sizeof stages, ",", "%s", info->stages[i]);
  put_text(row, "stages", width_if(in_tables, STAGE_LIST_WIDTH), planned ? stages : NULL);
  put_figure(row, "workspace_mb", width_if(in_tables, 0),
             planned ? (double)info->workspace_bytes / BYTES_PER_MB : NAN);
  put_text(row, "full_config", width_if(in_tables, 0), planned ? spell_plan(info).text : NULL);
}

const char *status_of(const struct contender *contender) {
  static const char *const words[] = {
      [REFUSED] = "refused", [PLANNED] = "not-run", [WRONG] = "WRONG", [CORRECT] = "ok"};
  return words[contender->standing];
}

void add_ratio(struct geometric_mean *mean, double ratio) {
  if (isfinite(ratio) && ratio > 0) {
    mean->log_sum += log(ratio);
    mean->count++;
  }
}

double mean_ratio(const struct geometric_mean *mean) {
  return exp(mean->log_sum / mean->count);
}

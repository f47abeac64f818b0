#include <stdlib.h>

#include "commands/commands.h"
#include "commands/layer_cells.h"
#include "trial/ranking.h"

enum { RUNNERS_UP = 3, VERDICT_WIDTH = 64 };

static const struct column COLUMNS[] = {
    {"rank", CELL_INTEGER, 0, false},
    PORTABLE_COLUMN,
    {"kernel", CELL_TEXT, KERNEL_WIDTH, false},
    {"tile_n", CELL_INTEGER, 0, true},
    {"tile_rows", CELL_INTEGER, 0, true},
    {"stages", CELL_INTEGER, 0, true},
    {"cluster", CELL_INTEGER, 0, true},
    {"k_split", CELL_INTEGER, 0, true},
    {"ctas_per_sm", CELL_INTEGER, 0, false},
    {"warps_per_cta", CELL_INTEGER, 0, false},
    {"registers", CELL_INTEGER, 0, false},
    {"predicted_us", CELL_FIGURE, 0, false},
    {"legal", CELL_INTEGER, 0, true},
    {"tuned", CELL_INTEGER, 0, true},
    {"verdict", CELL_TEXT, VERDICT_WIDTH, false},
    {"config", CELL_TEXT, 0, false},
};

static void report_config(struct report *row, int rank, const moegemm_config_info *info,
                          bool portable) {
  report_number(row, rank);
  report_number(row, info->legal ? (double)portable : NAN);
  report_text(row, info->kernel);
  report_number(row, info->tile_n);
  report_number(row, info->tile_rows);
  report_number(row, info->stages);
  report_number(row, info->cluster);
  report_number(row, info->k_split);
  report_number(row, info->ctas_per_sm);
  report_number(row, info->warps_per_cta);
  report_number(row, info->registers);
  report_number(row, info->legal && info->predicted_us > 0 ? info->predicted_us : NAN);
  report_number(row, info->legal);
  report_number(row, info->tuned);
  report_text(row, info->verdict);
  report_text(row, info->config);
}

static bool explain_gemm(struct case_report *report, const struct host *host,
                         const struct named_case *gemm, const char *config) {
  const struct ranking ranking = rank_case(host, gemm, config);
  const int64_t shown = host->options->all ? ranking.count : smaller(ranking.count, 1 + RUNNERS_UP);
  for (int rank = 0; rank < shown; rank++)
    report_config(begin_gemm_row(report, gemm), rank, &ranking.configs[rank],
                  is_portable(host, gemm, ranking.configs[rank].config));
  free(ranking.configs);
  return ranking.legal > 0;
}

static bool explain_gemms(struct case_report *report, const struct host *host,
                          const struct case_list *list) {
  const struct text_list *configs = &host->options->configs;
  bool succeeded = true;
  begin_case_report(report, host, list, WITHOUT_SHAPE, COLUMNS, LENGTH_OF(COLUMNS));
  for (int i = 0; i < list->count; i++)
    for (int j = 0; j < configs->count; j++)
      succeeded &= explain_gemm(report, host, &list->cases[i], configs->texts[j]);
  return succeeded;
}

static bool explain_layer(struct case_report *report, const struct host *host, int index) {
  const struct text_list *configs = &host->options->configs;
  struct trial trial;
  const bool planned =
      plan_trial(&trial, host, report->list, index, configs->texts, configs->count);
  for (int i = 0; i < trial.contender_count; i++) {
    struct report *row = begin_case_row(report, &trial);
    report_plan(row, &trial.contenders[i]);
    report_text(row, trial.contenders[i].config);
    report_plan_details(row, &trial.contenders[i]);
  }
  close_trial(&trial);
  return planned;
}

static bool explain_layers(struct case_report *report, const struct host *host,
                           const struct case_list *list) {
  struct column_list own = {.count = 0};
  add_plan_columns(&own);
  ADD_COLUMNS(&own, config_column(host->options));
  add_plan_details(&own, true);
  begin_case_report(report, host, list, WITHOUT_SHAPE, own.columns, own.count);
  bool succeeded = true;
  for (int i = 0; i < list->count; i++)
    succeeded &= explain_layer(report, host, i);
  return succeeded;
}

bool run_explain(const struct host *host, const struct case_list *list) {
  if (!on_gpu(host))
    note("the CPU backend has no choice to make; --device h100, h200 or h20 explains a GPU's");
  struct case_report report;
  const bool succeeded =
      (list->kind == LAYER_CASES ? explain_layers : explain_gemms)(&report, host, list);
  end_report(&report.report);
  return succeeded;
}

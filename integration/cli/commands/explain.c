#include <stdlib.h>

#include "commands/case_report.h"
#include "commands/commands.h"
#include "trial/ranking.h"

enum { RUNNERS_UP = 3, VERDICT_WIDTH = 64 };

static const struct column COLUMNS[] = {
    {"rank", CELL_INTEGER, 0, false},          {"kernel", CELL_TEXT, KERNEL_WIDTH, false},
    {"tile_n", CELL_INTEGER, 0, true},         {"tile_rows", CELL_INTEGER, 0, true},
    {"stages", CELL_INTEGER, 0, true},         {"cluster", CELL_INTEGER, 0, true},
    {"k_split", CELL_INTEGER, 0, true},        {"ctas_per_sm", CELL_INTEGER, 0, false},
    {"warps_per_cta", CELL_INTEGER, 0, false}, {"registers", CELL_INTEGER, 0, false},
    {"predicted_us", CELL_FIGURE, 0, false},   {"legal", CELL_INTEGER, 0, true},
    {"tuned", CELL_INTEGER, 0, true},          {"verdict", CELL_TEXT, VERDICT_WIDTH, false},
    {"config", CELL_TEXT, 0, false},
};

static void report_config(struct report *row, int rank, const moegemm_config_info *info) {
  report_number(row, rank);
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

static bool explain_case(struct case_report *report, const struct host *host,
                         const struct gemm_case *gemm, const char *config) {
  const struct ranking ranking = rank_case(host, gemm, config);
  const int64_t shown = host->options->all ? ranking.count : smaller(ranking.count, 1 + RUNNERS_UP);
  for (int rank = 0; rank < shown; rank++)
    report_config(begin_case_row(report, gemm), rank, &ranking.configs[rank]);
  free(ranking.configs);
  return ranking.legal > 0;
}

bool run_explain(const struct host *host, const struct case_list *list) {
  const struct text_list *configs = &host->options->configs;
  if (!on_gpu(host))
    note("the CPU backend has no choice to make; --device h100, h200 or h20 explains a GPU's");
  struct case_report report;
  bool succeeded = true;
  begin_case_report(&report, host, list, WITHOUT_SHAPE, COLUMNS, LENGTH_OF(COLUMNS));
  for (int i = 0; i < list->count; i++)
    for (int j = 0; j < configs->count; j++)
      succeeded &= explain_case(&report, host, &list->cases[i], configs->texts[j]);
  end_report(&report.report);
  return succeeded;
}

#include "commands/case_report.h"

static int longest_name(const struct case_list *list) {
  int64_t longest = 0;
  for (int i = 0; i < list->count; i++)
    longest = larger(longest, (int64_t)strlen(list->cases[i].name));
  return (int)longest;
}

static int longest_layout(const struct case_list *list) {
  int64_t longest = 0;
  for (int i = 0; i < list->count; i++)
    longest = larger(longest, (int64_t)strlen(word_for(LAYOUTS, list->cases[i].layout)));
  return (int)longest;
}

void begin_case_report(struct case_report *report, const struct host *host,
                       const struct case_list *list, enum shape_columns shape,
                       const struct column *columns, int column_count) {
  const bool shape_is_detail = shape == WITHOUT_SHAPE;
  const struct column own[] = {
      {"name", CELL_TEXT, longest_name(list), false},
      {"size", CELL_TEXT, 11, !list->scaled_down},
      {"layout", CELL_TEXT, longest_layout(list), shape_is_detail},
      {"experts", CELL_INTEGER, 0, shape_is_detail},
      {"m", CELL_INTEGER, 6, shape_is_detail},
      {"n", CELL_INTEGER, 5, shape_is_detail},
      {"k", CELL_INTEGER, 5, shape_is_detail},
  };
  memcpy(report->columns, own, sizeof own);
  memcpy(report->columns + LENGTH_OF(own), columns, (size_t)column_count * sizeof *columns);
  report->list = list;
  report->report = (struct report){
      .file = stdout,
      .format = (enum report_format)host->options->format,
      .columns = report->columns,
      .column_count = LENGTH_OF(own) + column_count,
  };
  note("device: %s", host->info.device_name);
  begin_report(&report->report);
}

struct report *begin_case_row(struct case_report *report, const struct gemm_case *gemm) {
  struct report *row = &report->report;
  report_text(row, gemm->name);
  report_text(row, report->list->scaled_down ? "scaled-down" : "full");
  report_text(row, word_for(LAYOUTS, gemm->layout));
  report_number(row, (double)gemm->experts);
  report_number(row, (double)total_rows(gemm));
  report_number(row, (double)gemm->n);
  report_number(row, (double)gemm->k);
  return row;
}

void announce_case(const struct case_list *list, int index) {
  show_progress("[%d/%d] %s", index + 1, list->count, list->cases[index].name);
}

struct column config_column(const struct options *options) {
  const struct text_list *configs = &options->configs;
  const bool only_default = configs->count == 1 && same_word(configs->texts[0], DEFAULT_CONFIG);
  return (struct column){"config", CELL_TEXT, 0, only_default};
}

const char *kernel_of(const struct contender *contender) {
  return contender->standing == REFUSED ? NULL : contender->choice.kernel;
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

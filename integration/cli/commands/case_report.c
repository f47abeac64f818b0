#include "commands/case_report.h"

#include "commands/format_cells.h"

static int longest_name(const struct case_list *list) {
  int64_t longest = 0;
  for (int i = 0; i < list->count; i++)
    longest = larger(longest, (int64_t)strlen(list->cases[i].name));
  return (int)longest;
}

static int longest_layout(const struct case_list *list) {
  int64_t longest = 0;
  for (int i = 0; i < list->count; i++)
    longest = larger(longest, (int64_t)strlen(word_for(LAYOUTS, list->cases[i].gemm.layout)));
  return (int)longest;
}

void add_columns(struct column_list *list, const struct column *columns, int count) {
  memcpy(list->columns + list->count, columns, (size_t)count * sizeof *columns);
  list->count += count;
}

void begin_case_report(struct case_report *report, const struct host *host,
                       const struct case_list *list, enum shape_columns shape,
                       const struct column *columns, int column_count) {
  const bool shape_is_detail = shape == WITHOUT_SHAPE;
  struct column_list *all = &report->all;
  all->count = 0;
  ADD_COLUMNS(all, {"name", CELL_TEXT, longest_name(list), false},
              {"size", CELL_TEXT, 11, !list->scaled_down});
  if (list->kind == LAYER_CASES)
    ADD_COLUMNS(all, {"form", CELL_TEXT, 0, true}, {"hidden", CELL_INTEGER, 0, shape_is_detail},
                {"intermediate", CELL_INTEGER, 0, shape_is_detail},
                {"experts", CELL_INTEGER, 0, shape_is_detail},
                {"top_k", CELL_INTEGER, 0, shape_is_detail}, {"tokens", CELL_INTEGER, 0, false},
                {"rows", CELL_INTEGER, 6, false});
  else
    ADD_COLUMNS(all, {"layout", CELL_TEXT, longest_layout(list), shape_is_detail},
                {"experts", CELL_INTEGER, 0, shape_is_detail},
                {"m", CELL_INTEGER, 6, shape_is_detail}, {"n", CELL_INTEGER, 5, shape_is_detail},
                {"k", CELL_INTEGER, 5, shape_is_detail});
  add_format_columns(all, host->options);
  add_columns(all, columns, column_count);
  report->list = list;
  report->format = &host->options->operands;
  report->report = (struct report){
      .file = stdout,
      .format = (enum report_format)host->options->format,
      .columns = all->columns,
      .column_count = all->count,
  };
  note("device: %s", host->info.device_name);
  begin_report(&report->report);
}

static struct report *begin_named_row(struct case_report *report,
                                      const struct named_case *subject) {
  struct report *row = &report->report;
  report_text(row, subject->name);
  report_text(row, report->list->scaled_down ? "scaled-down" : "full");
  return row;
}

struct report *begin_gemm_row(struct case_report *report, const struct named_case *subject) {
  const struct gemm_case *gemm = &subject->gemm;
  struct report *row = begin_named_row(report, subject);
  report_text(row, word_for(LAYOUTS, gemm->layout));
  report_number(row, (double)gemm->experts);
  report_number(row, (double)total_rows(gemm));
  report_number(row, (double)gemm->n);
  report_number(row, (double)gemm->k);
  report_format(row, report->format);
  return row;
}

struct report *begin_case_row(struct case_report *report, const struct trial *trial) {
  if (!is_layer(trial))
    return begin_gemm_row(report, trial->subject);
  const struct layer_case *layer = &trial->subject->layer;
  const int64_t sizes[] = {layer->hidden, layer->intermediate, layer->experts,
                           layer->top_k,  layer->tokens,       trial->draw.w13.owned_rows};
  struct report *row = begin_named_row(report, trial->subject);
  report_text(row, word_for(LAYER_FORMS, trial->draw.desc.form));
  for (int i = 0; i < LENGTH_OF(sizes); i++)
    report_number(row, (double)sizes[i]);
  report_format(row, report->format);
  return row;
}

void announce_case(const struct case_list *list, int index) {
  show_progress("[%d/%d] %s", index + 1, list->count, list->cases[index].name);
}

struct column config_column(const struct options *options) {
  int64_t longest = 0;
  for (int i = 0; i < options->configs.count; i++)
    longest = larger(longest, (int64_t)strlen(options->configs.texts[i]));
  return (struct column){"config", CELL_TEXT, (int)longest, pins_nothing(options)};
}

void report_portable(struct report *row, const struct contender *contender) {
  report_number(row, contender->standing == REFUSED ? NAN : (double)contender->portable);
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

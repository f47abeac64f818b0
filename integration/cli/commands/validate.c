#include "commands/commands.h"
#include "commands/layer_cells.h"
#include "trial/peer.h"

static void begin_validate_report(struct case_report *report, const struct host *host,
                                  const struct case_list *list) {
  struct column_list own = {.count = 0};
  ADD_COLUMNS(&own, {"error", CELL_ERROR, 8, false}, {"row_error", CELL_ERROR, 8, false},
              {"cublaslt_error", CELL_ERROR, 8, false}, {"cublaslt_row_error", CELL_ERROR, 8, true},
              {"cublaslt", CELL_TEXT, 0, false}, {"status", CELL_TEXT, 7, false});
  if (list->kind == LAYER_CASES)
    add_plan_columns(&own);
  else
    ADD_COLUMNS(&own, PORTABLE_COLUMN, {"kernel", CELL_TEXT, KERNEL_WIDTH, false});
  ADD_COLUMNS(&own, config_column(host->options));
  begin_case_report(report, host, list, WITH_SHAPE, own.columns, own.count);
}

static void report_contender(struct case_report *report, const struct contender *contender,
                             const struct peer *peer, struct errors cublaslt_errors) {
  struct report *row = begin_case_row(report, contender->trial);
  report_number(row, contender->errors.overall);
  report_number(row, contender->errors.worst_row);
  report_number(row, cublaslt_errors.overall);
  report_number(row, cublaslt_errors.worst_row);
  report_text(row, peer->result.values ? route_word(peer->route) : NULL);
  report_text(row, status_of(contender));
  if (is_layer(contender->trial)) {
    report_plan(row, contender);
  } else {
    report_portable(row, contender);
    report_text(row, kernel_of(contender));
  }
  report_text(row, contender->config);
}

static void check_against_both(struct contender *contender, const struct peer *peer,
                               struct errors *cublaslt_errors) {
  const struct buffers *buffers = &contender->trial->buffers;
  struct failure failure;
  check_contender(contender);
  if (peer->result.values &&
      !check_result(buffers, output_of(buffers), cublaslt_reference(peer->result), cublaslt_errors,
                    &failure))
    mark_wrong(contender, failure.text);
}

static bool validate_case(struct case_report *report, const struct host *host,
                          const struct cublaslt *cublaslt, int index) {
  const struct text_list *configs = &host->options->configs;
  struct trial trial;
  struct peer peer = {.library = cublaslt};
  const bool opened = open_trial(&trial, host, report->list, index, configs->texts, configs->count);
  const enum cublaslt_route route = closest_route(&trial);
  if (opened && !run_peer(&peer, &trial, route) && route != DEQUANTIZED_FP32)
    run_peer(&peer, &trial, DEQUANTIZED_FP32);

  bool passed = opened;
  for (int i = 0; i < trial.contender_count; i++) {
    struct contender *contender = &trial.contenders[i];
    struct errors cublaslt_errors = {NAN, NAN};
    if (opened && contender->standing == PLANNED)
      check_against_both(contender, &peer, &cublaslt_errors);
    passed &= contender->standing != WRONG;
    report_contender(report, contender, &peer, cublaslt_errors);
  }
  close_peer(&peer);
  close_trial(&trial);
  return passed;
}

bool run_validate(const struct host *host, const struct case_list *list) {
  const struct cublaslt *cublaslt = find_peer_library(host);
  struct case_report report;
  int passed = 0;
  begin_validate_report(&report, host, list);
  for (int i = 0; i < list->count; i++) {
    announce_case(list, i);
    passed += validate_case(&report, host, cublaslt, i);
  }
  end_report(&report.report);
  report_summary(&report.report, "%d of %d cases passed", passed, list->count);
  return passed == list->count;
}

#include "commands/case_report.h"
#include "commands/commands.h"
#include "trial/peer.h"

static void report_contender(struct case_report *report, const struct contender *contender,
                             const char *route, struct errors cublaslt_errors) {
  struct report *row = begin_case_row(report, contender->trial);
  put_error(row, "error", contender->errors.overall);
  put_error(row, "row_error", contender->errors.worst_row);
  put_error(row, "cublaslt_error", cublaslt_errors.overall);
  put_formatted(row, "cublaslt_row_error", DETAIL, "%.2e", cublaslt_errors.worst_row);
  put_text(row, "cublaslt", 0, route);
  put_text(row, "status", 7, status_of(contender));
  put_choice(row, contender);
  put_config(row, contender);
  end_row(row);
}

static bool validate_case(struct case_report *report, const struct cublaslt *cublaslt, int index) {
  const struct text_list *configs = &report->host->options->configs;
  show_progress(index, report->list->count, report->list->cases[index].name);
  struct trial trial;
  struct peer peer = {.library = cublaslt};
  const bool opened =
      open_trial(&trial, report->host, report->list, index, configs->texts, configs->count);
  const enum cublaslt_route route = closest_route(&trial);
  if (opened && !run_peer(&peer, &trial, route) && route != DEQUANTIZED_FP32)
    run_peer(&peer, &trial, DEQUANTIZED_FP32);

  bool passed = opened;
  for (int i = 0; i < trial.contender_count; i++) {
    struct contender *contender = &trial.contenders[i];
    struct errors cublaslt_errors = {NAN, NAN};
    struct failure failure;
    const bool runs = opened && contender->standing == PLANNED;
    const bool compared = runs && peer.result.values && !in_one_launch(contender);
    if (runs)
      check_contender(contender);
    if (compared && !check_result(&trial.buffers, output_of(&trial.buffers),
                                  cublaslt_reference(peer.result), &cublaslt_errors, &failure))
      mark_wrong(contender, failure.text);
    passed &= contender->standing != WRONG;
    report_contender(report, contender, compared ? route_word(peer.route) : NULL, cublaslt_errors);
  }
  close_peer(&peer);
  close_trial(&trial);
  return passed;
}

bool run_validate(const struct host *host, const struct case_list *list) {
  const struct cublaslt *cublaslt = find_peer_library(host);
  struct case_report report = begin_case_report(host, list, true);
  int passed = 0;
  for (int i = 0; i < list->count; i++)
    passed += validate_case(&report, cublaslt, i);
  end_report(&report.report);
  report_summary(&report.report, "%d of %d cases passed", passed, list->count);
  return passed == list->count;
}

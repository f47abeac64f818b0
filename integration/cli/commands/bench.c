#include "commands/commands.h"
#include "commands/layer_cells.h"
#include "trial/peer.h"

struct bench {
  const struct host *host;
  const struct cublaslt *cublaslt;
  struct case_report report;
  /* For each config: its speed over that of the first config, and of cuBLASLt. */
  struct geometric_mean over_first[MAX_REPEATS], over_cublaslt[MAX_REPEATS];
};

/* The time that the card's memory or its tensor cores need, whichever is longer. */
static double floor_us(const struct trial *trial) {
  if (!on_gpu(trial->host))
    return NAN;
  const moegemm_context_info *card = &trial->host->info;
  const double memory_us = trial->work.essential_bytes / (card->memory_gbps * 1e3);
  const double compute_us = 2 * trial->work.multiply_adds / (card->fp8_tflops * 1e6);
  return fmax(memory_us + card->launch_us, compute_us);
}

static double host_us(const struct contender *contender) {
  const struct host *host = contender->trial->host;
  if (!on_gpu(host) || contender->standing != CORRECT)
    return NAN;
  const struct call call = prefix_call(&contender->prefixes[0]);
  return time_launch(host->device, &call);
}

/* A layer is timed whole, and up to the end of each stage but its last. */
static int prefixes_to_time(const struct contender *contender) {
  if (contender->standing != CORRECT)
    return 0;
  const struct trial *trial = contender->trial;
  const bool staged = is_layer(trial) && !trial->host->options->layer.no_stages;
  return staged ? contender->layer_info.stage_count : 1;
}

/* Times the correct contenders and the peer in turns. Returns the peer's time, or NaN. */
static double time_trial(struct trial *trial, const struct peer *peer) {
  struct call calls[MAX_REPEATS * MOEGEMM_MAX_STAGES + 1];
  double us[LENGTH_OF(calls)];
  int count = 0;
  for (int i = 0; i < trial->contender_count; i++)
    for (int stages = 0; stages < prefixes_to_time(&trial->contenders[i]); stages++)
      calls[count++] = prefix_call(&trial->contenders[i].prefixes[stages]);
  if (peer->gemm)
    calls[count++] = (struct call){peer->library->rerun, peer->gemm};
  time_calls(trial->host->device, calls, count, FULL_TIMING, us);

  const double *next = us;
  for (int i = 0; i < trial->contender_count; i++)
    for (int stages = 0; stages < prefixes_to_time(&trial->contenders[i]); stages++)
      trial->contenders[i].prefixes[stages].us = *next++;
  return peer->gemm ? *next : NAN;
}

static void add_gemm_columns(struct column_list *own, const struct options *options) {
  ADD_COLUMNS(own, {"cublaslt_us", CELL_FIGURE, 0, false}, {"host_us", CELL_FIGURE, 0, false},
              {"error", CELL_ERROR, 8, false}, {"status", CELL_TEXT, 7, false}, PORTABLE_COLUMN,
              {"kernel", CELL_TEXT, KERNEL_WIDTH, false}, config_column(options),
              {"predicted_us", CELL_FIGURE, 0, true}, {"full_config", CELL_TEXT, 0, true});
}

static void add_layer_columns(struct column_list *own, const struct options *options) {
  ADD_COLUMNS(own, {"megabytes", CELL_FIGURE, 0, false});
  add_stage_columns(own, options);
  ADD_COLUMNS(own, {"host_us", CELL_FIGURE, 0, true}, {"error", CELL_ERROR, 8, false},
              {"status", CELL_TEXT, 7, false});
  add_plan_columns(own);
  ADD_COLUMNS(own, config_column(options));
  add_plan_details(own, false);
}

static void begin_bench_report(struct bench *bench, const struct case_list *list) {
  const bool layers = list->kind == LAYER_CASES;
  struct column_list own = {.count = 0};
  ADD_COLUMNS(&own, {"us", CELL_FIGURE, 8, false}, {"tflops", CELL_FIGURE, 7, false},
              {"gbps", CELL_FIGURE, 6, false}, {"floor_us", CELL_FIGURE, 0, false});
  (layers ? add_layer_columns : add_gemm_columns)(&own, bench->host->options);
  begin_case_report(&bench->report, bench->host, list, layers ? WITHOUT_SHAPE : WITH_SHAPE,
                    own.columns, own.count);
}

static void report_gemm_choice(struct report *row, const struct contender *contender) {
  const bool planned = contender->standing != REFUSED;
  report_portable(row, contender);
  report_text(row, kernel_of(contender));
  report_text(row, contender->config);
  report_number(row,
                planned && on_gpu(contender->trial->host) ? contender->choice.predicted_us : NAN);
  report_text(row, planned ? contender->choice.config : NULL);
}

static void report_layer_choice(struct report *row, const struct contender *contender) {
  report_plan(row, contender);
  report_text(row, contender->config);
  report_plan_details(row, contender);
}

static void report_contender(struct bench *bench, const struct contender *contender,
                             double cublaslt_us) {
  const struct trial *trial = contender->trial;
  const double us = time_of(contender), launch_us = host_us(contender);
  struct report *row = begin_case_row(&bench->report, trial);
  report_number(row, us);
  report_number(row, 2 * trial->work.multiply_adds / us / 1e6);
  report_number(row, trial->work.essential_bytes / us / 1e3);
  report_number(row, floor_us(trial));
  if (is_layer(trial)) {
    report_number(row, trial->work.essential_bytes / BYTES_PER_MB);
    report_stage_times(row, contender);
  } else {
    report_number(row, cublaslt_us);
  }
  report_number(row, launch_us);
  report_number(row, contender->errors.overall);
  report_text(row, status_of(contender));
  (is_layer(trial) ? report_layer_choice : report_gemm_choice)(row, contender);
}

static bool bench_case(struct bench *bench, const struct case_list *list, int index) {
  const struct text_list *configs = &bench->host->options->configs;
  struct trial trial;
  struct peer peer = {.library = bench->cublaslt};
  double cublaslt_us = NAN;
  bool succeeded = open_trial(&trial, bench->host, list, index, configs->texts, configs->count);
  if (succeeded) {
    succeeded = check_contenders(&trial);
    if (closest_route(&trial) == BLOCK_SCALED_FP8) /* Its other routes are no yardstick. */
      run_peer(&peer, &trial, BLOCK_SCALED_FP8);
    cublaslt_us = time_trial(&trial, &peer);
  }
  for (int i = 0; i < trial.contender_count; i++) {
    const struct contender *contender = &trial.contenders[i];
    report_contender(bench, contender, cublaslt_us);
    add_ratio(&bench->over_first[i], time_of(trial.contenders) / time_of(contender));
    add_ratio(&bench->over_cublaslt[i], cublaslt_us / time_of(contender));
  }
  close_peer(&peer);
  close_trial(&trial);
  return succeeded;
}

static void summarize_speed(const struct bench *bench, const char *config, const char *yardstick,
                            const struct geometric_mean *speedup) {
  if (speedup->count > 0)
    report_summary(&bench->report.report,
                   "%s: %.3f times the speed of %s (geometric mean, cases: %d)", config,
                   mean_ratio(speedup), yardstick, speedup->count);
}

static void summarize(const struct bench *bench) {
  const struct text_list *configs = &bench->host->options->configs;
  for (int i = 0; i < configs->count; i++)
    summarize_speed(bench, configs->count > 1 ? configs->texts[i] : "moegemm", "cuBLASLt",
                    &bench->over_cublaslt[i]);
  for (int i = 1; i < configs->count; i++)
    summarize_speed(bench, configs->texts[i], configs->texts[0], &bench->over_first[i]);
}

bool run_bench(const struct host *host, const struct case_list *list) {
  struct bench bench = {.host = host};
  if (list->kind == GEMM_CASES)
    bench.cublaslt = find_peer_library(host);
  bool succeeded = true;
  begin_bench_report(&bench, list);
  for (int i = 0; i < list->count; i++) {
    announce_case(list, i);
    succeeded &= bench_case(&bench, list, i);
  }
  end_report(&bench.report.report);
  summarize(&bench);
  return succeeded;
}

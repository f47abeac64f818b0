#include "commands/case_report.h"
#include "commands/commands.h"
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
  const double memory_us = essential_bytes(&trial->placement) / (card->memory_gbps * 1e3);
  const double compute_us = 2 * multiply_adds(&trial->placement) / (card->fp8_tflops * 1e6);
  return fmax(memory_us + card->launch_us, compute_us);
}

static double host_us(const struct contender *contender) {
  const struct host *host = contender->trial->host;
  if (!on_gpu(host) || contender->standing != CORRECT)
    return NAN;
  const struct call call = contender_call(contender);
  return time_launch(host->device, &call);
}

/* Times the correct contenders and the peer in turns. Returns the peer's time, or NaN. */
static double time_trial(struct trial *trial, const struct peer *peer) {
  struct call calls[MAX_REPEATS + 1];
  double us[MAX_REPEATS + 1];
  int count = 0;
  for (int i = 0; i < trial->contender_count; i++)
    if (trial->contenders[i].standing == CORRECT)
      calls[count++] = contender_call(&trial->contenders[i]);
  if (peer->gemm)
    calls[count++] = (struct call){peer->library->rerun, peer->gemm};
  time_calls(trial->host->device, calls, count, FULL_TIMING, us);

  const double *next = us;
  for (int i = 0; i < trial->contender_count; i++)
    if (trial->contenders[i].standing == CORRECT)
      trial->contenders[i].us = *next++;
  return peer->gemm ? *next : NAN;
}

static void begin_bench_report(struct bench *bench, const struct case_list *list) {
  const struct column columns[] = {
      {"us", CELL_FIGURE, 8, false},
      {"tflops", CELL_FIGURE, 7, false},
      {"gbps", CELL_FIGURE, 6, false},
      {"floor_us", CELL_FIGURE, 0, false},
      {"cublaslt_us", CELL_FIGURE, 0, false},
      {"host_us", CELL_FIGURE, 0, false},
      {"error", CELL_ERROR, 8, false},
      {"status", CELL_TEXT, 7, false},
      {"kernel", CELL_TEXT, KERNEL_WIDTH, false},
      config_column(bench->host->options),
      {"predicted_us", CELL_FIGURE, 0, true},
      {"full_config", CELL_TEXT, 0, true},
  };
  begin_case_report(&bench->report, bench->host, list, WITH_SHAPE, columns, LENGTH_OF(columns));
}

static void report_contender(struct bench *bench, const struct contender *contender,
                             double cublaslt_us) {
  const struct trial *trial = contender->trial;
  const bool planned = contender->standing != REFUSED;
  const double launch_us = host_us(contender);
  struct report *row = begin_case_row(&bench->report, trial->gemm);
  report_number(row, contender->us);
  report_number(row, 2 * multiply_adds(&trial->placement) / contender->us / 1e6);
  report_number(row, essential_bytes(&trial->placement) / contender->us / 1e3);
  report_number(row, floor_us(trial));
  report_number(row, cublaslt_us);
  report_number(row, launch_us);
  report_number(row, contender->errors.overall);
  report_text(row, status_of(contender));
  report_text(row, kernel_of(contender));
  report_text(row, contender->config);
  report_number(row, planned && on_gpu(trial->host) ? contender->choice.predicted_us : NAN);
  report_text(row, planned ? contender->choice.config : NULL);
}

static bool bench_case(struct bench *bench, const struct gemm_case *gemm) {
  const struct text_list *configs = &bench->host->options->configs;
  struct trial trial;
  struct peer peer = {.library = bench->cublaslt};
  double cublaslt_us = NAN;
  bool succeeded = open_trial(&trial, bench->host, gemm, configs->texts, configs->count);
  if (succeeded) {
    succeeded = check_contenders(&trial);
    run_peer(&peer, &trial, BLOCK_SCALED_FP8); /* Its time on FP32 would be no yardstick. */
    cublaslt_us = time_trial(&trial, &peer);
  }
  for (int i = 0; i < trial.contender_count; i++) {
    const struct contender *contender = &trial.contenders[i];
    report_contender(bench, contender, cublaslt_us);
    add_ratio(&bench->over_first[i], trial.contenders[0].us / contender->us);
    add_ratio(&bench->over_cublaslt[i], cublaslt_us / contender->us);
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
  struct bench bench = {.host = host, .cublaslt = find_peer_library(host)};
  bool succeeded = true;
  begin_bench_report(&bench, list);
  for (int i = 0; i < list->count; i++) {
    announce_case(list, i);
    succeeded &= bench_case(&bench, &list->cases[i]);
  }
  end_report(&bench.report.report);
  summarize(&bench);
  return succeeded;
}

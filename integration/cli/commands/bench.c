#include "commands/case_report.h"
#include "commands/commands.h"
#include "trial/peer.h"

struct bench {
  const struct cublaslt *cublaslt;
  struct case_report report;
  /* For each config: its speed over that of the first config, and of cuBLASLt. */
  struct geometric_mean over_first[MAX_REPEATS], over_cublaslt[MAX_REPEATS];
};

static const double SIXTEEN_BIT_SHARE =
    790.0 / 1497; /* Of the FP8 rate, as Hopper sustains them. */

/* The time that the card's memory or its tensor cores need, whichever is longer. */
static double floor_us(const struct contender *contender) {
  const struct trial *trial = contender->trial;
  if (!on_gpu(trial->host))
    return NAN;
  const moegemm_context_info *card = &trial->host->info;
  const double memory_us = trial->work.essential_bytes / (card->memory_gbps * 1e3);
  const bool wide =
      has_16_bits(trial->host->options->operands.input_type) || in_one_launch(contender);
  const double tflops = card->fp8_tflops * (wide ? SIXTEEN_BIT_SHARE : 1);
  const double compute_us = 2 * trial->work.multiply_adds / (tflops * 1e6);
  return fmax(memory_us + card->launch_us, tflops > 0 ? compute_us : 0);
}

static double host_us(struct contender *contender) {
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
  double peer_us = NAN;
  int count = 0;
  for (int i = 0; i < trial->contender_count; i++)
    for (int stages = 0; stages < prefixes_to_time(&trial->contenders[i]); stages++)
      calls[count++] = prefix_call(&trial->contenders[i].prefixes[stages]);
  if (peer->gemm)
    calls[count++] = (struct call){peer->library->rerun, peer->gemm, &peer_us};
  time_calls(trial->host->device, calls, count, FULL_TIMING);
  return peer_us;
}

/* What a column's stage adds to the run that stops before it. Noise can put the end of a prefix
 * before that of a shorter one, or after the whole run's, and it is held between the two. NaN if
 * the plan has no such stage, or it was not timed. */
static double stage_us(const struct contender *contender, const char *column) {
  const moegemm_layer_info *info = &contender->layer_info;
  const double whole = time_of(contender);
  double start = 0;
  for (int stage = 0; stage < info->stage_count && prefixes_to_time(contender) > 1; stage++) {
    const double measured =
        stage + 1 < info->stage_count ? contender->prefixes[stage + 1].us : whole;
    const double end = fmax(start, fmin(measured, whole));
    if (strncmp(info->stages[stage], column, strcspn(column, "_")) == 0)
      return end - start;
    start = end;
  }
  return NAN;
}

static void put_stage_times(struct report *row, const struct contender *contender) {
  static const char *const columns[] = {"route_us",      "dispatch_us", "reorder_us", "w13_us",
                                        "activation_us", "w2_us",       "combine_us"};
  const struct layer_options *asked = &contender->trial->host->options->layer;
  const bool absent[LENGTH_OF(columns)] = {!asked->scoring, false,
                                           !contender->trial->draw.desc.reordered};
  for (int i = 0; i < LENGTH_OF(columns); i++)
    put_figure(row, columns[i], asked->no_stages || absent[i] ? DETAIL : 7,
               stage_us(contender, columns[i]));
}

static void report_contender(struct bench *bench, struct contender *contender, double cublaslt_us) {
  const struct trial *trial = contender->trial;
  const double us = time_of(contender);
  const bool layer = is_layer(trial), planned = contender->standing != REFUSED;
  struct report *row = begin_case_row(&bench->report, trial);
  put_figure(row, "us", 8, us);
  put_figure(row, "tflops", 7, 2 * trial->work.multiply_adds / us / 1e6);
  put_figure(row, "gbps", 6, trial->work.essential_bytes / us / 1e3);
  put_figure(row, "floor_us", 0, floor_us(contender));
  if (layer) {
    put_figure(row, "megabytes", 0, trial->work.essential_bytes / BYTES_PER_MB);
    put_stage_times(row, contender);
  } else {
    put_figure(row, "cublaslt_us", 0, cublaslt_us);
  }
  put_figure(row, "host_us", layer ? DETAIL : 0, host_us(contender));
  put_error(row, "error", contender->errors.overall);
  put_text(row, "status", 7, status_of(contender));
  put_choice(row, contender);
  put_config(row, contender);
  if (layer) {
    put_plan_details(row, contender, false);
  } else {
    put_figure(row, "predicted_us", DETAIL,
               planned && on_gpu(trial->host) ? contender->choice.predicted_us : NAN);
    put_text(row, "full_config", DETAIL, planned ? contender->choice.config : NULL);
  }
  end_row(row);
}

static bool bench_case(struct bench *bench, const struct case_list *list, int index) {
  const struct text_list *configs = &bench->report.host->options->configs;
  show_progress(index, list->count, list->cases[index].name);
  struct trial trial;
  struct peer peer = {.library = bench->cublaslt};
  double cublaslt_us = NAN;
  bool succeeded =
      open_trial(&trial, bench->report.host, list, index, configs->texts, configs->count);
  if (succeeded) {
    succeeded = check_contenders(&trial);
    if (closest_route(&trial) == BLOCK_SCALED_FP8) /* Its other routes are no yardstick. */
      run_peer(&peer, &trial, BLOCK_SCALED_FP8);
    cublaslt_us = time_trial(&trial, &peer);
  }
  for (int i = 0; i < trial.contender_count; i++) {
    struct contender *contender = &trial.contenders[i];
    report_contender(bench, contender, cublaslt_us);
    add_ratio(&bench->over_first[i], time_of(trial.contenders) / time_of(contender));
    add_ratio(&bench->over_cublaslt[i], cublaslt_us / time_of(contender));
  }
  close_peer(&peer);
  close_trial(&trial);
  return succeeded;
}

static void compare_speed(const struct bench *bench, const char *config, const char *yardstick,
                          const struct geometric_mean *speedup) {
  if (speedup->count > 0)
    report_summary(&bench->report.report,
                   "%s: %.3f times the speed of %s (geometric mean, cases: %d)", config,
                   mean_ratio(speedup), yardstick, speedup->count);
}

bool run_bench(const struct host *host, const struct case_list *list) {
  const bool gemms = list->kind == GEMM_CASES;
  struct bench bench = {.cublaslt = gemms ? find_peer_library(host) : NULL};
  bench.report = begin_case_report(host, list, gemms);
  bool succeeded = true;
  for (int i = 0; i < list->count; i++)
    succeeded &= bench_case(&bench, list, i);
  end_report(&bench.report.report);
  const struct text_list *configs = &host->options->configs;
  for (int i = 0; i < configs->count; i++)
    compare_speed(&bench, configs->count > 1 ? configs->texts[i] : "moegemm", "cuBLASLt",
                  &bench.over_cublaslt[i]);
  for (int i = 1; i < configs->count; i++)
    compare_speed(&bench, configs->texts[i], configs->texts[0], &bench.over_first[i]);
  return succeeded;
}

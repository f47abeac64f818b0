#include <stdlib.h>

#include "commands/case_report.h"
#include "commands/commands.h"

enum { FINALISTS = 4 }; /* Besides the heuristics' choice, if that is not among them. */

struct tuner {
  const struct host *host;
  const char *cache;
  bool cache_failed;
  struct case_report report;
  struct geometric_mean speedup;
};

/* The correct contenders of a trial. The trial's first contender is the heuristics' choice. */
struct race {
  struct contender **runners; /* The finalists come first, and the winner first of all. */
  int count;
  int finalists;
};

static int by_time(const void *a, const void *b) {
  const double left = time_of(*(struct contender *const *)a);
  const double right = time_of(*(struct contender *const *)b);
  return (left > right) - (left < right);
}

static void time_and_sort(const struct device *device, struct contender **runners, int count,
                          struct timing_method method) {
  struct call *calls = allocate_array(count, sizeof *calls);
  double *us = allocate_array(count, sizeof *us);
  for (int i = 0; i < count; i++)
    calls[i] = prefix_call(&runners[i]->prefixes[0]);
  time_calls(device, calls, count, method, us);
  for (int i = 0; i < count; i++)
    runners[i]->prefixes[0].us = us[i];
  qsort(runners, (size_t)count, sizeof(struct contender *), by_time);
  free(us);
  free(calls);
}

static void admit_to_final(struct race *race, struct contender *contender) {
  for (int i = race->finalists; i < race->count; i++) {
    if (race->runners[i] == contender) {
      race->runners[i] = race->runners[race->finalists];
      race->runners[race->finalists++] = contender;
      return;
    }
  }
}

static struct race run_race(struct trial *trial) {
  const struct device *device = trial->host->device;
  struct race race = {.runners =
                          allocate_array(trial->contender_count, sizeof(struct contender *))};
  for (int i = 0; i < trial->contender_count; i++)
    if (trial->contenders[i].standing == CORRECT)
      race.runners[race.count++] = &trial->contenders[i];
  race.finalists = (int)smaller(race.count, FINALISTS);
  if (race.count > race.finalists)
    time_and_sort(device, race.runners, race.count, QUICK_TIMING);
  admit_to_final(&race, &trial->contenders[0]);
  time_and_sort(device, race.runners, race.finalists, FULL_TIMING);
  return race;
}

static void report_winner(struct tuner *tuner, const struct trial *trial, const struct race *race) {
  const struct contender *heuristic = &trial->contenders[0], *winner = race->runners[0];
  struct report *row = begin_case_row(&tuner->report, trial);
  put_integer(row, "candidates", 0, race->count);
  put_figure(row, "heuristic_us", 0, time_of(heuristic));
  put_figure(row, "tuned_us", 0, time_of(winner));
  put_formatted(row, "ratio", 0, "%.3f", time_of(heuristic) / time_of(winner));
  put_choice(row, winner);
  put_text(row, "config", 0, winner->config);
  end_row(row);
}

static const char *outcome_of(const struct race *race, const struct contender *contender) {
  for (int i = 0; i < race->finalists; i++)
    if (race->runners[i] == contender)
      return i == 0 ? "winner" : "finalist";
  return contender->standing == CORRECT ? "screened" : status_of(contender);
}

static void report_candidates(struct tuner *tuner, const struct trial *trial,
                              const struct race *race, const struct ranking *ranking) {
  for (int rank = 0; rank < trial->contender_count; rank++) {
    const struct contender *contender = &trial->contenders[rank];
    struct report *row = begin_case_row(&tuner->report, trial);
    put_integer(row, "rank", 0, rank);
    put_figure(row, "predicted_us", 0, ranking->configs[rank].predicted_us);
    put_figure(row, "us", 8, time_of(contender));
    put_text(row, "status", 8, outcome_of(race, contender));
    put_choice(row, contender);
    put_text(row, "config", 0, contender->config);
    end_row(row);
  }
}

static void store_winner(struct tuner *tuner, const struct contender *winner) {
  const struct host *host = tuner->host;
  const moegemm_gemm_desc desc = configured(&winner->trial->placement, winner->config);
  moegemm_error error;
  if (host->api->store_tuning(host->context, tuner->cache, &desc, time_of(winner), &error)) {
    note("tuning stops, since the cache cannot be written: %s", error.message);
    tuner->cache_failed = true;
  }
}

/* Every candidate is checked first, so that none wins by skipping work. */
static bool tune_trial(struct tuner *tuner, struct trial *trial, const struct ranking *ranking) {
  const bool none_wrong = check_contenders(trial);
  const struct race race = run_race(trial);
  if (tuner->host->options->all)
    report_candidates(tuner, trial, &race, ranking);
  else if (race.count > 0)
    report_winner(tuner, trial, &race);
  if (race.count > 0) {
    add_ratio(&tuner->speedup, time_of(trial->contenders) / time_of(race.runners[0]));
    store_winner(tuner, race.runners[0]);
  }
  free(race.runners);
  return none_wrong;
}

static bool tune_case(struct tuner *tuner, const struct case_list *list, int index) {
  const struct named_case *gemm = &list->cases[index];
  const struct host *host = tuner->host;
  announce_case(list, index);
  const struct ranking ranking = rank_case(host, gemm, host->options->configs.texts[0]);
  if (ranking.count > 0 && ranking.legal == 0)
    note("%s has no legal candidate; `moegemm explain` says why", gemm->name);
  const char **configs = allocate_array(ranking.legal, sizeof *configs);
  for (int rank = 0; rank < ranking.legal; rank++)
    configs[rank] = ranking.configs[rank].config;

  struct trial trial;
  const bool succeeded = open_trial(&trial, host, list, index, configs, ranking.legal) &&
                         tune_trial(tuner, &trial, &ranking);
  close_trial(&trial);
  free(configs);
  free(ranking.configs);
  return succeeded;
}

bool run_tune(const struct host *host, const struct case_list *list) {
  const struct options *options = host->options;
  struct tuner tuner = {.host = host, .cache = options->cache ? options->cache : DEFAULT_CACHE};
  tuner.report = begin_case_report(host, list, false);
  bool succeeded = true;
  for (int i = 0; i < list->count && !tuner.cache_failed; i++)
    succeeded &= tune_case(&tuner, list, i);
  end_report(&tuner.report.report);
  if (tuner.speedup.count > 0 && !tuner.cache_failed)
    report_summary(&tuner.report.report,
                   "heuristic over tuned time: %.3f (geometric mean, cases: %d); stored in %s",
                   mean_ratio(&tuner.speedup), tuner.speedup.count, tuner.cache);
  return succeeded && !tuner.cache_failed;
}

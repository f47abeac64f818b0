#include <stdlib.h>

#include "commands/case_report.h"
#include "commands/commands.h"

enum { FINALISTS = 4 }; /* Besides the heuristics' choice, if that is not among them. */

struct tuner {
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
  for (int i = 0; i < count; i++)
    calls[i] = prefix_call(&runners[i]->prefixes[0]);
  time_calls(device, calls, count, method);
  qsort(runners, (size_t)count, sizeof(struct contender *), by_time);
  free(calls);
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
  for (int i = race.finalists; i < race.count; i++)
    if (race.runners[i] == trial->contenders) {
      race.runners[i] = race.runners[race.finalists];
      race.runners[race.finalists++] = trial->contenders;
    }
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
                              const struct race *race, const struct ranking *field) {
  for (int rank = 0; rank < trial->contender_count; rank++) {
    const struct contender *contender = &trial->contenders[rank];
    struct report *row = begin_case_row(&tuner->report, trial);
    put_integer(row, "rank", 0, rank);
    put_figure(row, "predicted_us", 0, field->candidates[rank].predicted_us);
    put_figure(row, "us", 8, time_of(contender));
    put_text(row, "status", 8, outcome_of(race, contender));
    put_choice(row, contender);
    put_text(row, "config", 0, contender->config);
    end_row(row);
  }
}

static void store_winner(struct tuner *tuner, const struct contender *winner) {
  const struct host *host = tuner->report.host;
  const struct trial *trial = winner->trial;
  moegemm_error error;
  moegemm_status status;
  if (is_layer(trial)) {
    const moegemm_layer_desc desc = pinned(trial->draw.desc, &winner->pins);
    status =
        host->api->store_layer_tuning(host->context, tuner->cache, &desc, time_of(winner), &error);
  } else {
    const moegemm_gemm_desc desc = configured(&trial->placement, winner->config);
    status = host->api->store_tuning(host->context, tuner->cache, &desc, time_of(winner), &error);
  }
  if (status) {
    note("tuning stops, since the cache cannot be written: %s", error.message);
    tuner->cache_failed = true;
  }
}

/* Checks every legal candidate first, so that none wins by skipping work. Unless `heat_winner` is
 * NULL, the race is only a heat, and that gets its winner. */
static bool race_field(struct tuner *tuner, int index, struct ranking field,
                       moegemm_layer_info *heat_winner) {
  const struct case_list *list = tuner->report.list;
  if (field.legal == 0)
    note("%s has no legal candidate; `moegemm explain` says why", list->cases[index].name);
  const char **configs = allocate_array(field.legal, sizeof *configs);
  for (int i = 0; i < field.legal; i++)
    configs[i] = field.candidates[i].config.text;
  struct trial trial;
  const bool opened = open_trial(&trial, tuner->report.host, list, index, configs, field.legal);
  const bool none_wrong = opened && check_contenders(&trial);
  const struct race race = opened ? run_race(&trial) : (struct race){0};
  if (opened && tuner->report.host->options->all)
    report_candidates(tuner, &trial, &race, &field);
  if (race.count > 0 && heat_winner) {
    *heat_winner = race.runners[0]->layer_info;
  } else if (race.count > 0) {
    if (!tuner->report.host->options->all)
      report_winner(tuner, &trial, &race);
    add_ratio(&tuner->speedup, time_of(trial.contenders) / time_of(race.runners[0]));
    store_winner(tuner, race.runners[0]);
  }
  free(race.runners);
  close_trial(&trial);
  free(configs);
  free(field.candidates);
  return none_wrong;
}

/* Moves `first` ahead of the others, or adds it there. */
static struct ranking led_by(const struct candidate *first, struct ranking field) {
  int at = 0;
  while (at < field.legal && strcmp(field.candidates[at].config.text, first->config.text) != 0)
    at++;
  field.legal += at == field.legal;
  memmove(field.candidates + 1, field.candidates, (size_t)at * sizeof *first);
  field.candidates[0] = *first;
  return field;
}

/* A layer's heat finds the best way to run w13, and its final the best launch of w2 behind it. */
static bool tune_case(struct tuner *tuner, int index, const char *config) {
  struct trial trial;
  plan_trial(&trial, tuner->report.host, tuner->report.list, index, NULL, 0);
  const struct ranking field = rank_case(&trial, config);
  const struct candidate heuristic = field.candidates[0];
  moegemm_layer_info best = {0};
  bool succeeded = race_field(tuner, index, field, is_layer(&trial) ? &best : NULL);
  if (succeeded && is_layer(&trial)) {
    const struct config_text rest =
        spell_pins(best.strategy, best.fuse, best.gather, best.w13_config, pins_of(config).w2);
    succeeded = race_field(tuner, index, led_by(&heuristic, rank_case(&trial, rest.text)), NULL);
  }
  close_trial(&trial);
  return succeeded;
}

bool run_tune(const struct host *host, const struct case_list *list) {
  const struct options *options = host->options;
  struct tuner tuner = {.cache = options->cache ? options->cache : DEFAULT_CACHE};
  tuner.report = begin_case_report(host, list, false);
  bool succeeded = true;
  for (int i = 0; i < list->count && !tuner.cache_failed; i++) {
    show_progress(i, list->count, list->cases[i].name);
    succeeded &= tune_case(&tuner, i, options->configs.texts[0]);
  }
  end_report(&tuner.report.report);
  if (tuner.speedup.count > 0 && !tuner.cache_failed)
    report_summary(&tuner.report.report,
                   "heuristic over tuned time: %.3f (geometric mean, cases: %d); stored in %s",
                   mean_ratio(&tuner.speedup), tuner.speedup.count, tuner.cache);
  return succeeded && !tuner.cache_failed;
}

#include "trial/trial.h"

static moegemm_status look_up(const struct trial *trial, const char *config, int rank,
                              struct candidate *found, int *count, moegemm_error *error) {
  const struct host *host = trial->host;
  found->gemm.struct_size = sizeof found->gemm;
  found->layer.struct_size = sizeof found->layer;
  if (!is_layer(trial)) {
    const moegemm_gemm_desc desc = configured(&trial->placement, config);
    return host->api->rank_gemm_configs(host->context, &desc, rank, &found->gemm, count, error);
  }
  const struct pins pins = pins_of(config);
  const moegemm_layer_desc desc = pinned(trial->draw.desc, &pins);
  return host->api->rank_layer_configs(host->context, &desc, rank, &found->layer, count, error);
}

struct ranking rank_case(const struct trial *trial, const char *config) {
  struct ranking ranking = {0};
  moegemm_error error;
  if (look_up(trial, config, 0, &(struct candidate){0}, &ranking.count, &error))
    note("%s is refused: %s", trial->subject->name, error.message);
  ranking.candidates = allocate_array(ranking.count + 1, sizeof *ranking.candidates);
  for (int rank = 0; rank < ranking.count; rank++) {
    struct candidate *one = &ranking.candidates[rank];
    if (look_up(trial, config, rank, one, NULL, &error))
      die("%s: %s", trial->subject->name, error.message);
    memcpy(one->config.text, one->gemm.config, sizeof one->gemm.config);
    if (is_layer(trial))
      one->config = spell_plan(&one->layer);
    one->predicted_us = is_layer(trial) ? one->layer.predicted_us : one->gemm.predicted_us;
    ranking.legal += one->gemm.legal || one->layer.legal;
  }
  return ranking;
}

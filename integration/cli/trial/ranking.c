#include <stdlib.h>

#include "trial/trial.h"

struct ranking rank_case(const struct host *host, const struct named_case *subject,
                         const char *config) {
  struct placement placement = place_case(&subject->gemm, host->options);
  struct ranking ranking = {.desc = configured(&placement, config)};
  free(placement.segments);
  moegemm_error error;
  if (host->api->rank_gemm_configs(host->context, &ranking.desc, 0, NULL, &ranking.count, &error))
    note("%s is refused: %s", subject->name, error.message);
  ranking.configs = allocate_array(ranking.count, sizeof *ranking.configs);
  for (int rank = 0; rank < ranking.count; rank++) {
    moegemm_config_info *info = &ranking.configs[rank];
    info->struct_size = sizeof *info;
    if (host->api->rank_gemm_configs(host->context, &ranking.desc, rank, info, NULL, &error))
      die("%s: %s", subject->name, error.message);
    ranking.legal += info->legal;
  }
  return ranking;
}

struct layer_ranking rank_layer(const struct host *host, const struct named_case *subject,
                                const char *config) {
  struct pins pins;
  parse_pins(config, &pins, &(struct failure){0}); /* Loading the cases has checked them. */
  struct draw draw = draw_layer(&subject->layer, host->options);
  const moegemm_layer_desc desc = pinned(draw.desc, &pins);
  free_draw(&draw);
  struct layer_ranking ranking = {0};
  moegemm_error error;
  if (host->api->rank_layer_configs(host->context, &desc, 0, NULL, &ranking.count, &error))
    note("%s is refused: %s", subject->name, error.message);
  ranking.configs = allocate_array(ranking.count, sizeof *ranking.configs);
  for (int rank = 0; rank < ranking.count; rank++) {
    moegemm_layer_config_info *info = &ranking.configs[rank];
    info->struct_size = sizeof *info;
    if (host->api->rank_layer_configs(host->context, &desc, rank, info, NULL, &error))
      die("%s: %s", subject->name, error.message);
    ranking.legal += info->legal;
  }
  return ranking;
}

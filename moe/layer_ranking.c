#include "moe/layer_ranking.h"

#include <string.h>

/* Where none is legal, the first is then the one that gets furthest. */
static int32_t count_legal_parts(const mg_layer_candidate *candidate) {
  return candidate->fault ? 0 : candidate->w13.fault ? 1 : candidate->w2.fault ? 2 : 3;
}

static bool outranks(const mg_layer_candidate *a, const mg_layer_candidate *b) {
  if (!mg_is_legal(a) || !mg_is_legal(b))
    return count_legal_parts(a) > count_legal_parts(b);
  return !b->tuned && a->predicted_us < b->predicted_us;
}

/* Keeps the ranking sorted and free of repeats. Of equals, the one offered first stays ahead. */
void mg_offer(mg_layer_ranking *ranking, mg_layer_candidate candidate) {
  mg_layer_candidate *ranked = ranking->candidates;
  int32_t at = 0;
  for (; at < ranking->count && !outranks(&candidate, &ranked[at]); at++)
    if (memcmp(&ranked[at].config, &candidate.config, sizeof candidate.config) == 0)
      return;
  if (at == MG_MAX_LAYER_CANDIDATES)
    return;
  ranking->count = mg_min(ranking->count + 1, MG_MAX_LAYER_CANDIDATES);
  memmove(&ranked[at + 1], &ranked[at], (size_t)(ranking->count - 1 - at) * sizeof candidate);
  ranked[at] = candidate;
}

static bool has_precision(const mg_strategy *strategy, const mg_layer_problem *layer) {
  return layer->precision != MG_QUANTIZED || !strategy->never_quantizes;
}

/* Leaves the ranking empty, or with only the tuned candidate. */
static void start_with_tuned(mg_layer_request request, const mg_layer_config *pins,
                             mg_layer_ranking *ranking) {
  const mg_layer_config *tuned =
      mg_tuning_find_layer(request.tuning, request.layer, request.profile);
  ranking->count = 0;
  if (!tuned || !has_precision(mg_strategies[tuned->strategy], request.layer))
    return;
  mg_strategies[tuned->strategy]->list(request, tuned, ranking);
  mg_layer_candidate *first = &ranking->candidates[0];
  first->tuned = true;
  ranking->count = mg_is_legal(first) && mg_layer_obeys(&first->config, pins);
}

void mg_rank_layer(mg_layer_request request, const mg_layer_config *pins,
                   mg_layer_ranking *ranking) {
  start_with_tuned(request, pins, ranking);
  for (int32_t i = 0; i < mg_strategy_count; i++)
    if (mg_allows(pins->strategy, i) && has_precision(mg_strategies[i], request.layer))
      mg_strategies[i]->list(request, pins, ranking);
  if (!ranking->count) /* The strategy is pinned. */
    mg_offer(ranking,
             (mg_layer_candidate){.config = mg_gemmless_config(pins->strategy),
                                  .fault = "it computes in another precision than is asked for"});
}

void mg_explain_layer(const mg_layer_ranking *ranking, int32_t rank, mg_reason *verdict) {
  const mg_layer_candidate *candidate = &ranking->candidates[rank];
  const mg_layer_candidate *best = &ranking->candidates[0];
  if (candidate->fault)
    mg_say(verdict, "not legal: %s", candidate->fault);
  else if (candidate->w13.fault)
    mg_say(verdict, "w13 is not legal: %s", candidate->w13.fault);
  else if (candidate->w2.fault)
    mg_say(verdict, "w2 is not legal: %s", candidate->w2.fault);
  else if (best->tuned)
    mg_say(verdict,
           rank ? "lost to the tuning cache" : "chosen: the tuning cache measured it fastest");
  else if (rank == 0 && candidate->config.w13.kernel == MG_UNPINNED)
    mg_say(verdict, "chosen: it is a single launch");
  else if (rank == 0)
    mg_say(verdict, "chosen: w13 %.1f us, w2 %.1f us", candidate->w13.cost.total_us,
           candidate->w2.cost.total_us);
  else if (isinf(best->predicted_us))
    mg_say(verdict, "tied: this backend predicts no times, and it is listed later");
  else
    mg_say(verdict, "lost by %.1f%%", 100 * (candidate->predicted_us / best->predicted_us - 1));
}

/* Ranks the candidates of all strategies for a layer, as ranking.h does those for a GEMM. */
#ifndef MG_MOE_LAYER_RANKING_H
#define MG_MOE_LAYER_RANKING_H

#include "moe/ranking.h"
#include "moe/strategy.h"

enum { MG_MAX_LAYER_CANDIDATES = 96 };

struct mg_layer_ranking {
  mg_layer_candidate candidates[MG_MAX_LAYER_CANDIDATES]; /* Best first. The rest are dropped. */
  int32_t count;                                          /* At least 1. */
};

/* Every candidate obeys `pins`. The tuning cache's entry comes first if it does and is legal. */
void mg_rank_layer(mg_layer_request request, const mg_layer_config *pins,
                   mg_layer_ranking *ranking);

static inline bool mg_is_legal(const mg_layer_candidate *candidate) {
  return !candidate->fault && !candidate->w13.fault && !candidate->w2.fault;
}

/* Why the candidate at `rank` won, lost or is not legal. */
void mg_explain_layer(const mg_layer_ranking *ranking, int32_t rank, mg_reason *verdict);

#endif

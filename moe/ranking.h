/* From a shape and a device profile to a launch: the families list and assess their candidates, and
 * this ranks them by predicted time. Pure functions, which need no GPU. */
#ifndef MG_MOE_RANKING_H
#define MG_MOE_RANKING_H

#include "moe/config.h"

enum { MG_MAX_CANDIDATES = 128 };

typedef struct {
  mg_candidate candidates[MG_MAX_CANDIDATES]; /* Best first, and the illegal ones last. */
  int32_t count;                              /* At least 1. */
} mg_ranking;

/* Every candidate obeys `pins`. `tuned`, which may be NULL, comes first if it does and is legal. */
void mg_rank(const mg_problem *problem, const mg_profile *profile, const mg_config *pins,
             const mg_config *tuned, mg_ranking *ranking);

/* Why the candidate at `rank` won, lost or is not legal. */
void mg_explain(const mg_ranking *ranking, int32_t rank, mg_reason *verdict);

#endif

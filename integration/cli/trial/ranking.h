/* The library's ways to run a case, best first. */
#ifndef CLI_TRIAL_RANKING_H
#define CLI_TRIAL_RANKING_H

#include "host.h"

struct ranking {
  moegemm_config_info *configs; /* The caller frees it. */
  int count;
  int legal; /* These come first. */
};

/* Tells the user, and returns an empty ranking, if the library refuses the case. */
struct ranking rank_case(const struct host *host, const struct named_case *subject,
                         const char *config);

/* Whether the query says so of this config. False if it refuses it. */
bool is_portable(const struct host *host, const struct named_case *subject, const char *config);

#endif

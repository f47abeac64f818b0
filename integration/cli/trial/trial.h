/* One case, with the plans that contend on its data. What goes wrong is told to the user here. */
#ifndef CLI_TRIAL_TRIAL_H
#define CLI_TRIAL_TRIAL_H

#include "device/timing.h"
#include "host.h"
#include "trial/check.h"

enum standing { REFUSED, PLANNED, WRONG, CORRECT };

struct contender {
  const struct trial *trial;
  const char *config; /* Borrowed. */
  enum standing standing;
  moegemm_plan *plan;
  moegemm_config_info choice; /* What the library made of the config. */
  struct errors errors;       /* Against FP64. NaN until it is checked. */
  double us;                  /* NaN until it is timed. */
};

/* Its parts point at each other, so it stays where it was opened. */
struct trial {
  const struct host *host;
  const struct gemm_case *gemm;
  struct placement placement;
  struct problem problem;
  struct contender *contenders;
  int contender_count;
};

/* Plans each config, and makes the data. Fails if the case does not fit in memory, or if every
 * config is refused. The trial is to be closed either way. */
bool open_trial(struct trial *trial, const struct host *host, const struct gemm_case *gemm,
                const char *const *configs, int config_count);
void close_trial(struct trial *trial);

/* Runs a planned contender on dirty buffers, and compares its output with FP64. The output stays
 * in the problem until the next run. */
void check_contender(struct contender *contender);
/* All of the planned ones. False if any is wrong. */
bool check_contenders(struct trial *trial);

void mark_wrong(struct contender *contender, const char *cause);

struct call contender_call(const struct contender *contender);

#endif

/* One case, with the plans that contend on its data. What goes wrong is told to the user here. */
#ifndef CLI_TRIAL_TRIAL_H
#define CLI_TRIAL_TRIAL_H

#include "host.h"
#include "layer/layer.h"
#include "layer/pins.h"
#include "trial/check.h"

enum standing { REFUSED, PLANNED, WRONG, CORRECT };

/* The first stages of a contender's run. */
struct prefix {
  const struct contender *contender;
  int stages; /* 0 is the whole run. */
  double us;  /* NaN until it is timed. */
};

struct contender {
  const struct trial *trial;
  const char *config; /* Borrowed. */
  char label[512];    /* For messages. */
  enum standing standing;
  int64_t workspace_bytes;
  struct errors errors;                       /* Against FP64. NaN until it is checked. */
  struct prefix prefixes[MOEGEMM_MAX_STAGES]; /* By their `stages`. */

  /* What the library made of the config: for a GEMM, and for a layer. */
  moegemm_plan *plan;
  moegemm_gemm_info gemm_info;
  moegemm_config_info choice;
  struct pins pins;
  moegemm_layer_plan *layer_plan;
  moegemm_layer_info layer_info;
};

struct work {
  double multiply_adds;
  double essential_bytes; /* What any implementation has to move. */
  double needed_bytes;    /* A generous estimate of the memory for its data and references. */
};

/* Its parts point at each other, so it stays where it was opened. */
struct trial {
  const struct host *host;
  const struct named_case *subject;
  const struct trial_kind *kind;
  struct work work;
  struct buffers buffers;
  struct contender *contenders;
  int contender_count;

  /* Of a GEMM. */
  struct placement placement;
  struct problem problem;
  moegemm_gemm_args args;
  /* Of a layer. */
  struct draw draw;
  struct layer layer;
};

/* The steps in which GEMMs and layers differ, in the order in which they are taken. */
struct trial_kind {
  struct work (*lay_out)(struct trial *trial);
  /* Describes the plan, and makes it unless the card is only modelled. */
  bool (*plan)(struct contender *contender, struct failure *failure);
  /* Makes the operands and the answer in FP64. Weights are laid out as the query of
   * `planned` asks, which no config changes. */
  bool (*generate)(struct trial *trial, const struct contender *planned, struct failure *failure);
  moegemm_status (*run)(const struct prefix *prefix, moegemm_error *error);
};

extern const struct trial_kind GEMM_TRIAL, LAYER_TRIAL;

/* That strategy has a reference of its own, since it rounds less than any other. */
static inline bool in_one_launch(const struct contender *contender) {
  return strcmp(contender->layer_info.strategy, "one_launch") == 0;
}

static inline bool is_layer(const struct trial *trial) {
  return trial->kind == &LAYER_TRIAL;
}

/* Plans each config for one case of a list. Fails if every config is refused. */
bool plan_trial(struct trial *trial, const struct host *host, const struct case_list *list,
                int index, const char *const *configs, int config_count);
/* That, and makes the data. Also fails if the case does not fit in memory, or cannot be packed. */
bool open_trial(struct trial *trial, const struct host *host, const struct case_list *list,
                int index, const char *const *configs, int config_count);
/* Follows either of those, whether it failed or not. */
void close_trial(struct trial *trial);

/* Runs a planned contender on dirty buffers, and compares its output with FP64. The output stays
 * in the buffers until the next run. */
void check_contender(struct contender *contender);
/* All of the planned ones. False if any is wrong. */
bool check_contenders(struct trial *trial);

void mark_wrong(struct contender *contender, const char *cause);

struct call prefix_call(struct prefix *prefix);

/* Of the whole run. NaN until it is timed. */
static inline double time_of(const struct contender *contender) {
  return contender->prefixes[0].us;
}

/* ---- Weights as the library asks for them, which the references never see (packing.c) ---- */

/* Sets the data and the scales of `given`: to those of `weights`, or to a packed copy. `layout`
 * and `expert_bytes` are what a query gave. */
bool hand_over_weights(const struct host *host, const struct tensor *weights,
                       moegemm_weight_layout layout, int64_t expert_bytes, struct pool *pool,
                       moegemm_expert_weights *given, struct failure *failure);

/* ---- The library's ways to run a case, best first (ranking.c) ---- */

struct ranking {
  struct candidate {
    struct config_text config; /* It pins this one. */
    double predicted_us;
    moegemm_config_info gemm; /* One of these two. */
    moegemm_layer_config_info layer;
  } *candidates; /* The caller frees it. It has room for one more. */
  int count;
  int legal; /* These come first. */
};

/* Tells the user, and returns an empty ranking, if the library refuses the case. */
struct ranking rank_case(const struct trial *trial, const char *config);

#endif

/* A strategy is a way to turn a layer into launches. Each is a file in strategies/. */
#ifndef MG_MOE_STRATEGY_H
#define MG_MOE_STRATEGY_H

#include "kernels/target.h"
#include "moe/layer_problem.h"
#include "moe/tuning.h"

enum { MG_MAX_STAGES = 8 };

typedef struct {
  mg_layer_config config;
  mg_candidate w13; /* Each has the launch of its part of `config`, if the strategy runs GEMMs. */
  mg_candidate w2;
  const char *fault; /* Why it is not legal, whatever its GEMMs, or NULL. */
  double predicted_us;
  bool tuned;
} mg_layer_candidate;

typedef struct {
  const mg_layer_problem *layer;
  const mg_profile *profile;
  const mg_tuning *tuning;
} mg_layer_request;

typedef struct mg_layer_ranking mg_layer_ranking;

/* What a host must know of a candidate. */
typedef struct {
  int64_t workspace_bytes;
  bool portable; /* As in moegemm_layer_info. */
  int32_t stage_count;
  const char *stages[MG_MAX_STAGES];
} mg_layer_needs;

/* The operands of every stage. */
typedef struct {
  mg_layer layer;
  mg_gemm w13;
  mg_gemm w2;
  bool weight_before_w2;
  char *workspace;
  void *stream;
} mg_layer_run;

typedef struct {
  const char *name;
  bool never_quantizes; /* Otherwise it multiplies inputs of the problem's formats. */

  /* Planning. These are pure functions, which need no GPU. */

  /* Offers each candidate that obeys `pins` and is worth ranking: one at least, if with a fault. */
  void (*list)(mg_layer_request request, const mg_layer_config *pins, mg_layer_ranking *ranking);
  mg_layer_needs (*describe)(const mg_layer_problem *layer, const mg_layer_candidate *chosen);

  /* Running. */

  mg_cuda_result (*load)(const mg_target *target, const mg_layer_problem *layer,
                         const mg_layer_candidate *chosen);
  /* `run` comes with its sizes, and the caller's buffers and options. This fills in the rest, and
   * is NULL where nothing is left. */
  void (*wire)(const mg_layer_problem *layer, const mg_layer_candidate *chosen, mg_layer_run *run);
  /* `number` counts the stages that `describe` names. */
  mg_cuda_result (*launch)(const mg_target *target, const mg_layer_candidate *chosen,
                           const mg_layer_run *run, int32_t number);
} mg_strategy;

/* mg_layer_config.strategy is an index here. */
enum { MG_STAGED, MG_ONE_LAUNCH };
extern const mg_strategy *const mg_strategies[];
extern const int32_t mg_strategy_count;

void mg_offer(mg_layer_ranking *ranking, mg_layer_candidate candidate);

#endif

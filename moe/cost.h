/* The cost model of the Hopper kernels. docs/tuning.md says how it was fitted. */
#ifndef MG_MOE_COST_H
#define MG_MOE_COST_H

#include "kernels/launch.h"
#include "moe/problem.h"
#include "moe/profile.h"

typedef struct {
  double total_us;
  double memory_us;   /* To move the operands through device memory. */
  double sm_us;       /* For the busiest SM to work through its tiles. */
  double overhead_us; /* Launches, start-up and stream-K's reduction. */
} mg_cost;

/* For a Hopper kernel. Also sets launch->policy, the costs that stream-K weighs on the device, from
 * the same model. */
mg_cost mg_predict(const mg_problem *problem, const mg_profile *profile, mg_launch *launch);

/* How many tiles the workers of a Hopper kernel share. A cluster's tile counts once. */
double mg_expected_tiles(const mg_problem *problem, const mg_profile *profile,
                         const mg_config *config);

mg_cost mg_predict_simt(const mg_problem *problem, const mg_profile *profile);

/* In microseconds: a kernel in a chain of dependent launches that only moves `bytes`. */
double mg_predict_pass(const mg_profile *profile, double bytes);

/* More time where one GEMM follows another. */
double mg_predict_handover(const mg_config *first, const mg_config *second);

#endif

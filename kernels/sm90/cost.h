/* The cost model of the Hopper kernels. docs/tuning.md says how it was fitted. */
#ifndef MG_KERNELS_SM90_COST_H
#define MG_KERNELS_SM90_COST_H

#include "kernels/family.h"

/* Also sets launch->policy, the costs that stream-K weighs on the device, from the same model. */
mg_cost mg_sm90_predict(const mg_problem *problem, const mg_profile *profile, mg_launch *launch);

/* How many tiles the workers share. A cluster's tile counts once. */
double mg_sm90_expected_tiles(const mg_problem *problem, const mg_profile *profile,
                              const mg_config *config);

#endif

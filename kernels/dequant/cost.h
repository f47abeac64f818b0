/* The time of a dequantizing kernel, by a roofline. */
#ifndef MG_KERNELS_DEQUANT_COST_H
#define MG_KERNELS_DEQUANT_COST_H

#include "kernels/dequant/family.h"

/* Also sets the launch's policy for stream-K. */
mg_cost mg_dequant_predict(const mg_problem *problem, const mg_profile *profile, mg_launch *launch);

#endif

/* The cost model of the dequantizing kernels. */
#ifndef MG_KERNELS_DEQUANT_COST_H
#define MG_KERNELS_DEQUANT_COST_H

#include "kernels/family.h"

/* As mg_assess_deal. */
void mg_dequant_predict(const mg_problem *problem, const mg_profile *profile,
                        mg_candidate *candidate);

#endif

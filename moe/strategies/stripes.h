/* When a staged layer's combine follows w2, and what that costs. See kernels/stages/combine.cu. */
#ifndef MG_MOE_STRATEGIES_STRIPES_H
#define MG_MOE_STRATEGIES_STRIPES_H

#include "moe/strategy.h"

/* `pins` for w2, with the stripes that suit the layer. Returns false if L2 holds all products
 * anyway, or not even stripes. */
bool mg_pin_stripes(const mg_layer_problem *layer, const mg_profile *profile, mg_config *pins);

/* Of a w2 that spares SMs, together with the combine on those. */
double mg_predict_stripes(const mg_layer_problem *layer, const mg_profile *profile,
                          const mg_candidate *w2);

#endif

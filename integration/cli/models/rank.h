/* What one rank runs of a model, as the options share it out. */
#ifndef CLI_MODELS_RANK_H
#define CLI_MODELS_RANK_H

#include "options.h"

/* Fills an empty list with the layer of --model at each count of --tokens, and completes the
 * options' format from the model's. */
bool add_model_cases(struct options *options, struct case_list *list, struct failure *failure);

#endif

/* The expert layers of published models. */
#ifndef CLI_CASES_MODELS_H
#define CLI_CASES_MODELS_H

#include "cases/cases.h"

enum model { V4PRO, V4FLASH, V3, K2, QWEN235B, QWEN30B, MIXTRAL, GPTOSS };

extern const struct choice MODELS[];

/* How many ranks divide the experts, and how many the intermediate size. */
struct sharding {
  int64_t expert_parallel, tensor_parallel;
  bool mxfp4; /* A rank's share is then rounded up to whole groups, as in vLLM. */
};

struct recipe recipe_of(enum model model);

/* Fills an empty list with one rank's layer at each of the counts in `tokens`. */
bool add_model_cases(enum model model, struct sharding sharding, const char *tokens,
                     struct case_list *list, struct failure *failure);

#endif

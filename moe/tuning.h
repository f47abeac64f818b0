/* The tuning cache: measured choices, by device and shape. docs/tuning.md gives the format. */
#ifndef MG_MOE_TUNING_H
#define MG_MOE_TUNING_H

#include "kernels/problem.h"
#include "moe/layer_config.h"
#include "moe/layer_problem.h"
#include "moe/profile.h"

#include <stddef.h>

typedef struct {
  uint64_t key; /* Of the device and the shape, rows aside. */
  int32_t rows;
  bool is_layer;
  union { /* These name their kernels. Other choices may be MG_UNPINNED. */
    mg_config gemm;
    mg_layer_config layer;
  };
} mg_tuning_entry;

/* All zeros is an empty cache. */
typedef struct {
  mg_tuning_entry *entries;
  size_t count;
} mg_tuning;

/* Adds the file's entries for this device. On failure `tuning` is as it was. */
bool mg_tuning_load(mg_tuning *tuning, const char *path, const mg_profile *profile, mg_reason *why);

void mg_tuning_free(mg_tuning *tuning);

/* The entry for this shape whose rows are nearest, if they are near. Else NULL. */
const mg_config *mg_tuning_find(const mg_tuning *tuning, const mg_problem *problem,
                                const mg_profile *profile);
const mg_layer_config *mg_tuning_find_layer(const mg_tuning *tuning, const mg_layer_problem *layer,
                                            const mg_profile *profile);

/* Safely beside other writers. */
bool mg_tuning_store(const char *path, const mg_problem *problem, const mg_profile *profile,
                     const mg_config *config, double us, mg_reason *why);
bool mg_tuning_store_layer(const char *path, const mg_layer_problem *layer,
                           const mg_profile *profile, const mg_layer_config *config, double us,
                           mg_reason *why);

#endif

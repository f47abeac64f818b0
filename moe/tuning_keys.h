/* How the tuning cache names a device and a shape. Stored files hold these names: never change one.
 */
#ifndef MG_MOE_TUNING_KEYS_H
#define MG_MOE_TUNING_KEYS_H

#include "kernels/problem.h"
#include "kernels/profile.h"
#include "moe/layer_problem.h"

#define MG_LAYER_PREFIX "layer,"

enum { MG_NAME_BYTES = 192 };

typedef struct {
  char device[MG_NAME_BYTES];
  char shape[MG_NAME_BYTES];
  uint64_t key; /* Of those two. */
  int32_t rows;
} mg_identity;

void mg_name_device(const mg_profile *profile, char name[MG_NAME_BYTES]);

mg_identity mg_identify_gemm(const mg_problem *problem, const mg_profile *profile);
mg_identity mg_identify_layer(const mg_layer_problem *layer, const mg_profile *profile);

#endif

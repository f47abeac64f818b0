#include "kernels/family.h"

int32_t mg_list_the_only_way(const mg_problem *problem, const mg_profile *profile,
                             const mg_config *pins, mg_config variants[MG_MAX_VARIANTS]) {
  (void)problem, (void)profile;
  variants[0] = (mg_config){.kernel = pins->kernel,
                            .ctas = mg_kernels[pins->kernel].ctas_per_sm,
                            .stages = 1,
                            .cluster = 1,
                            .split = 1,
                            .pdl = 1};
  return 1;
}

mg_config mg_pin_config(mg_config config, const mg_config *pins) {
  int32_t *choices = (int32_t *)&config;
  for (size_t i = 0; i < sizeof config / sizeof *choices; i++)
    if (((const int32_t *)pins)[i] != MG_UNPINNED)
      choices[i] = ((const int32_t *)pins)[i];
  return config;
}

#include "kernels/family.h"

const char *mg_find_type_misfit(const mg_problem *problem, const mg_kernel *kernel) {
  const mg_formats *formats = &problem->formats;
  if (kernel->weights != (formats->weights == MG_UINT4 ? MG_INT4 : formats->weights))
    return "it is for weights of another type";
  if (kernel->input != formats->input)
    return "it is for inputs of another type";
  return kernel->weights == MG_INT4 && mg_is_16_bit(formats->input) &&
                 formats->weight_scales.type != formats->input
             ? "it needs the scales of 4-bit integers to be of the input's type"
             : NULL;
}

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

/* Evicting weights first leaves L2 to the output's dirty lines, which is slower where there are
 * many. It pays while k is so many times an expert's rows. Layers on an H200 gain for longer,
 * by up to 7%. */
bool mg_should_evict(const mg_problem *problem, const mg_profile *profile) {
  enum { K_PER_ROW = 64, LONGER_K_PER_ROW = 16 };
  const bool gains_longer = problem->expected_tokens && profile->evicts_longer;
  return problem->expected_rows / problem->capacity.experts <=
         problem->k / (gains_longer ? LONGER_K_PER_ROW : K_PER_ROW);
}

mg_config mg_pin_config(mg_config config, const mg_config *pins) {
  int32_t *choices = (int32_t *)&config;
  for (size_t i = 0; i < sizeof config / sizeof *choices; i++)
    if (((const int32_t *)pins)[i] != MG_UNPINNED)
      choices[i] = ((const int32_t *)pins)[i];
  return config;
}

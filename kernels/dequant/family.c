/* Which of the dequantizing kernels, and which of their configurations, may run a problem. */
#include "kernels/dequant/family.h"

#include "kernels/dealing.h"
#include "kernels/dequant/cost.h"
#include "kernels/dequant/launch.h"

static const char *find_misfit(const mg_problem *problem, const mg_profile *profile,
                               const mg_kernel *kernel) {
  const mg_formats *formats = &problem->formats;
  if (profile->compute_capability != MG_SM90_CAPABILITY)
    return "it needs a Hopper GPU (compute capability 9.0)";
  const char *other_types = mg_find_type_misfit(problem, kernel);
  if (other_types)
    return other_types;
  if (!mg_is_packed(formats->weights) && formats->weight_scales.cols % kernel->group)
    return "it needs weight scales per multiple of 32 along k";
  return mg_is_aligned(problem) ? NULL : "it needs n and k to be multiples of 16";
}

static void assess(const mg_problem *problem, const mg_profile *profile, mg_candidate *candidate) {
  const mg_kernel *kernel = &mg_kernels[candidate->launch.config.kernel];
  candidate->launch.workers = mg_usable_sms(profile);
  if (problem->activates && problem->gating == MG_STACKED && mg_is_packed(kernel->weights) &&
      problem->n / 2 % MG_SHELF_ROWS)
    candidate->fault = "to fuse the activation, stacked up rows must start where a tile can";
  else
    mg_dequant_predict(problem, profile, candidate);
}

static int32_t list(const mg_problem *problem, const mg_profile *profile, const mg_config *pins,
                    mg_config variants[MG_MAX_VARIANTS]) {
  mg_list_the_only_way(problem, profile, pins, variants);
  mg_config config = variants[0];
  config.cohort = MG_DEALT_COHORT;
  config.evict = mg_should_evict(problem, profile);
  const int32_t count = mg_can_balance(&problem->capacity) ? 4 : 2;
  for (int32_t i = 0; i < count; i++) {
    config.split = i % 2 == 0;
    config.balance = i / 2;
    variants[i] = mg_pin_config(config, pins);
  }
  return count;
}

static const mg_config_key keys[] = {
    MG_KEY(split, .high = MG_MAX_PEERS, .zero = "auto"), MG_KEY(balance, .high = 1),
    MG_KEY(cohort, .low = 1, .high = 64), MG_KEY(evict, .high = 1), MG_KEY(pdl, .high = 1)};

const mg_family mg_dequant_family = {.name = "dequant",
                                     .keys = keys,
                                     .key_count = sizeof keys / sizeof *keys,
                                     .find_misfit = find_misfit,
                                     .list = list,
                                     .assess = assess,
                                     .load = mg_dequant_load,
                                     .run = mg_dequant_run};

/* Which of the dequantizing kernels, and which of their configurations, may run a problem. */
#include "kernels/dequant/family.h"

#include "kernels/dequant/cost.h"
#include "kernels/dequant/launch.h"
#include "kernels/dequant/workspace.h"

enum { DEFAULT_COHORT = 8, EVICT_FROM_K_PER_ROW = 64 };

static const char *find_misfit(const mg_problem *problem, const mg_profile *profile,
                               const mg_kernel *kernel) {
  const mg_formats *formats = &problem->formats;
  if (profile->compute_capability != MG_SM90_CAPABILITY)
    return "it needs a Hopper GPU (compute capability 9.0)";
  if (kernel->weights != (formats->weights == MG_UINT4 ? MG_INT4 : formats->weights))
    return "it is for weights of another type";
  if (kernel->input != formats->input)
    return "it is for inputs of another type";
  if (kernel->weights == MG_INT4 && formats->weight_scales.type != formats->input)
    return "it needs the scales of 4-bit integers to be of the input's type";
  if (!mg_is_packed(formats->weights) && formats->weight_scales.cols % kernel->group)
    return "it needs weight scales per multiple of 32 along k";
  return mg_is_aligned(problem) ? NULL : "it needs n and k to be multiples of 16";
}

static const char *find_fault(const mg_problem *problem, const mg_config *config) {
  if (problem->batch_invariant && config->split != 1)
    return "splitting k changes the order of sums, and the plan is batch-invariant";
  if (problem->activates && problem->gating == MG_STACKED &&
      mg_is_packed(problem->formats.weights) && problem->n / 2 % MG_SHELF_ROWS)
    return "to fuse the activation, stacked up rows must start where a tile can";
  return NULL;
}

static void assess(const mg_problem *problem, const mg_profile *profile, mg_candidate *candidate) {
  mg_launch *launch = &candidate->launch;
  launch->workers = mg_usable_sms(profile);
  candidate->fault = find_fault(problem, &launch->config);
  if (candidate->fault)
    return;
  candidate->cost = mg_dequant_predict(problem, profile, launch);
  candidate->workspace_bytes = mg_lay_out_dequant(launch).bytes;
}

static int32_t list(const mg_problem *problem, const mg_profile *profile, const mg_config *pins,
                    mg_config variants[MG_MAX_VARIANTS]) {
  mg_list_the_only_way(problem, profile, pins, variants);
  mg_config config = variants[0];
  config.cohort = DEFAULT_COHORT;
  config.evict =
      problem->expected_rows / problem->capacity.experts <= problem->k / EVICT_FROM_K_PER_ROW;
  variants[0] = mg_pin_config(config, pins);
  config.split = 0;
  variants[1] = mg_pin_config(config, pins);
  return 2;
}

static const mg_config_key keys[] = {MG_KEY(split, .high = MG_MAX_PEERS, .zero = "auto"),
                                     MG_KEY(cohort, .low = 1, .high = 64), MG_KEY(evict, .high = 1),
                                     MG_KEY(pdl, .high = 1)};

const mg_family mg_dequant_family = {.keys = keys,
                                     .key_count = sizeof keys / sizeof *keys,
                                     .find_misfit = find_misfit,
                                     .list = list,
                                     .assess = assess,
                                     .load = mg_dequant_load,
                                     .run = mg_dequant_run};

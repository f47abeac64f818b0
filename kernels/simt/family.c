#include "kernels/simt/family.h"

#include "kernels/simt/launch.h"

static const double flop_per_cycle = 64; /* Of an SM. An estimate. */

static const char *const too_old = "it needs a GPU of compute capability 7.5 or later";

/* An old GPU is no misfit, so that it has a candidate to give the reason. */
static const char *find_misfit(const mg_problem *problem, const mg_profile *profile,
                               const mg_kernel *kernel) {
  (void)problem, (void)kernel;
  return profile->compute_capability ? NULL : too_old;
}

static mg_cost predict(const mg_problem *problem, const mg_profile *profile) {
  const double rows = problem->expected_rows + mg_live_experts(problem) * (double)MG_SIMT_TILE / 2;
  const double flop = 2 * rows * problem->n * problem->k;
  const double sm_us = mg_cycles_to_us(profile, flop / (flop_per_cycle * mg_usable_sms(profile)));
  return (mg_cost){
      .total_us = sm_us + profile->launch_us, .sm_us = sm_us, .overhead_us = profile->launch_us};
}

static void assess(const mg_problem *problem, const mg_profile *profile, mg_candidate *candidate) {
  candidate->launch.workers = mg_resident_ctas(profile, MG_SIMT_CTAS);
  if (profile->compute_capability < MG_SIMT_CAPABILITY)
    candidate->fault = too_old;
  else if (problem->activates || (problem->gathers && mg_is_quantized(problem->formats.input)))
    candidate->fault = "it neither gathers quantized rows nor fuses the activation";
  else
    candidate->cost = predict(problem, profile);
}

const mg_family mg_simt_family = {
    .name = "simt",
    .tier = MG_LAST_TIER,
    .last_resort = "it is pinned, or no tuned kernel fits this format, shape and device",
    .portable = true,
    .find_misfit = find_misfit,
    .list = mg_list_the_only_way,
    .assess = assess,
    .load = mg_simt_load,
    .run = mg_simt_run};

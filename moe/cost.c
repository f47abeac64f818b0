#include "moe/cost.h"

mg_split_policy mg_split_costs(const mg_problem *problem, const mg_profile *profile,
                               const mg_launch *launch) {
  const mg_kernel *kernel = &mg_kernels[launch->config.kernel];
  const float rows =
      (float)mg_clamp(problem->expected_rows / problem->capacity.experts, 8, kernel->tile_rows);
  const float n = (float)kernel->tile_n;
  const float a = (n + rows) * 2, b = n * rows / 31;
  return (mg_split_policy){launch->config.split, (a > b ? a : b) / 1500,
                           n * 128 * (float)launch->config.cluster / (float)profile->memory_gbps /
                               1000,
                           1.5F + n * rows * 4 / 60 / 1500, 0.2F + n * rows * 4 / 60 / 1500};
}

mg_cost mg_predict(const mg_problem *problem, const mg_profile *profile, const mg_launch *launch) {
  (void)profile;
  const mg_config *c = &launch->config;
  return (mg_cost){.total_us = c->kernel * 10 + c->cluster + (c->split != 1) +
                               (c->queue != (problem->capacity.layout != MG_MASKED))};
}

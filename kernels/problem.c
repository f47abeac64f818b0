#include "kernels/problem.h"

#include <math.h>

bool mg_is_aligned(const mg_problem *problem) {
  return problem->n % 16 == 0 && problem->k % 16 == 0;
}

double mg_expected_tokens(const mg_problem *problem) {
  return problem->expected_tokens ? problem->expected_tokens : problem->expected_rows;
}

double mg_live_experts(const mg_problem *problem) {
  const double experts = problem->capacity.experts;
  const double tokens = mg_expected_tokens(problem);
  return experts * (1 - pow(1 - fmin(problem->expected_rows / tokens / experts, 1), tokens));
}

const char *mg_layout_name(mg_layout layout) {
  static const char *const names[] = {[MG_OFFSETS] = "offsets",
                                      [MG_ROW_IDS] = "row-ids",
                                      [MG_PREFIX_SUMS] = "prefix-sums",
                                      [MG_MASKED] = "masked"};
  return names[layout];
}

int32_t mg_index_length(const mg_routing *routing) {
  if (routing->layout == MG_ROW_IDS)
    return routing->rows;
  return routing->experts + (routing->layout == MG_OFFSETS);
}

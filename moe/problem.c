#include "moe/problem.h"

bool mg_is_aligned(const mg_problem *problem) {
  return problem->n % 16 == 0 && problem->k % 16 == 0;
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

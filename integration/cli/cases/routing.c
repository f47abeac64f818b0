#include <stdlib.h>

#include "cases/cases.h"
#include "jobs/random.h"

/* Beyond this many rows they are dealt in bundles, so that any case is ready at once. */
enum { MOST_DRAWS = 1 << 20 };

/* Skewed experts have log-normal popularity, with about the spread of the built-in cases. */
static const double SKEW_DEVIATION = 0.7;

const struct choice ROUTINGS[] = {
    {"even", ROUTING_EVEN}, {"random", ROUTING_RANDOM}, {"skewed", ROUTING_SKEWED}, {NULL, 0}};

static void route_evenly(struct gemm_case *gemm, int64_t rows) {
  for (int64_t expert = 0; expert < gemm->experts; expert++)
    gemm->rows_per_expert[expert] = rows / gemm->experts + (expert < rows % gemm->experts);
}

static int64_t first_above(const double *ascending, int64_t count, double value) {
  int64_t low = 0, high = count - 1;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (ascending[middle] > value)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

static void route_by_chance(struct gemm_case *gemm, int64_t rows, double skew, int64_t seed) {
  double *cumulative = allocate_array(gemm->experts, sizeof *cumulative);
  double total = 0;
  for (int64_t expert = 0; expert < gemm->experts; expert++) {
    total += exp(skew * random_gaussians(random_key(seed, RANDOM_POPULARITY), expert).first);
    cumulative[expert] = total;
  }
  const int64_t bundle = divide_up(rows, MOST_DRAWS);
  for (int64_t dealt = 0; dealt < rows; dealt += bundle) {
    const double point = total * random_fraction(random_key(seed, RANDOM_ROUTING), dealt);
    const int64_t expert = first_above(cumulative, gemm->experts, point);
    gemm->rows_per_expert[expert] += smaller(bundle, rows - dealt);
  }
  free(cumulative);
}

void route_rows(struct gemm_case *gemm, int64_t rows, enum routing routing, int64_t seed) {
  gemm->rows_per_expert = allocate_array(gemm->experts, sizeof *gemm->rows_per_expert);
  if (routing == ROUTING_EVEN)
    route_evenly(gemm, rows);
  else
    route_by_chance(gemm, rows, routing == ROUTING_SKEWED ? SKEW_DEVIATION : 0, seed);
}

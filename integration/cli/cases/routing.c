#include <stdlib.h>

#include "cases/cases.h"
#include "jobs/random.h"

/* Beyond this many rows they are dealt in bundles, so that any case is ready at once. */
enum { MOST_DRAWS = 1 << 20 };

/* Skewed experts have log-normal popularity, with about the spread of the built-in cases. */
static const double SKEW_DEVIATION = 0.7;

const struct choice ROUTINGS[] =
    CHOICES({"even", ROUTING_EVEN}, {"random", ROUTING_RANDOM}, {"skewed", ROUTING_SKEWED});

/* Draws experts by their popularity. */
struct lottery {
  double *cumulative; /* The caller frees it. */
  int64_t experts;
  uint64_t key;
};

static struct lottery open_lottery(int64_t experts, enum routing routing, int64_t seed) {
  const double skew = routing == ROUTING_SKEWED ? SKEW_DEVIATION : 0;
  double *cumulative = allocate_array(experts, sizeof *cumulative);
  double total = 0;
  for (int64_t expert = 0; expert < experts; expert++) {
    total += exp(skew * random_gaussians(random_key(seed, RANDOM_POPULARITY), expert).first);
    cumulative[expert] = total;
  }
  return (struct lottery){cumulative, experts, random_key(seed, RANDOM_ROUTING)};
}

static int64_t draw_expert(const struct lottery *lottery, int64_t ticket) {
  int64_t low = 0, high = lottery->experts - 1;
  const double drawn = lottery->cumulative[high] * random_fraction(lottery->key, ticket);
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (lottery->cumulative[middle] > drawn)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

void route_rows(struct gemm_case *gemm, int64_t rows, enum routing routing, int64_t seed) {
  const int64_t experts = gemm->experts, bundle = divide_up(rows, MOST_DRAWS);
  int64_t *counts = gemm->rows_per_expert = allocate_array(experts, sizeof *counts);
  if (routing == ROUTING_EVEN) {
    for (int64_t expert = 0; expert < experts; expert++)
      counts[expert] = rows / experts + (expert < rows % experts);
    return;
  }
  const struct lottery lottery = open_lottery(experts, routing, seed);
  for (int64_t dealt = 0; dealt < rows; dealt += bundle)
    counts[draw_expert(&lottery, dealt)] += smaller(bundle, rows - dealt);
  free(lottery.cumulative);
}

/* Ranks take turns, and so do the experts within each. */
static void pick_in_turn(const struct layer_case *layer, int32_t *ids) {
  for (int64_t i = 0; i < layer->tokens * layer->top_k; i++)
    ids[i] = (int32_t)(i % layer->ranks * layer->experts + i / layer->ranks % layer->experts);
}

/* Of the runs of `size` experts, how many hold one of the first `count` ids. */
static int64_t count_groups(const int32_t *ids, int64_t count, int64_t size) {
  int64_t groups = 0;
  for (int64_t i = 0; i < count; i++) {
    int64_t first = 0;
    while (ids[first] / size != ids[i] / size)
      first++;
    groups += first == i;
  }
  return groups;
}

static bool router_allows(const struct layer_case *layer, const int32_t *ids, int64_t count) {
  for (int64_t i = 0; i + 1 < count; i++)
    if (ids[i] == ids[count - 1])
      return false;
  return !layer->top_groups || count_groups(ids, count, layer->group_experts) <= layer->top_groups;
}

static void pick_by_chance(const struct layer_case *layer, int32_t *ids, struct lottery lottery) {
  int64_t ticket = 0;
  for (int64_t token = 0; token < layer->tokens; token++, ids += layer->top_k) {
    for (int64_t i = 0; i < layer->top_k; i++) {
      do
        ids[i] = (int32_t)draw_expert(&lottery, ticket++);
      while (!router_allows(layer, ids, i + 1));
    }
  }
  free(lottery.cumulative);
}

int32_t *route_tokens(const struct layer_case *layer, enum routing routing, int64_t seed) {
  int32_t *ids = allocate_array(layer->tokens * layer->top_k, sizeof *ids);
  if (routing == ROUTING_EVEN)
    pick_in_turn(layer, ids);
  else
    pick_by_chance(layer, ids, open_lottery(layer->ranks * layer->experts, routing, seed));
  return ids;
}

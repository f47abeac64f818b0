#include "moe/ranking.h"

static mg_candidate assess(const mg_problem *problem, const mg_profile *profile, mg_config config) {
  const mg_kernel *kernel = &mg_kernels[config.kernel];
  mg_candidate candidate = {.launch = {.config = config, .capacity = problem->capacity},
                            .fault = kernel->family->find_misfit(problem, profile, kernel)};
  if (!candidate.fault && !mg_is_in_range(&config))
    candidate.fault = "a pinned value is only for kernels of another family";
  if (!candidate.fault)
    kernel->family->assess(problem, profile, &candidate);
  return candidate;
}

static bool outranks(const mg_candidate *a, const mg_candidate *b) {
  if (a->fault || b->fault)
    return !a->fault;
  return a->tuned != b->tuned ? a->tuned : a->cost.total_us < b->cost.total_us;
}

/* Keeps the ranking sorted and free of repeats. Of equals, the one inserted first stays ahead. A
 * ranking that is full loses its last. */
static void insert(mg_ranking *ranking, mg_candidate candidate) {
  for (int32_t i = 0; i < ranking->count; i++)
    if (mg_same_config(&ranking->candidates[i].launch.config, &candidate.launch.config))
      return;
  int32_t at = mg_min(ranking->count, MG_MAX_CANDIDATES - 1);
  ranking->count = at + 1;
  for (; at > 0 && outranks(&candidate, &ranking->candidates[at - 1]); at--)
    ranking->candidates[at] = ranking->candidates[at - 1];
  ranking->candidates[at] = candidate;
}

/* `pins` name a kernel. */
static int32_t list_variants(const mg_problem *problem, const mg_profile *profile, mg_config pins,
                             mg_config variants[MG_MAX_VARIANTS]) {
  for (pins.family = 0; !mg_is_in_family(pins.kernel, pins.family);)
    pins.family++;
  const int32_t count = mg_family_of(&pins)->list(problem, profile, &pins, variants);
  for (int32_t i = 0; i < count; i++)
    variants[i].family = pins.family;
  return count;
}

static void insert_variants(mg_ranking *ranking, const mg_problem *problem,
                            const mg_profile *profile, const mg_config *pins) {
  mg_config variants[MG_MAX_VARIANTS];
  const int32_t count = list_variants(problem, profile, *pins, variants);
  for (int32_t i = 0; i < count; i++)
    insert(ranking, assess(problem, profile, variants[i]));
}

/* Those that fit, of the pinned family or else of `tier`. Returns whether there are any. */
static bool insert_kernels(mg_ranking *ranking, const mg_problem *problem,
                           const mg_profile *profile, mg_config pins, int32_t tier) {
  bool any_fits = false;
  for (pins.kernel = 0; pins.kernel < mg_kernel_count; pins.kernel++) {
    const mg_family *family = mg_family_of(&pins);
    if ((pins.family == MG_UNPINNED ? family->tier == tier : family == mg_families[pins.family]) &&
        !family->find_misfit(problem, profile, &mg_kernels[pins.kernel])) {
      insert_variants(ranking, problem, profile, &pins);
      any_fits = true;
    }
  }
  return any_fits;
}

/* Where none of a pinned family fits, this one tells best why. */
static int32_t nearest_kernel(const mg_problem *problem, int32_t family) {
  int32_t nearest = 0;
  for (int32_t kernel = 0, best = 0; kernel < mg_kernel_count; kernel++) {
    const int32_t likeness = 1 + (mg_kernels[kernel].weights == problem->formats.weights) +
                             !mg_find_type_misfit(problem, &mg_kernels[kernel]);
    if (mg_is_in_family(kernel, family) && likeness >= best)
      nearest = kernel, best = likeness;
  }
  return nearest;
}

static void insert_tuned(mg_ranking *ranking, const mg_problem *problem, const mg_profile *profile,
                         const mg_config *tuned, const mg_config *pins) {
  mg_config variants[MG_MAX_VARIANTS];
  list_variants(problem, profile, *tuned, variants);
  mg_candidate candidate = assess(problem, profile, variants[0]);
  candidate.tuned = true;
  if (!candidate.fault && mg_obeys(&variants[0], pins))
    insert(ranking, candidate);
}

void mg_rank(const mg_problem *problem, const mg_profile *profile, const mg_config *pins,
             const mg_config *tuned, mg_ranking *ranking) {
  ranking->count = 0;
  if (tuned)
    insert_tuned(ranking, problem, profile, tuned, pins);
  for (int32_t tier = 0; pins->kernel == MG_UNPINNED && tier <= MG_LAST_TIER; tier++)
    if (insert_kernels(ranking, problem, profile, *pins, tier))
      break;
  mg_config named = *pins;
  if (named.kernel == MG_UNPINNED && !ranking->count)
    named.kernel = nearest_kernel(problem, pins->family);
  if (named.kernel != MG_UNPINNED)
    insert_variants(ranking, problem, profile, &named);
}

static const char *largest_loss(const mg_cost *cost, const mg_cost *best) {
  const double memory = cost->memory_us - best->memory_us;
  const double sm = cost->sm_us - best->sm_us;
  const double overhead = cost->overhead_us - best->overhead_us;
  const double slower = cost->total_us - best->total_us;
  if (overhead >= slower / 2)
    return "more time in launches and reductions";
  return memory > sm ? "more memory traffic" : "more work on the busiest SM";
}

void mg_explain(const mg_ranking *ranking, int32_t rank, mg_reason *verdict) {
  const mg_candidate *candidate = &ranking->candidates[rank];
  const mg_cost *cost = &candidate->cost;
  const mg_cost *best = &ranking->candidates[0].cost;
  const char *last_resort = mg_family_of(&candidate->launch.config)->last_resort;
  if (candidate->fault)
    mg_say(verdict, "not legal: %s", candidate->fault);
  else if (candidate->tuned)
    mg_say(verdict, "chosen: the tuning cache measured it fastest");
  else if (last_resort)
    mg_say(verdict, "chosen: %s", last_resort);
  else if (rank == 0)
    mg_say(verdict, "chosen: memory %.1f us, busiest SM %.1f us, overhead %.1f us", cost->memory_us,
           cost->sm_us, cost->overhead_us);
  else if (ranking->candidates[0].tuned)
    mg_say(verdict, "lost to the tuning cache");
  else if (cost->total_us == best->total_us)
    mg_say(verdict, "tied: it is predicted to take as long, and is listed later");
  else
    mg_say(verdict, "lost by %.1f%%: %s", 100 * (cost->total_us / best->total_us - 1),
           largest_loss(cost, best));
}

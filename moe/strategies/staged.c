#include "moe/strategies/staged.h"

#include "moe/layer_ranking.h"
#include "moe/strategies/staged_wiring.h"
#include "moe/strategies/stripes.h"

/* integration/cost fits these to layers on an H100. */
static const double cold_code_us = 2.96;     /* The instruction caches hold only one GEMM kernel. */
static const double route_us = 4.33;         /* The router, which nothing overlaps. */
static const double pass_us = 1.2;           /* A small kernel between two others, */
static const double pass_efficiency = 0.687; /* and its share of the bandwidth. */

/* A kernel in a chain of dependent launches that only moves `bytes`. */
static double predict_pass(const mg_profile *profile, double bytes) {
  return pass_us + bytes / (pass_efficiency * profile->memory_gbps * 1e3);
}

static mg_problem packed_gemm(const mg_layer_problem *layer, int32_t n, int32_t k, mg_type output) {
  return (mg_problem){.capacity = {NULL, MG_OFFSETS, layer->experts, layer->max_rows, 1},
                      .n = n,
                      .k = k,
                      .expected_rows = layer->expected_rows,
                      .expected_tokens = mg_layer_expected_tokens(layer),
                      .formats = mg_packed_formats(layer),
                      .output_type = output,
                      .batch_invariant = layer->batch_invariant};
}

static mg_problem w13_gemm(const mg_layer_problem *layer, bool fuse, bool gather) {
  mg_problem problem = packed_gemm(layer, mg_layer_w13_cols(layer), layer->hidden, MG_BF16);
  if (mg_reads_slabs(layer)) {
    problem.capacity = (mg_routing){NULL, MG_MASKED, layer->experts, layer->max_tokens, 1};
    problem.formats = mg_layer_quantizes(layer) ? layer->formats : problem.formats;
  }
  problem.gathers = gather;
  problem.activates = fuse;
  problem.gating = layer->gating;
  return problem;
}

static mg_problem w2_gemm(const mg_layer_problem *layer) {
  mg_problem problem =
      packed_gemm(layer, layer->hidden, layer->intermediate, mg_product_type(layer));
  problem.is_summed = !layer->masked;
  return problem;
}

/* Keeps the legal candidates, or only the first if that is tuned or not legal. */
static void rank(mg_layer_request request, mg_problem problem, const mg_config *pins,
                 mg_ranking *ranking) {
  const mg_config *tuned = mg_tuning_find(request.tuning, &problem, request.profile);
  mg_rank(&problem, request.profile, pins, tuned, ranking);
  const mg_candidate *candidates = ranking->candidates;
  while (ranking->count > 1 && (candidates[0].tuned || candidates[ranking->count - 1].fault))
    ranking->count--;
}

enum { FUSE = 1, GATHER = 2 }; /* A way to run w13 is a set of these. */

/* The time of the work that w13 leaves to other kernels. */
static double predict_passes(const mg_layer_problem *layer, const mg_profile *profile, int way) {
  const double rows = layer->expected_rows;
  const double copies = !mg_layer_quantizes(layer) ? 0
                        : way & GATHER             ? mg_layer_expected_tokens(layer)
                                                   : rows;
  const double row_bytes = mg_layer_w13_cols(layer) * (double)sizeof(uint16_t) +
                           layer->intermediate * mg_type_bytes(layer->formats.input);
  const double reordered_bytes = rows * layer->hidden * sizeof(uint16_t);
  return (layer->routes ? route_us : 0) + predict_pass(profile, copies * layer->hidden) +
         (layer->reorders ? predict_pass(profile, reordered_bytes) : 0) +
         (way & FUSE ? 0 : predict_pass(profile, rows * row_bytes));
}

/* With the combine. */
static double predict_w2(mg_layer_request request, const mg_candidate *w2) {
  const mg_layer_problem *layer = request.layer;
  if (w2->launch.config.spare && !w2->fault)
    return mg_predict_stripes(layer, request.profile, w2);
  const double rows = layer->expected_rows + mg_layer_expected_tokens(layer);
  const double bytes = rows * layer->hidden * sizeof(uint16_t);
  return w2->cost.total_us + (layer->masked ? 0 : predict_pass(request.profile, bytes));
}

typedef struct {
  mg_ranking ranking;
  double us[MG_MAX_CANDIDATES]; /* Of each, with the combine. */
} w2_launches;

static double predict_gemms(const mg_candidate *w13, const w2_launches *w2, int32_t place) {
  const bool same_code =
      w13->launch.config.kernel == w2->ranking.candidates[place].launch.config.kernel;
  return w13->cost.total_us + w2->us[place] + (same_code ? 0 : cold_code_us);
}

static int32_t best_partner(const mg_candidate *w13, const w2_launches *w2) {
  int32_t best = 0;
  for (int32_t place = 1; place < w2->ranking.count; place++)
    if (predict_gemms(w13, w2, place) < predict_gemms(w13, w2, best))
      best = place;
  return best;
}

static mg_layer_candidate pair(mg_layer_request request, int way, const mg_candidate *w13,
                               const w2_launches *launches, int32_t place) {
  const mg_candidate *w2 = &launches->ranking.candidates[place];
  const mg_layer_config config = {MG_STAGED, (way & FUSE) != 0, (way & GATHER) != 0,
                                  w13->launch.config, w2->launch.config};
  const double lot_us =
      predict_gemms(w13, launches, place) + predict_passes(request.layer, request.profile, way);
  return (mg_layer_candidate){.config = config,
                              .w13 = *w13,
                              .w2 = *w2,
                              .predicted_us = request.layer->expected_lots * lot_us};
}

/* Offers each launch of w13 with the launch of w2 that suits it best, and a lone one with all. */
static void list_way(mg_layer_request request, int way, const mg_config *w13_pins,
                     const w2_launches *w2, mg_layer_ranking *ranking) {
  const mg_grouping *scales = &request.layer->formats.input_scales;
  mg_ranking w13;
  rank(request, w13_gemm(request.layer, way & FUSE, way & GATHER), w13_pins, &w13);
  if (way & FUSE && mg_layer_quantizes(request.layer) && scales->rows == 1 &&
      scales->cols == MG_WHOLE) {
    w13.candidates[0].fault =
        "a scale per token needs all of a row, and a fused activation has only a tile";
    w13.count = 1;
  }
  for (const mg_candidate *one = w13.candidates; one < w13.candidates + w13.count; one++)
    mg_offer(ranking, pair(request, way, one, w2, best_partner(one, w2)));
  if (w13.count == 1 && !w13.candidates[0].fault)
    for (int32_t place = 0; place < w2->ranking.count; place++)
      mg_offer(ranking, pair(request, way, &w13.candidates[0], w2, place));
}

/* Adds the best launch that the combine can follow, if need be in place of the worst. A w2 whose
 * kernel is pinned or tuned is left as it is. */
static void add_stripes(mg_layer_request request, mg_config pins, mg_ranking *w2) {
  const mg_candidate *first = &w2->candidates[0];
  if (pins.kernel != MG_UNPINNED || pins.spare != MG_UNPINNED || first->tuned || first->fault ||
      !mg_pin_stripes(request.layer, request.profile, &pins))
    return;
  const mg_problem problem = w2_gemm(request.layer);
  mg_ranking striped;
  mg_rank(&problem, request.profile, &pins, NULL, &striped);
  for (int32_t i = 0; i < striped.count && !striped.candidates[i].fault; i++)
    if (mg_kernels[striped.candidates[i].launch.config.kernel].tall) {
      w2->count = mg_min(w2->count + 1, MG_MAX_CANDIDATES);
      w2->candidates[w2->count - 1] = striped.candidates[i];
      return;
    }
}

static void list(mg_layer_request request, const mg_layer_config *pins, mg_layer_ranking *ranking) {
  const mg_layer_problem *layer = request.layer;
  w2_launches w2;
  rank(request, w2_gemm(layer), &pins->w2, &w2.ranking);
  add_stripes(request, pins->w2, &w2.ranking);
  for (int32_t place = 0; place < w2.ranking.count; place++)
    w2.us[place] = predict_w2(request, &w2.ranking.candidates[place]);
  const int needed = mg_layer_quantizes(layer) || layer->masked || layer->reorders ? 0 : GATHER;
  if (!request.profile->compute_capability) { /* The CPU has one way, whatever the pins. */
    list_way(request, needed, &pins->w13, &w2, ranking);
    return;
  }
  if (needed && pins->gather == 0)
    mg_offer(ranking, (mg_layer_candidate){.config = mg_gemmless_config(MG_STAGED),
                                           .fault = "16-bit rows are always gathered"});
  for (int way = needed; way <= (FUSE | GATHER); way++)
    if (mg_allows(pins->fuse, (way & FUSE) != 0) && mg_allows(pins->gather, (way & GATHER) != 0))
      list_way(request, way, &pins->w13, &w2, ranking);
}

static mg_stage stage_at(bool has_route, bool reorders, const mg_layer_candidate *chosen,
                         int32_t number) {
  int32_t stage = number + !has_route;
  stage += !reorders && stage >= MG_REORDER;
  return (mg_stage)(stage + (chosen->config.fuse && stage >= MG_ACTIVATION));
}

static mg_layer_needs describe(const mg_layer_problem *layer, const mg_layer_candidate *chosen) {
  static const char *const names[MG_LAYER_STAGES] = {"route",      "dispatch", "reorder", "w13",
                                                     "activation", "w2",       "combine"};
  const bool has_route = mg_has_route_stage(layer);
  mg_layer_needs needs = {.workspace_bytes = mg_staged_workspace_bytes(layer, chosen),
                          .portable = mg_family_of(&chosen->config.w13)->portable ||
                                      mg_family_of(&chosen->config.w2)->portable,
                          .stage_count = MG_LAYER_STAGES - !has_route - !layer->reorders -
                                         chosen->config.fuse};
  for (int32_t number = 0; number < needs.stage_count; number++)
    needs.stages[number] = names[stage_at(has_route, layer->reorders, chosen, number)];
  return needs;
}

static mg_cuda_result load(const mg_target *target, const mg_layer_problem *layer,
                           const mg_layer_candidate *chosen) {
  (void)layer;
  const mg_cuda_result result = mg_target_load_gemm(target, &chosen->w13.launch);
  return result.call ? result : mg_target_load_gemm(target, &chosen->w2.launch);
}

static mg_cuda_result launch(const mg_target *target, const mg_layer_candidate *chosen,
                             const mg_layer_run *run, int32_t number) {
  const bool has_route = run->layer.top_k.scoring && !run->layer.routes_in_dispatch;
  const mg_stage stage = stage_at(has_route, run->layer.input_order != NULL, chosen, number);
  const mg_launch *near = stage < MG_W2 ? &chosen->w13.launch : &chosen->w2.launch;
  if (stage == MG_W13 || stage == MG_W2)
    return mg_target_gemm(target, near, stage == MG_W13 ? &run->w13 : &run->w2, run->workspace,
                          run->stream);
  if ((stage == MG_ROUTE && run->layer.lot) ||
      (stage == MG_COMBINE && run->layer.masked && !run->layer.bias.data))
    return (mg_cuda_result){0};
  return mg_target_stage(target, stage, &run->layer, near->config.pdl, run->stream);
}

const mg_strategy mg_staged_strategy = {.name = "staged",
                                        .list = list,
                                        .describe = describe,
                                        .load = load,
                                        .wire = mg_wire_stages,
                                        .launch = launch};

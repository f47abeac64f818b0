#include "moe/strategies/one_launch.h"

#include "kernels/arena.h"

/* From an H200's times for 13 layers of every format. */
static const double handover_us = 6.6; /* The start, and the wait between the two phases. */
static const double routing_us = 1.5;
static const double token_us = 0.45;
static const double token_stretch = 0.04; /* Each token leaves less room for loads in flight. */

/* Of an SM, for 16 by 128 weights. Plain ones are slow if several scales along those come one by
 * one. */
static double tile_cycles(const mg_formats *formats) {
  if (mg_is_packed(formats->weights))
    return 57;
  if (mg_has_mxfp8_scales(formats->weights, formats->weight_scales))
    return 78; /* On an H100. */
  return formats->weight_scales.cols < MG_GROUP_K ? 95 : 50;
}

static mg_one_launch_layout lay_out(const mg_layer_problem *layer, const mg_profile *profile) {
  return mg_lay_out_one_launch(
      (mg_one_launch_sizes){mg_max(layer->max_tokens, 1), layer->top_k, layer->experts,
                            layer->routes ? MG_MAX_ROUTER_EXPERTS : 0, layer->hidden,
                            layer->intermediate, layer->gating, layer->formats.weights},
      profile);
}

static mg_layer_config without_kindred_family(mg_layer_config pins) {
  mg_config *const gemms[] = {&pins.w13, &pins.w2};
  for (int i = 0; i < 2; i++)
    if (gemms[i]->family != MG_UNPINNED && mg_families[gemms[i]->family]->has_one_launch)
      gemms[i]->family = MG_UNPINNED;
  return pins;
}

static const char *find_fault(mg_layer_request request, const mg_layer_config *config,
                              const mg_layer_config *pins) {
  const mg_layer_problem *layer = request.layer;
  if (layer->masked || mg_is_quantized(layer->input_type))
    return "it needs a routed layer with 16-bit input";
  if (layer->reorders)
    return "its experts share one copy of a token, and these each take their own order";
  const mg_layer_config others = without_kindred_family(*pins);
  if (!mg_layer_obeys(config, &others))
    return "it always fuses and gathers, and has no GEMM to configure";
  if (!request.profile->compute_capability)
    return NULL;
  if (request.profile->compute_capability < MG_MMA_CAPABILITY)
    return "it needs a GPU of compute capability 8.0 or later";
  if (layer->max_tokens > MG_ONE_LAUNCH_TOKENS ||
      layer->max_tokens * layer->top_k > MG_ONE_LAUNCH_SLOTS)
    return "it takes at most 16 tokens, and 256 slots in all";
  if (layer->experts > MG_ONE_LAUNCH_EXPERTS ||
      mg_max(layer->hidden, layer->intermediate) > MG_ONE_LAUNCH_SIZE)
    return "it takes at most 1,024 local experts, and sizes up to 16,384";
  if (!mg_suits_atoms(&layer->formats))
    return MG_ATOMS_NEED;
  if (!lay_out(layer, request.profile).depth)
    return "its inputs do not fit this GPU's shared memory";
  return layer->batch_invariant
             ? "the order of its sums follows the batch, and the plan is batch-invariant"
             : NULL;
}

/* A CTA takes whole tiles of rows, so the busiest may have more than its share. Loading and
 * multiplying overlap only in part. */
static double predict_phase(const mg_profile *profile, double bytes, double items,
                            double item_cycles) {
  return hypot(bytes / (profile->memory_gbps * 1e3),
               mg_cycles_to_us(profile, ceil(items / mg_usable_sms(profile)) * item_cycles));
}

static double predict(const mg_layer_problem *layer, const mg_profile *profile) {
  const mg_problem rows = {.capacity = {NULL, MG_OFFSETS, layer->experts, layer->max_rows, 1},
                           .expected_rows = layer->expected_rows,
                           .expected_tokens = mg_layer_expected_tokens(layer)};
  const double live = mg_live_experts(&rows);
  const mg_formats *formats = &layer->formats;
  const int32_t up = mg_layer_w13_cols(layer);
  const int32_t hidden = layer->hidden;
  const int32_t width = layer->intermediate;
  const int32_t together = layer->gating == MG_STACKED ? 2 : 1; /* Gate and up. */
  const double cycles = tile_cycles(formats) * (1 + token_stretch * layer->max_tokens);
  const double us =
      predict_phase(profile, live * (double)mg_weight_bytes(mg_shape_of(formats, up, hidden)),
                    live * mg_div(up, together * MG_ATOM_ROWS),
                    together * cycles * mg_ceil_div(hidden, MG_GROUP_K)) +
      predict_phase(profile, live * (double)mg_weight_bytes(mg_shape_of(formats, hidden, width)),
                    mg_div(hidden, MG_ATOM_ROWS), cycles * live * mg_ceil_div(width, MG_GROUP_K));
  return profile->launch_us + handover_us + (layer->routes ? routing_us : 0) +
         token_us * layer->max_tokens + us;
}

static void list(mg_layer_request request, const mg_layer_config *pins, mg_layer_ranking *ranking) {
  mg_layer_candidate only = {.config = mg_gemmless_config(MG_ONE_LAUNCH)};
  only.fault = find_fault(request, &only.config, pins);
  if (!only.fault) /* The CPU has no model, and runs the stages faster. */
    only.predicted_us =
        request.profile->compute_capability ? predict(request.layer, request.profile) : INFINITY;
  mg_offer(ranking, only);
}

/* The ledger comes first, in kept lines. */
enum { LEDGER_BYTES = MG_LEDGER_LINES * MG_KEPT_LINE_STRIDE + MG_PART_ALIGNMENT_BYTES };

static mg_layer_needs describe(const mg_layer_problem *layer, const mg_layer_candidate *chosen) {
  (void)chosen;
  mg_layer_needs needs = {.workspace_bytes = LEDGER_BYTES, .stage_count = 1, .stages = {"layer"}};
  mg_append_part(&needs.workspace_bytes,
                 (int64_t)layer->max_tokens * layer->top_k * layer->intermediate, sizeof(uint16_t));
  return needs;
}

static mg_cuda_result load(const mg_target *target, const mg_layer_problem *layer,
                           const mg_layer_candidate *chosen) {
  (void)chosen;
  return mg_target_load_one_launch(target, layer->formats.weights);
}

static mg_cuda_result launch(const mg_target *target, const mg_layer_candidate *chosen,
                             const mg_layer_run *run, int32_t number) {
  (void)chosen, (void)number;
  const mg_one_launch job = {run->layer,
                             {run->w13, run->w2},
                             (uint16_t *)(run->workspace + LEDGER_BYTES),
                             mg_kept_line(run->workspace)};
  return mg_target_one_launch(target, &job, run->stream);
}

const mg_strategy mg_one_launch_strategy = {.name = "one_launch",
                                            .never_quantizes = true,
                                            .list = list,
                                            .describe = describe,
                                            .load = load,
                                            .launch = launch};

#include "moe/layer_choice.h"

/* These are fitted to layers on an H100. */
static const double cold_code_us = 2;      /* The instruction caches hold only one GEMM kernel. */
static const double pass_us = 1;           /* A small kernel between two others, */
static const double pass_efficiency = 0.8; /* and its share of the bandwidth. */

/* A kernel in a chain of dependent launches that only moves `bytes`. */
static double predict_pass(const mg_profile *profile, double bytes) {
  return pass_us + bytes / (pass_efficiency * profile->memory_gbps * 1e3);
}

bool mg_reads_slabs(const mg_layer_problem *layer) {
  return layer->masked && mg_is_quantized(layer->input_type);
}

mg_formats mg_packed_formats(const mg_layer_problem *layer) {
  mg_formats formats = layer->formats;
  formats.input_scales = (mg_grouping){MG_FP32, 1, mg_min(formats.input_scales.cols, MG_GROUP_K)};
  return formats;
}

int32_t mg_layer_w13_cols(const mg_layer_problem *layer) {
  return mg_w13_cols(layer->gating, layer->intermediate);
}

mg_type mg_product_type(const mg_layer_problem *layer) {
  return layer->masked ? layer->output_type : MG_BF16;
}

bool mg_has_stage(const mg_layer_choice *choice, mg_stage stage) {
  return stage != MG_ACTIVATION || !choice->fuse;
}

/* At most. Under expert parallelism few tokens have more than one row. */
static int32_t expected_tokens(const mg_layer_problem *layer) {
  return layer->masked ? layer->expected_rows
                       : mg_clamp(layer->max_tokens, 1, layer->expected_rows);
}

static mg_problem packed_gemm(const mg_layer_problem *layer, int32_t n, int32_t k, mg_type output) {
  return (mg_problem){.capacity = {NULL, MG_OFFSETS, layer->experts, layer->max_rows, 1},
                      .n = n,
                      .k = k,
                      .expected_rows = layer->expected_rows,
                      .expected_tokens = expected_tokens(layer),
                      .formats = mg_packed_formats(layer),
                      .output_type = output,
                      .batch_invariant = layer->batch_invariant};
}

static mg_problem w13_gemm(const mg_layer_problem *layer, bool fuse, bool gather) {
  mg_problem problem = packed_gemm(layer, mg_layer_w13_cols(layer), layer->hidden, MG_BF16);
  if (mg_reads_slabs(layer)) {
    problem.capacity = (mg_routing){NULL, MG_MASKED, layer->experts, layer->max_tokens, 1};
    problem.formats = layer->formats;
  }
  problem.gathers = gather;
  problem.activates = fuse;
  problem.gating = layer->gating;
  return problem;
}

static void rank(const mg_problem *problem, const mg_profile *profile, const mg_tuning *tuning,
                 const mg_config *pins, mg_ranking *ranking) {
  mg_rank(problem, profile, pins, mg_tuning_find(tuning, problem, profile), ranking);
}

/* The first candidate stands if it is tuned or not legal. Any other that is legal may replace it.
 */
static bool contends(const mg_ranking *ranking, int32_t place) {
  const mg_candidate *candidates = ranking->candidates;
  return place == 0 || (place < ranking->count && !candidates[0].tuned && !candidates[place].fault);
}

/* The time of the GEMMs, and of the work that w13 leaves to other kernels. */
static double predict_us(const mg_layer_problem *layer, const mg_profile *profile,
                         const mg_layer_choice *choice) {
  const double rows = layer->expected_rows;
  const double copies = choice->gather ? expected_tokens(layer) : rows;
  const double row_bytes =
      mg_layer_w13_cols(layer) * (double)sizeof(uint16_t) + layer->intermediate;
  const double activation_us = predict_pass(profile, rows * row_bytes);
  return choice->w13.cost.total_us + choice->w2.cost.total_us +
         (choice->w13.launch.config.kernel == choice->w2.launch.config.kernel ? 0 : cold_code_us) +
         predict_pass(profile, copies * layer->hidden) + (choice->fuse ? 0 : activation_us);
}

static bool beats(const mg_layer_problem *layer, const mg_profile *profile,
                  const mg_layer_choice *a, const mg_layer_choice *b) {
  return !a->w13.fault &&
         (b->w13.fault || predict_us(layer, profile, a) < predict_us(layer, profile, b));
}

enum { FUSE = 1, GATHER = 2 };

/* The best pair of launches for one way to run w13, which is a set of those flags. */
static mg_layer_choice choose_launches(const mg_layer_problem *layer, const mg_profile *profile,
                                       const mg_tuning *tuning, const mg_config *w13_pins,
                                       const mg_ranking *w2, int way) {
  const bool fuse = way & FUSE;
  const bool gather = way & GATHER;
  const mg_problem problem = w13_gemm(layer, fuse, gather);
  mg_ranking w13;
  rank(&problem, profile, tuning, w13_pins, &w13);
  mg_layer_choice best = {fuse, gather, w13.candidates[0], w2->candidates[0]};
  for (int32_t i = 0; contends(&w13, i); i++)
    for (int32_t j = 0; contends(w2, j); j++) {
      const mg_layer_choice other = {fuse, gather, w13.candidates[i], w2->candidates[j]};
      if (beats(layer, profile, &other, &best))
        best = other;
    }
  const mg_grouping *scales = &layer->formats.input_scales;
  if (fuse && scales->rows == 1 && scales->cols == MG_WHOLE)
    best.w13.fault = "a scale per token needs all of a row, and a fused activation has only a tile";
  return best;
}

static bool allows(int32_t pin, bool value) {
  return pin == MG_UNPINNED || pin == value;
}

mg_layer_choice mg_choose_layer(const mg_layer_problem *layer, const mg_profile *profile,
                                const mg_tuning *tuning, const mg_layer_pins *pins) {
  const bool on_gpu = profile->compute_capability;
  const mg_problem problem =
      packed_gemm(layer, layer->hidden, layer->intermediate, mg_product_type(layer));
  mg_ranking w2;
  rank(&problem, profile, tuning, &pins->w2, &w2);
  /* The plainest way that the pins allow stands, even with a fault, unless another beats it. */
  const int plainest = on_gpu ? (pins->fuse == 1 ? FUSE : 0) | (pins->gather == 1 ? GATHER : 0) : 0;
  mg_layer_choice best = choose_launches(layer, profile, tuning, &pins->w13, &w2, plainest);
  for (int way = plainest + 1; on_gpu && way <= (FUSE | GATHER); way++) {
    if (!allows(pins->fuse, way & FUSE) || !allows(pins->gather, way & GATHER))
      continue;
    const mg_layer_choice other = choose_launches(layer, profile, tuning, &pins->w13, &w2, way);
    if (beats(layer, profile, &other, &best))
      best = other;
  }
  return best;
}

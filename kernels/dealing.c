#include "kernels/dealing.h"

#include <math.h>

/* ---- The workspace ---- */

/* Offsets are in bytes. */
typedef struct {
  mg_table_parts table;
  int64_t lines_offset; /* Kept lines follow: the table's latch, and the counters of split tiles. */
  int64_t partials_offset;
  int32_t partial_floats;
  int64_t bytes;
} workspace_parts;

static workspace_parts lay_out(const mg_launch *launch) {
  enum { SHORT_ROWS = 16, TALL_ROW_STEP = 64 }; /* No kernel rounds a tile up further. */
  const mg_kernel kernel = mg_kernel_of(&launch->config);
  const int32_t rows = mg_min(launch->capacity.rows, kernel.tile_rows);
  const int32_t splitting = launch->config.split == 1 ? 0 : launch->workers;
  workspace_parts parts = {
      .partial_floats =
          kernel.tile_n * (rows <= SHORT_ROWS ? SHORT_ROWS : mg_round_up(rows, TALL_ROW_STEP))};
  parts.table = mg_append_table(&parts.bytes, &launch->capacity, MG_DEALT_SEGMENTS);
  if (splitting || parts.table.segments)
    parts.lines_offset = mg_append_part(&parts.bytes, 2 + mg_ceil_div(splitting, MG_LINE_COUNTERS),
                                        MG_KEPT_LINE_STRIDE);
  parts.partials_offset =
      mg_append_part(&parts.bytes, (int64_t)2 * splitting * parts.partial_floats, sizeof(float));
  return parts;
}

static void bind_workspace(mg_deal *deal, const mg_launch *launch, char *memory) {
  const workspace_parts parts = lay_out(launch);
  if (!parts.bytes)
    return;
  char *lines = mg_kept_line(memory + parts.lines_offset);
  deal->table = mg_bind_table(&parts.table, memory, (uint64_t *)lines);
  deal->counter_lines = lines + MG_KEPT_LINE_STRIDE;
  deal->partials = (float *)(memory + parts.partials_offset);
  deal->partial_floats = parts.partial_floats;
}

/* ---- The parameters ---- */

bool mg_can_balance(const mg_routing *routing) {
  return routing->layout != MG_ROW_IDS && routing->experts <= MG_SORTED_SEGMENTS;
}

/* Tiles cut up the output. A gated activation has half the columns of its weights. */
mg_deal mg_make_deal(const mg_launch *launch, mg_row_cut cut, const mg_gemm *gemm,
                     void *workspace) {
  const int32_t tile_n = mg_kernel_of(&launch->config).tile_n;
  const bool gated = gemm->activation.width && gemm->activation.gating != MG_UNGATED;
  mg_deal deal = {
      .gemm = *gemm,
      .weights = mg_weights_of(gemm),
      .tiling = {cut, tile_n >> gated, mg_ceil_div(gemm->n, tile_n), launch->config.cohort},
      .policy = launch->policy,
      .steps = mg_ceil_div(gemm->k, MG_GROUP_K),
      .output_cols = gemm->n >> gated,
      .evict = launch->config.evict,
      .balances = launch->config.balance && mg_can_balance(&gemm->routing)};
  deal.max_blocks = mg_launch_blocks(&deal.tiling, &gemm->routing);
  bind_workspace(&deal, launch, workspace);
  deal.starts_early = gemm->index_is_early && !deal.table.count;
  return deal;
}

bool mg_next_window(mg_deal *deal) {
  deal->window_begin = deal->window_end;
  deal->window_end = mg_window_end(&deal->gemm.routing, deal->window_begin);
  return deal->window_begin < deal->window_end;
}

/* ---- The price ---- */

/* These are estimates. */
static const double start_us = 1.5;
static const double split_us = 1.5;
static const double partial_bytes_per_us = 3e4;
static const double peer_latency_us = 0.1;

static double weight_bytes(const mg_problem *problem) {
  return mg_live_experts(problem) *
         (double)mg_weight_bytes(mg_shape_of(&problem->formats, problem->n, problem->k));
}

mg_tile_set mg_expect_tiles(const mg_problem *problem, const mg_kernel *kernel) {
  const double live = mg_live_experts(problem);
  const double rows = problem->expected_rows / live;
  const double blocks = ceil(rows / kernel->tile_rows);
  const double count = live * blocks * mg_ceil_div(problem->n, kernel->tile_n);
  return (mg_tile_set){count, blocks, (int32_t)ceil(rows / blocks),
                       weight_bytes(problem) / (count * mg_ceil_div(problem->k, MG_GROUP_K))};
}

void mg_assess_deal(const mg_problem *problem, const mg_profile *profile, mg_tile_price price,
                    mg_candidate *candidate) {
  mg_launch *launch = &candidate->launch;
  if (problem->batch_invariant && launch->config.split != 1) {
    candidate->fault = "splitting k changes the order of sums, and the plan is batch-invariant";
    return;
  }
  if (launch->config.stripe || launch->config.spare) {
    candidate->fault = "it has no stripes, and spares no SMs";
    return;
  }
  const mg_kernel kernel = mg_kernel_of(&launch->config);
  const mg_tile_set tiles = mg_expect_tiles(problem, &kernel);
  const int32_t steps = mg_ceil_div(problem->k, MG_GROUP_K);
  const double partial_bytes = (double)sizeof(float) * kernel.tile_n * mg_round_up(tiles.rows, 8);
  const double row_bytes = (double)problem->expected_rows *
                           (2.0 * problem->n + problem->k * mg_type_bytes(problem->formats.input));
  const double bytes_per_us = profile->memory_gbps * 1e3;
  const double step_us = mg_cycles_to_us(profile, price.step_cycles);
  const double tile_us = mg_cycles_to_us(profile, price.tile_cycles);
  launch->policy =
      (mg_split_policy){.peers = launch->config.split,
                        .step_us = (float)step_us,
                        .memory_us = (float)(tiles.step_bytes / bytes_per_us),
                        .base_us = (float)split_us,
                        .peer_us = (float)(peer_latency_us + partial_bytes / partial_bytes_per_us)};

  const mg_partition cut = mg_partition_tiles(
      &launch->policy, (int32_t)fmin(ceil(tiles.count), INT32_MAX / 2), steps, launch->workers);
  const int32_t tail_steps = cut.tail ? mg_ceil_div(cut.tail * steps, cut.shares) : 0;
  mg_cost cost = {.memory_us = (weight_bytes(problem) + row_bytes) / bytes_per_us,
                  .sm_us = mg_ceil_div(cut.whole, cut.workers) * (steps * step_us + tile_us) +
                           (cut.tail ? tail_steps * step_us + tile_us : 0),
                  .overhead_us =
                      profile->launch_us + start_us +
                      (cut.tail ? mg_reduction_us(&launch->policy, cut.tail, cut.shares) : 0)};
  /* The two never overlap wholly. */
  cost.total_us = cost.overhead_us + pow(pow(cost.memory_us, 6) + pow(cost.sm_us, 6), 1.0 / 6);
  candidate->cost = cost;
  candidate->workspace_bytes = lay_out(launch).bytes;
}

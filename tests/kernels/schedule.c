/* The schedule that the GPU computes, walked on the host with the same code. */
#include "kernels/schedule/balance.h"
#include "kernels/sm90/geometry.h"
#include "kernels/table.h"
#include "tests/support/property.h"

#include <stdlib.h>

enum { MOST_SEGMENTS = 1500 };

typedef struct {
  const mg_kernel *kernel;
  mg_tiling tiling;
  int32_t segments;
  int32_t offsets[MOST_SEGMENTS + 1];
  int32_t tiles_before[MOST_SEGMENTS + 1];
} numbering;

static void make_numbering(uint64_t *state, numbering *of) {
  of->kernel = &mg_kernels[random_int(state, MG_FIRST_SM90_KERNEL, MG_KERNEL_COUNT - 1)];
  const int32_t n = 16 + 16 * random_size(state, 100);
  const int32_t cluster = 1 << random_int(state, 0, 2);
  of->tiling = mg_kernel_tiling(of->kernel, n, cluster, random_int(state, 1, 9));
  of->segments = 1 + random_size(state, MOST_SEGMENTS - 1) / random_int(state, 1, 40);
  const int32_t most_rows = 1 + random_size(state, 30000) / of->segments;
  of->offsets[0] = of->tiles_before[0] = 0;
  for (int32_t i = 0; i < of->segments; i++) {
    const int32_t rows = random_size(state, most_rows);
    of->offsets[i + 1] = of->offsets[i] + rows;
    of->tiles_before[i + 1] =
        of->tiles_before[i] + mg_block_count(&of->tiling, rows) * of->tiling.col_tiles;
  }
}

static mg_tile tile_at(const numbering *of, int32_t index) {
  const mg_routing routing = {of->offsets, MG_OFFSETS, of->segments, of->offsets[of->segments], 1};
  const int32_t segment = mg_find_segment(of->tiles_before, of->segments, index);
  return mg_segment_tile(&of->tiling, mg_expert_segment(&routing, segment),
                         index - of->tiles_before[segment]);
}

static mg_split_policy random_policy(uint64_t *state) {
  mg_split_policy policy = {.step_us = 0.3F, .memory_us = 0.003F, .base_us = 1, .peer_us = 0.1F};
  policy.peers = random_int(state, 0, 1) * random_int(state, 1, MG_MAX_PEERS);
  policy.trim = random_int(state, 0, 1);
  policy.queue = random_int(state, 0, 1);
  return policy;
}

/* Slices come in the order of k, so each output must have reached the step where one begins. */
static void add_slice(uint64_t seed, const numbering *of, mg_slice slice, int32_t *reached) {
  const mg_tile tile = tile_at(of, slice.tile);
  const int32_t height = mg_tile_height(tile.rows, of->kernel->tile_rows, of->kernel->tall);
  HOLDS(tile.rows > 0 && tile.rows <= height && height <= of->kernel->tile_rows);
  HOLDS(tile.row >= of->offsets[tile.expert]);
  HOLDS(tile.row + tile.rows <= of->offsets[tile.expert + 1]);
  HOLDS((tile.row - of->offsets[tile.expert]) % MG_ROW_STEP == 0);
  const int32_t col_tile = tile.col / of->tiling.tile_n;
  HOLDS(tile.col % of->tiling.tile_n == 0 && col_tile < of->tiling.col_tiles);
  for (int32_t row = tile.row; row < tile.row + tile.rows; row++) {
    HOLDS(reached[row * of->tiling.col_tiles + col_tile] == slice.begin);
    reached[row * of->tiling.col_tiles + col_tile] = slice.end;
  }
}

Test(schedule, covers_every_output_and_k_step_exactly_once) {
  static numbering of;
  FOR_EACH_SEED (3000) {
    uint64_t state = seed;
    make_numbering(&state, &of);
    const int32_t tiles = of.tiles_before[of.segments];
    const int32_t rows = of.offsets[of.segments];
    HOLDS(tiles <= mg_max_blocks(&of.tiling, rows, of.segments) * of.tiling.col_tiles);
    const int32_t steps = 1 + random_size(&state, 120);
    const int32_t workers = 1 + random_size(&state, MG_MAX_WORKERS - 1);
    const mg_split_policy policy = random_policy(&state);
    const mg_partition partition = mg_partition_tiles(&policy, tiles, steps, workers);
    HOLDS(partition.workers >= 1 && partition.workers <= workers);

    const int32_t outputs = rows * of.tiling.col_tiles;
    int32_t *reached = calloc((size_t)outputs + 1, sizeof *reached);
    for (int32_t i = 0; i < 2 * mg_unit_total(&partition); i++) {
      const mg_slice slice = mg_unit_slice(&partition, i / 2, i % 2);
      if (slice.end > slice.begin)
        add_slice(seed, &of, slice, reached);
    }
    for (int32_t i = 0; i < outputs; i++)
      HOLDS(reached[i] == steps);
    free(reached);
  }
}

Test(schedule, slices_of_a_tile_agree_and_share_no_buffer) {
  FOR_EACH_SEED (20000) {
    uint64_t state = seed;
    const int32_t steps = 1 + random_size(&state, 8191);
    const int32_t workers = 1 + random_size(&state, MG_MAX_WORKERS - 1);
    const mg_split_policy policy = random_policy(&state);
    const mg_partition partition =
        mg_partition_tiles(&policy, random_size(&state, 2000), steps, workers);
    mg_slice last = {.partial = -1, .counter = -1};
    for (int32_t i = 2 * partition.whole; i < 2 * mg_unit_total(&partition); i++) {
      const mg_slice slice = mg_unit_slice(&partition, i / 2, i % 2);
      if (slice.end <= slice.begin)
        continue;
      HOLDS((slice.peers == 1) == (slice.end - slice.begin == steps));
      if (slice.peers == 1)
        continue;
      HOLDS(slice.partial > last.partial && slice.partial < 2 * workers && slice.counter < workers);
      if (slice.begin == 0)
        HOLDS(slice.partial == slice.first_partial && slice.counter > last.counter);
      else
        HOLDS(slice.partial == last.partial + 1 && slice.first_partial == last.first_partial &&
              slice.peers == last.peers && slice.counter == last.counter);
      HOLDS((slice.end == steps) == (slice.partial == slice.first_partial + slice.peers - 1));
      last = slice;
    }
  }
}

Test(schedule, workers_are_dealt_every_step_exactly_once) {
  FOR_EACH_SEED (3000) {
    uint64_t state = seed;
    const int32_t tiles = random_size(&state, 2000), steps = 1 + random_size(&state, 60);
    const mg_split_policy policy = {.peers = random_int(&state, 1, 5)};
    const mg_partition partition =
        mg_partition_tiles(&policy, tiles, steps, 1 + random_size(&state, MG_MAX_WORKERS - 1));
    uint64_t *taken = calloc((size_t)tiles + 1, sizeof *taken); /* A bit for each step. */
    for (int32_t worker = 0; worker < partition.workers; worker++)
      for (int32_t turn = 0;; turn++) {
        const mg_slice slice = mg_dealt_slice(&partition, seed % 4, worker, turn);
        if (slice.end <= slice.begin)
          break;
        const uint64_t mine = (1ULL << slice.end) - (1ULL << slice.begin);
        HOLDS(slice.tile < tiles && !(taken[slice.tile] & mine));
        taken[slice.tile] |= mine;
      }
    for (int32_t tile = 0; tile < tiles; tile++)
      HOLDS(taken[tile] == (1ULL << steps) - 1);
    free(taken);
  }
}

Test(schedule, balanced_workers_get_equal_sums_of_evenly_falling_costs) {
  enum { WORKERS = 132, TILES = 6 * WORKERS };
  for (int32_t worker = 0; worker < WORKERS; worker++) {
    int32_t sum = 0;
    for (int32_t turn = 0; turn < 6; turn++)
      sum += TILES - mg_dealt_unit(WORKERS, 6, worker, turn);
    cr_assert_eq(sum, 3 * (TILES + 1));
  }
  cr_assert_lt(mg_dealt_unit(WORKERS, 6, 0, 0), WORKERS);
  cr_assert_geq(mg_dealt_unit(WORKERS, 6, WORKERS - 1, 0), TILES - WORKERS);
}

Test(schedule, stream_k_makes_regions_and_weighs_its_costs) {
  mg_split_policy policy = {.peers = 4};
  mg_partition partition = mg_partition_tiles(&policy, 132 + 10, 57, 132);
  cr_assert(partition.whole == 132 && partition.tail == 10 && partition.shares == 40);
  for (int32_t unit = 132; unit < 172; unit++) { /* Each tile is a region. */
    cr_assert_eq(mg_unit_slice(&partition, unit, 0).tile, 132 + (unit - 132) / 4);
    cr_assert_leq(mg_unit_slice(&partition, unit, 1).end, 0);
  }
  cr_assert_eq(mg_partition_tiles(&policy, 100, 57, 132).shares, 132); /* One region. */

  policy = (mg_split_policy){.step_us = 0.3F, .base_us = 3, .peer_us = 0.3F};
  cr_assert_gt(mg_partition_tiles(&policy, 8, 100, 132).shares, 8);
  cr_assert_eq(mg_partition_tiles(&policy, 8, 4, 132).shares, 8); /* Too little to save. */
  cr_assert_eq(mg_partition_tiles(&policy, 80, 200, 132).shares, 132);
  policy.scattered_us = 0.01F;
  cr_assert_eq(mg_partition_tiles(&policy, 80, 200, 132).shares, 80); /* It would lose L2's help. */
  policy.memory_us = 0.05F;
  cr_assert_eq(mg_partition_tiles(&policy, 8, 100, 132).shares, 8); /* Memory is the bound. */
}

Test(schedule, trimming_idles_workers_while_the_others_keep_memory_busy) {
  mg_split_policy policy = {.trim = true, .step_us = 0.3F, .memory_us = 0.05F};
  cr_assert_eq(mg_partition_tiles(&policy, 288, 16, 132).workers, 96);
  cr_assert_eq(mg_partition_tiles(&policy, 300, 16, 132).workers, 100);
  policy.queue = true;
  cr_assert_eq(mg_partition_tiles(&policy, 300, 16, 132).workers, 116);
  policy.memory_us = policy.step_us / 110;
  cr_assert_eq(mg_partition_tiles(&policy, 300, 16, 132).workers, 116);
  policy.queue = false;
  cr_assert_eq(mg_partition_tiles(&policy, 300, 16, 132).workers, 132);
}

Test(schedule, tiles_that_run_together_form_a_compact_patch) {
  const mg_kernel *kernel = &mg_kernels[MG_KERNEL_sm90_e4m3_n128_m280];
  const mg_tiling tiling = mg_kernel_tiling(kernel, 8192, 1, 8);
  for (int32_t index = 0; index < 128; index++) {
    const mg_tile tile = mg_segment_tile(&tiling, (mg_segment){0, 0, 8192, false}, index);
    cr_assert(tile.row < 8 * 256 && tile.col < 16 * 128);
  }
}

Test(schedule, segments_stay_in_bounds_whatever_the_index_holds) {
  static const mg_layout layouts[] = {MG_OFFSETS, MG_PREFIX_SUMS, MG_MASKED};
  FOR_EACH_SEED (100000) {
    uint64_t state = seed;
    int32_t index[3];
    for (int i = 0; i < 3; i++)
      index[i] = random_int(&state, INT32_MIN, INT32_MAX) / (1 << random_int(&state, 0, 30));
    const int32_t rows = 1 + random_size(&state, 5000);
    const mg_routing routing = {index, layouts[seed % 3], 2, rows, 1 + random_size(&state, 255)};
    const mg_segment segment = mg_expert_segment(&routing, 1);
    const int32_t first = routing.layout == MG_MASKED ? rows : 0;
    HOLDS(first <= segment.begin && segment.begin <= segment.end && segment.end <= first + rows);
  }
}

Test(schedule, every_height_of_every_kernel_has_its_two_boxes) {
  for (int id = MG_FIRST_SM90_KERNEL; id < MG_KERNEL_COUNT; id++)
    for (int32_t rows = 1; rows <= mg_kernels[id].tile_rows; rows++) {
      const int32_t height = mg_kernel_height(&mg_kernels[id], rows);
      const int32_t boxes[] = {mg_bulk_rows(height), height - mg_bulk_rows(height)};
      for (int i = 0; i < 2; i++)
        cr_assert(!boxes[i] || (mg_token_map(boxes[i]) < MG_TOKEN_MAPS &&
                                mg_token_box_rows(mg_token_map(boxes[i])) == boxes[i]),
                  "%s, height %d", mg_kernels[id].name, height);
    }
}

/* The code after the mainloop has registers for the height class's top, and skips swapped rows
 * only. */
Test(schedule, a_height_class_differs_only_in_its_last_swapped_rows) {
  for (int id = MG_FIRST_SM90_KERNEL; id < MG_KERNEL_COUNT; id++) {
    const mg_kernel *kernel = &mg_kernels[id];
    for (int32_t rows = 1; rows <= kernel->tile_rows; rows++) {
      const int32_t height = mg_kernel_height(kernel, rows);
      const int32_t top = mg_height_class_top(height, kernel->tile_rows, kernel->tall);
      cr_assert(height <= top && top - height < MG_HEIGHT_CLASS_ROWS &&
                    top == mg_kernel_height(kernel, top),
                "%s, height %d", kernel->name, height);
      cr_assert_eq(top - mg_swapped_rows(top, kernel->tall),
                   height - mg_swapped_rows(height, kernel->tall));
    }
  }
}

#include "cublaslt/operands.h"

/* The widest that never spans two scales of either operand. */
static int64_t group_width(const struct problem *problem) {
  const int64_t a = problem->input.block_cols, b = problem->weights.block_cols;
  if (larger(a, b) >= problem->input.cols)
    return round_up(smaller(a, b), LT_DIMENSION_STEP);
  return common_divisor(a, b);
}

struct group_operands allocate_group_operands(const struct problem *problem, struct pool *pool) {
  const struct placement *placement = problem->placement;
  const int64_t n = round_up(placement->desc.n, LT_DIMENSION_STEP), k = group_width(problem);
  int64_t rows = 0;
  for (int64_t i = 0; i < placement->segment_count; i++)
    rows = larger(rows, slots_of(&placement->segments[i]));
  return (struct group_operands){
      .n = n,
      .k = k,
      .weights = pool_allocate(pool, n * k, 1),
      .input = pool_allocate(pool, rows * k, 1),
      .sums = pool_allocate(pool, rows * n, sizeof(int32_t)),
      .output = pool_filled(pool, placement->slot_count * placement->desc.n, sizeof(float), 0),
  };
}

void load_group(const struct problem *problem, const struct group_operands *operands,
                const struct segment *segment, int64_t first_col) {
  const int64_t n = problem->weights.rows, words = operands->k / WORD_CODES;
  const struct slice_job weights = {problem->weights, segment->expert * n, n, first_col, words,
                                    operands->weights};
  const struct slice_job input = {problem->input, segment->first_row, segment->rows, first_col,
                                  words,          operands->input};
  problem->device->slice(&weights, operands->n * words);
  problem->device->slice(&input, slots_of(segment) * words);
}

void add_group(const struct problem *problem, const struct group_operands *operands,
               const struct segment *segment, int64_t first_col) {
  const struct accumulate_job job = {problem->input, problem->weights, *segment,        first_col,
                                     operands->sums, operands->n,      operands->output};
  problem->device->accumulate(&job, segment->rows * problem->weights.rows);
}

#include "cublaslt/operands.h"

enum { WEIGHT_SCALE_ALIGNMENT = 4 }; /* Each block's scales start at a multiple of 16 bytes. */

struct block_scaled_operands arrange_block_scaled(const struct problem *problem,
                                                  struct pool *pool) {
  const struct placement *placement = problem->placement;
  const struct tensor *input = &problem->input, *weights = &problem->weights;
  const int64_t k = input->cols, groups = scale_cols(input);
  const int64_t padded = round_up(groups, WEIGHT_SCALE_ALIGNMENT);
  const int64_t per_expert = scale_rows(weights) * padded;
  const struct block_scaled_operands operands = {
      pool_filled(pool, placement->slot_count * k, 1, 0),
      pool_filled(pool, placement->slot_count * groups, sizeof(float), 0),
      pool_filled(pool, weights->slabs * per_expert, sizeof(float), 0), per_expert};
  problem->device->widen(&(struct widen_job){*weights, 0, padded, 1, operands.weight_scales},
                         scale_count(weights));
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const struct segment *segment = &placement->segments[i];
    const struct widen_job job = {*input, segment->first_row, 1, slots_of(segment),
                                  operands.input_scales + segment->first_slot * groups};
    problem->device->widen(&job, segment->rows * groups);
    problem->device->copy(operands.input + segment->first_slot * k,
                          codes_of_row(input, segment->first_row), (size_t)(segment->rows * k));
  }
  return operands;
}

const char *dequantize_input(const struct problem *problem, moegemm_type type, struct pool *pool) {
  const struct placement *placement = problem->placement;
  const int64_t slot_bytes = placement->desc.k * (int64_t)type_bytes(type);
  char *values = pool_filled(pool, placement->slot_count * slot_bytes, 1, 0);
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const struct segment *segment = &placement->segments[i];
    const struct dequantize_job job = {problem->input, segment->first_row, type,
                                       values + segment->first_slot * slot_bytes};
    problem->device->dequantize(&job, segment->rows * row_words(&problem->input));
  }
  return values;
}

void dequantize_expert(const struct problem *problem, int64_t expert, moegemm_type type,
                       void *values) {
  const struct tensor *weights = &problem->weights;
  const struct dequantize_job job = {*weights, expert * weights->rows, type, values};
  problem->device->dequantize(&job, weights->rows * row_words(weights));
}

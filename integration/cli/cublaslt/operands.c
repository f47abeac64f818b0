#include "cublaslt/operands.h"

#include <stdlib.h>

enum { WEIGHT_SCALE_ALIGNMENT = 4 }; /* Each block's scales start at a multiple of 16 bytes. */

/* As FP32, which holds a scale of any type exactly. */
static float *download_scales(const struct problem *problem, const struct tensor *tensor) {
  const int64_t count = scale_count(tensor);
  struct tensor copy = *tensor;
  copy.scales = allocate_array(count, type_bytes(tensor->scale_type));
  problem->device->copy(copy.scales, tensor->scales,
                        (size_t)count * type_bytes(tensor->scale_type));
  float *scales = allocate_array(count, sizeof *scales);
  for (int64_t i = 0; i < count; i++)
    scales[i] = load_scale(&copy, i);
  free(copy.scales);
  return scales;
}

static const uint8_t *pad_input(const struct problem *problem, struct pool *pool) {
  const struct placement *placement = problem->placement;
  const int64_t k = placement->desc.k;
  uint8_t *padded = pool_filled(pool, placement->slot_count * k, 1, 0);
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const struct segment *segment = &placement->segments[i];
    problem->device->copy(padded + segment->first_slot * k,
                          codes_of_row(&problem->input, segment->first_row),
                          (size_t)(segment->rows * k));
  }
  return padded;
}

static const float *transpose_input_scales(const struct problem *problem, struct pool *pool) {
  const struct placement *placement = problem->placement;
  const int64_t groups = scale_cols(&problem->input);
  float *scales = download_scales(problem, &problem->input);
  float *transposed = allocate_array(placement->slot_count * groups, sizeof *transposed);
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const struct segment *segment = &placement->segments[i];
    const float *from = scales + segment->first_row * groups;
    float *to = transposed + segment->first_slot * groups;
    for (int64_t row = 0; row < segment->rows; row++)
      for (int64_t group = 0; group < groups; group++)
        to[group * slots_of(segment) + row] = from[row * groups + group];
  }
  free(scales);
  return pool_move(pool, transposed, placement->slot_count * groups, sizeof *transposed);
}

static const float *pad_weight_scales(const struct problem *problem, int64_t padded_groups,
                                      struct pool *pool) {
  const int64_t groups = scale_cols(&problem->weights);
  const int64_t blocks = problem->weights.slabs * scale_rows(&problem->weights);
  float *scales = download_scales(problem, &problem->weights);
  float *padded = allocate_array(blocks * padded_groups, sizeof *padded);
  for (int64_t block = 0; block < blocks; block++)
    memcpy(padded + block * padded_groups, scales + block * groups,
           (size_t)groups * sizeof *scales);
  free(scales);
  return pool_move(pool, padded, blocks * padded_groups, sizeof *padded);
}

struct block_scaled_operands arrange_block_scaled(const struct problem *problem,
                                                  struct pool *pool) {
  const int64_t padded_groups = round_up(scale_cols(&problem->weights), WEIGHT_SCALE_ALIGNMENT);
  return (struct block_scaled_operands){
      .input = pad_input(problem, pool),
      .input_scales = transpose_input_scales(problem, pool),
      .weight_scales = pad_weight_scales(problem, padded_groups, pool),
      .scales_per_expert = scale_rows(&problem->weights) * padded_groups,
  };
}

const float *dequantize_input(const struct problem *problem, struct pool *pool) {
  const struct placement *placement = problem->placement;
  const int64_t k = placement->desc.k;
  float *values = pool_filled(pool, placement->slot_count * k, sizeof *values, 0);
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const struct segment *segment = &placement->segments[i];
    const struct dequantize_job job = {problem->input, segment->first_row,
                                       values + segment->first_slot * k};
    problem->device->dequantize(&job, segment->rows * row_words(&problem->input));
  }
  return values;
}

void dequantize_expert(const struct problem *problem, int64_t expert, float *values) {
  const struct tensor *weights = &problem->weights;
  struct dequantize_job job = {.tensor = *weights, .first_row = expert * weights->rows};
  job.values = values;
  problem->device->dequantize(&job, weights->rows * row_words(weights));
}

#include "trial/problem.h"

#include <stdlib.h>

#include "jobs/fp64.h"
#include "jobs/generate.h"

double needed_bytes(const struct placement *placement) {
  const double n = (double)placement->desc.n, k = (double)placement->desc.k;
  const double scaled_row = k + ceil(k / (double)SCALE_GROUP) * sizeof(float);
  const double weights = (double)placement->desc.experts * n * scaled_row;
  const double row = scaled_row + n * sizeof(uint16_t) + 2 * sizeof(struct row_error);
  /* A slot is in two references, and in cuBLASLt's input, which is FP32 at worst. */
  const double slot = (2 * n + k) * sizeof(float);
  const double dequantized_expert = n * k * sizeof(float);
  return weights + dequantized_expert + (double)placement->buffer_rows * row +
         (double)placement->slot_count * slot;
}

static struct tensor allocate_tensor(struct pool *pool, struct tensor tensor) {
  tensor.words = pool_filled(pool, word_count(&tensor), sizeof(uint64_t), POISON_BYTE);
  tensor.scales = pool_filled(pool, scale_count(&tensor), sizeof(float), POISON_BYTE);
  return tensor;
}

struct tensor allocate_input(struct pool *pool, int64_t rows, int64_t cols) {
  return allocate_tensor(pool, (struct tensor){.slabs = 1, rows, cols, .block_rows = 1});
}

static struct tensor fill_tensor(const struct device *device, struct generate_job job) {
  device->find_scales(&job, scale_count(&job.tensor));
  device->quantize(&job, word_count(&job.tensor));
  return job.tensor;
}

struct tensor generate_weights(struct pool *pool, const moegemm_gemm_desc *desc, uint64_t key,
                               float gain) {
  const struct tensor shape = {
      .slabs = desc->experts, desc->n, desc->k, .block_rows = WEIGHT_BLOCK_ROWS};
  const struct generate_job job = {.tensor = allocate_tensor(pool, shape),
                                   .key = key,
                                   .deviation = gain / sqrtf((float)desc->k)};
  return fill_tensor(pool->device, job);
}

struct problem generate_problem(struct buffers *buffers, int64_t seed) {
  const struct placement *placement = buffers->placement;
  const struct generate_job input = {
      .tensor = allocate_input(&buffers->pool, placement->buffer_rows, placement->desc.k),
      .key = random_key(seed, RANDOM_INPUT),
      .deviation = 1,
      .slots = buffers->slots,
  };
  struct problem problem = {placement, buffers->device,
                            .input = fill_tensor(buffers->device, input)};
  /* Outputs near 1 suit FP16 at any k. */
  problem.weights =
      generate_weights(&buffers->pool, &placement->desc, random_key(seed, RANDOM_WEIGHTS), 1);
  return problem;
}

static const struct segment *upload_strips(const struct placement *placement, struct pool *pool,
                                           int64_t *count) {
  struct segment *strips = allocate_array(placement->slot_count / PATCH_ROWS, sizeof *strips);
  *count = 0;
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const struct segment whole = placement->segments[i];
    for (int64_t row = 0; row < whole.rows; row += PATCH_ROWS)
      strips[(*count)++] = (struct segment){whole.expert, smaller(PATCH_ROWS, whole.rows - row),
                                            whole.first_row + row, whole.first_slot + row};
  }
  const struct segment *uploaded = pool_copy(pool, strips, *count, sizeof *strips);
  free(strips);
  return uploaded;
}

struct result multiply_in_fp64(const struct problem *problem, struct pool *pool) {
  const int64_t n = problem->placement->desc.n;
  int64_t strip_count;
  struct fp64_job job = {.input = problem->input, .weights = problem->weights};
  job.strips = upload_strips(problem->placement, pool, &strip_count);
  job.output = pool_allocate(pool, problem->placement->slot_count * n, sizeof(float));
  problem->device->multiply_fp64(&job, strip_count * (n / PATCH_COLS));
  return (struct result){job.output, MOEGEMM_TYPE_FP32, .by_slot = true};
}

#include "trial/problem.h"

#include <stdlib.h>

#include "jobs/fp64.h"
#include "jobs/generate.h"

enum {
  POISON_BYTE = 0xff,     /* NaN in E4M3 and FP32, and -1 as a counter. */
  FIXED_BYTES = 512 << 20 /* Workspaces, the buffer that flushes L2, graphs and cuBLASLt's code. */
};

double needed_bytes(const struct placement *placement) {
  const double n = (double)placement->desc.n, k = (double)placement->desc.k;
  const double scaled_row = k + ceil(k / (double)SCALE_GROUP) * sizeof(float);
  const double weights = (double)placement->desc.experts * n * scaled_row;
  const double row = scaled_row + n * sizeof(uint16_t) + 2 * sizeof(struct row_error);
  /* A slot is in two references, and in cuBLASLt's input, which is FP32 at worst. */
  const double slot = (2 * n + k) * sizeof(float);
  const double dequantized_expert = n * k * sizeof(float);
  return (double)FIXED_BYTES + weights + dequantized_expert + (double)placement->buffer_rows * row +
         (double)placement->slot_count * slot;
}

/* Allocates and fills job.tensor. What the job leaves alone is NaN. */
static struct tensor generate_tensor(struct problem *problem, struct generate_job job) {
  const int64_t words = word_count(&job.tensor), scales = scale_count(&job.tensor);
  job.tensor.words = pool_filled(&problem->pool, words, sizeof(uint64_t), POISON_BYTE);
  job.tensor.scales = pool_filled(&problem->pool, scales, sizeof(float), POISON_BYTE);
  problem->device->find_scales(&job, scales);
  problem->device->quantize(&job, words);
  return job.tensor;
}

static void generate_operands(struct problem *problem, int64_t seed) {
  const moegemm_gemm_desc *desc = &problem->placement->desc;
  const struct generate_job input = {
      .tensor = {.slabs = 1, problem->placement->buffer_rows, desc->k, .block_rows = 1},
      .key = random_key(seed, RANDOM_INPUT),
      .deviation = 1,
      .slots = problem->slots,
  };
  const struct generate_job weights = {
      .tensor = {.slabs = desc->experts, desc->n, desc->k, .block_rows = WEIGHT_BLOCK_ROWS},
      .key = random_key(seed, RANDOM_WEIGHTS),
      .deviation = 1 / sqrtf((float)desc->k), /* Outputs near 1 suit FP16 at any k. */
  };
  problem->input = generate_tensor(problem, input);
  problem->weights = generate_tensor(problem, weights);
}

static const struct segment *upload_strips(struct problem *problem, int64_t *count) {
  const struct placement *placement = problem->placement;
  struct segment *strips = allocate_array(placement->slot_count / PATCH_ROWS, sizeof *strips);
  *count = 0;
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const struct segment whole = placement->segments[i];
    for (int64_t row = 0; row < whole.rows; row += PATCH_ROWS)
      strips[(*count)++] = (struct segment){whole.expert, smaller(PATCH_ROWS, whole.rows - row),
                                            whole.first_row + row, whole.first_slot + row};
  }
  const struct segment *uploaded = pool_copy(&problem->pool, strips, *count, sizeof *strips);
  free(strips);
  return uploaded;
}

static void compute_fp64(struct problem *problem) {
  const int64_t n = problem->placement->desc.n;
  int64_t strip_count;
  struct fp64_job job = {.input = problem->input, .weights = problem->weights};
  job.strips = upload_strips(problem, &strip_count);
  job.output = pool_allocate(&problem->pool, problem->placement->slot_count * n, sizeof(float));
  problem->device->multiply_fp64(&job, strip_count * (n / PATCH_COLS));
  problem->fp64 = (struct result){job.output, MOEGEMM_TYPE_FP32, .by_slot = true};
}

/* Frees `array`. */
static const int32_t *move_to_device(struct problem *problem, int32_t *array, int64_t length) {
  const int32_t *uploaded = pool_copy(&problem->pool, array, length, sizeof *array);
  free(array);
  return uploaded;
}

static void prepare_arguments(struct problem *problem, int64_t workspace_bytes) {
  const struct placement *placement = problem->placement;
  moegemm_gemm_args *args = &problem->args;
  *args = (moegemm_gemm_args){
      .struct_size = sizeof *args,
      .rows = placement->desc.max_rows,
      .input = problem->input.words,
      .input_scales = problem->input.scales,
      .weights = problem->weights.words,
      .weight_scales = problem->weights.scales,
      .workspace_bytes = workspace_bytes,
      .stream = problem->device->stream,
  };
  int64_t index_length;
  int32_t *index = make_expert_index(placement, &index_length);
  args->expert_index = move_to_device(problem, index, index_length);
  args->output =
      pool_allocate(&problem->pool, placement->buffer_rows * placement->desc.n, sizeof(uint16_t));
  args->workspace = pool_allocate(&problem->pool, workspace_bytes, 1);
  args->device_status = pool_allocate(&problem->pool, 1, sizeof *args->device_status);
  problem->output = (struct result){args->output, placement->desc.output_type, .by_slot = false};
}

void create_problem(struct problem *problem, const struct placement *placement,
                    const struct device *device, int64_t workspace_bytes, int64_t seed) {
  *problem = (struct problem){.placement = placement, .device = device, .pool = {.device = device}};
  problem->slots = move_to_device(problem, make_slots(placement), placement->buffer_rows);
  problem->row_errors =
      pool_allocate(&problem->pool, placement->buffer_rows, sizeof *problem->row_errors);
  generate_operands(problem, seed);
  prepare_arguments(problem, workspace_bytes);
  compute_fp64(problem);
  device->finish("the making of the data and the FP64 reference");
}

void destroy_problem(struct problem *problem) {
  release_pool(&problem->pool);
}

void reset_outputs(const struct problem *problem) {
  const moegemm_gemm_args *args = &problem->args;
  const int64_t values = problem->placement->buffer_rows * problem->placement->desc.n;
  problem->device->fill(args->output, UNWRITTEN_BYTE, (size_t)values * sizeof(uint16_t));
  problem->device->fill(args->workspace, POISON_BYTE, (size_t)args->workspace_bytes);
  problem->device->fill(args->device_status, 0, sizeof *args->device_status);
}

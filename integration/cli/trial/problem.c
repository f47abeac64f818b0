#include "trial/problem.h"

/* Of a group or block along an axis. A size below 1 stands for all of it. */
static int64_t extent_of(int32_t size, int64_t axis) {
  return larger(size < 1 ? axis : smaller(size, axis), 1);
}

static struct tensor input_shape(const struct placement *gemm, int64_t rows) {
  const struct operand_format *format = &gemm->format;
  return (struct tensor){
      .type = format->input_type,
      .scale_type = format->input_scale_type,
      .slabs = 1,
      .rows = rows,
      .cols = gemm->desc.k,
      .block_rows = format->input_group == MOEGEMM_PER_TENSOR ? larger(rows, 1) : 1,
      .block_cols = extent_of(format->input_group, gemm->desc.k),
  };
}

static struct tensor weight_shape(const struct placement *gemm) {
  const struct operand_format *format = &gemm->format;
  return (struct tensor){
      .type = format->weight_type,
      .scale_type = format->weight_scale_type,
      .slabs = gemm->desc.experts,
      .rows = gemm->desc.n,
      .cols = gemm->desc.k,
      .block_rows = extent_of(format->weight_block_n, gemm->desc.n),
      .block_cols = extent_of(format->weight_block_k, gemm->desc.k),
  };
}

/* 4-bit weights are held twice, packed and not, and so take about a byte. Each row of a block has a
 * maximum while it is made, and at most a scale. */
static double tensor_bytes(struct tensor shape) {
  return (double)(shape.slabs * shape.rows) *
         ((double)(shape.cols * (int64_t)type_bytes(shape.type)) +
          (double)scale_cols(&shape) * 2 * sizeof(float));
}

double needed_bytes(const struct placement *placement) {
  const double n = (double)placement->desc.n, k = (double)placement->desc.k;
  const double operands = tensor_bytes(weight_shape(placement)) +
                          tensor_bytes(input_shape(placement, placement->buffer_rows));
  const double row = n * sizeof(uint16_t) + 2 * sizeof(struct row_error);
  /* A slot is in two references, and in cuBLASLt's input or integer sums, of 32 bits at worst. */
  const double slot = (3 * n + k) * sizeof(float);
  const double dequantized_expert = n * k * sizeof(float);
  return operands + dequantized_expert + (double)placement->buffer_rows * row +
         (double)placement->slot_count * slot;
}

static struct tensor allocate_tensor(struct pool *pool, struct tensor tensor) {
  tensor.codes = pool_filled(pool, tensor.slabs * tensor.rows * row_bytes(&tensor), 1, POISON_BYTE);
  if (!has_16_bits(tensor.type))
    tensor.scales =
        pool_filled(pool, scale_count(&tensor), type_bytes(tensor.scale_type), POISON_BYTE);
  if (tensor.type == MOEGEMM_TYPE_UINT4)
    tensor.zero_points = pool_allocate(pool, zero_point_bytes(&tensor), 1);
  return tensor;
}

struct tensor allocate_input(struct pool *pool, const struct placement *gemm, int64_t rows) {
  return allocate_tensor(pool, input_shape(gemm, rows));
}

/* Neighbours differ, and each keeps its blocks' scales within E4M3. */
static float *make_global_scales(struct pool *pool, int64_t count, float deviation) {
  float *scales = allocate_array(count, sizeof *scales);
  for (int64_t i = 0; i < count; i++)
    scales[i] = deviation * (float)(1 + i % 7) / E4M3_MAX;
  return pool_move(pool, scales, count, sizeof *scales);
}

struct tensor generate_tensor(struct pool *pool, struct generate_job job) {
  const struct device *device = pool->device;
  const int64_t rows = job.tensor.slabs * job.tensor.rows, maxima = rows * scale_cols(&job.tensor);
  struct pool scratch = {.device = device};
  job.tensor = allocate_tensor(pool, job.tensor);
  if (job.tensor.type == MOEGEMM_TYPE_NVFP4)
    job.tensor.global_scales = make_global_scales(pool, 2 * job.tensor.slabs, job.deviation);
  if (job.tensor.scales) {
    job.maxima = pool_allocate(&scratch, maxima, sizeof *job.maxima);
    device->find_maxima(&job, maxima);
    device->find_scales(&job, scale_count(&job.tensor));
  }
  device->quantize(&job, rows * row_words(&job.tensor));
  device->finish("the making of an operand");
  release_pool(&scratch);
  return job.tensor;
}

struct tensor generate_weights(struct pool *pool, const struct placement *gemm, uint64_t key,
                               float gain) {
  const struct generate_job job = {weight_shape(gemm), key, gain / sqrtf((float)gemm->desc.k),
                                   .outliers = {gemm->format.outlier_period, .of_input = false}};
  return generate_tensor(pool, job);
}

struct tensor generate_input(struct buffers *buffers, int64_t seed) {
  const struct placement *placement = buffers->placement;
  const struct generate_job job = {input_shape(placement, placement->buffer_rows),
                                   random_key(seed, RANDOM_INPUT),
                                   1,
                                   {placement->format.outlier_period, .of_input = true},
                                   .slots = buffers->slots};
  return generate_tensor(&buffers->pool, job);
}

struct problem generate_problem(struct buffers *buffers, int64_t seed) {
  const struct placement *placement = buffers->placement;
  struct problem problem = {placement, buffers->device, .input = generate_input(buffers, seed)};
  /* Outputs near 1 suit FP16 at any k. */
  problem.weights =
      generate_weights(&buffers->pool, placement, random_key(seed, RANDOM_WEIGHTS), 1);
  return problem;
}

static const struct segment *upload_blocks(const struct placement *placement, struct pool *pool,
                                           int64_t *count) {
  struct segment *blocks = allocate_array(placement->slot_count / PATCH_ROWS, sizeof *blocks);
  *count = 0;
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const struct segment whole = placement->segments[i];
    for (int64_t row = 0; row < whole.rows; row += PATCH_ROWS)
      blocks[(*count)++] = (struct segment){whole.expert, smaller(PATCH_ROWS, whole.rows - row),
                                            whole.first_row + row, whole.first_slot + row};
  }
  return pool_move(pool, blocks, *count, sizeof *blocks);
}

struct result multiply_in_fp64(const struct problem *problem, struct pool *pool) {
  const int64_t n = problem->placement->desc.n;
  int64_t block_count;
  struct fp64_job job = {.input = problem->input, .weights = problem->weights};
  job.blocks = upload_blocks(problem->placement, pool, &block_count);
  job.output = pool_allocate(pool, problem->placement->slot_count * n, sizeof(float));
  problem->device->multiply_fp64(&job, block_count * patches_across(&job));
  return (struct result){job.output, MOEGEMM_TYPE_FP32, .by_slot = true};
}

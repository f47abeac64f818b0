/* Fills a tensor with Gaussian values, quantized as a model's are. The first job finds each block's
 * scale; the second draws the same values again and encodes them, so they are never stored. */
#ifndef CLI_JOBS_GENERATE_H
#define CLI_JOBS_GENERATE_H

#include "jobs/random.h"
#include "jobs/segment.h"
#include "jobs/tensor.h"

struct generate_job {
  struct tensor tensor;
  uint64_t key;
  float deviation;
  /* Optional. A row draws by its slot, so it is the same in every layout; rows without a slot are
   * left as they are. */
  const int32_t *slots;
};

PORTABLE int64_t slot_of_row(const struct generate_job *job, int64_t row) {
  return job->slots ? job->slots[row] : row;
}

/* The values at `col`, which is even, and after it. */
PORTABLE struct gaussian_pair draw(const struct generate_job *job, int64_t slot, int64_t col) {
  struct gaussian_pair pair = random_gaussians(job->key, (slot * job->tensor.cols + col) / 2);
  pair.first *= job->deviation;
  pair.second *= job->deviation;
  return pair;
}

/* An item is one scale. */
PORTABLE void find_scale_item(const struct generate_job *job, int64_t item) {
  const struct tensor *tensor = &job->tensor;
  const int64_t block = item / scale_cols(tensor);
  const int64_t slab_start = block / scale_rows(tensor) * tensor->rows;
  const int64_t first_row = slab_start + block % scale_rows(tensor) * tensor->block_rows;
  const int64_t end_row = smaller(first_row + tensor->block_rows, slab_start + tensor->rows);
  const int64_t first_col = item % scale_cols(tensor) * SCALE_GROUP;
  const int64_t end_col = smaller(first_col + SCALE_GROUP, tensor->cols);
  if (slot_of_row(job, first_row) == NO_SLOT)
    return;

  float maximum = SMALLEST_BLOCK_MAXIMUM;
  for (int64_t row = first_row; row < end_row; row++) {
    const int64_t slot = slot_of_row(job, row);
    for (int64_t col = first_col; col < end_col; col += 2) {
      const struct gaussian_pair pair = draw(job, slot, col);
      maximum = fmaxf(maximum, fmaxf(fabsf(pair.first), fabsf(pair.second)));
    }
  }
  tensor->scales[item] = maximum / E4M3_MAX;
}

/* An item is one word. */
PORTABLE void quantize_item(const struct generate_job *job, int64_t item) {
  const struct tensor *tensor = &job->tensor;
  const int64_t row = item / row_words(tensor);
  const int64_t first_col = item % row_words(tensor) * WORD_CODES;
  const int64_t slot = slot_of_row(job, row);
  if (slot == NO_SLOT)
    return;

  const float inverse_scale = 1 / scales_of_row(tensor, row)[first_col / SCALE_GROUP];
  uint64_t word = 0;
  for (int i = 0; i < WORD_CODES; i += 2) {
    const struct gaussian_pair pair = draw(job, slot, first_col + i);
    word |= (uint64_t)e4m3_from_float(pair.first * inverse_scale) << 8 * i;
    word |= (uint64_t)e4m3_from_float(pair.second * inverse_scale) << 8 * (i + 1);
  }
  tensor->words[item] = word;
}

/* Gaussian values that are not quantized. An item is two of them. */
struct bf16_job {
  uint16_t *values;
  int64_t cols;
  uint64_t key;
  float deviation;
  const int32_t *slots; /* Optional. Rows without a slot are left as they are. */
};

PORTABLE void draw_bf16_item(const struct bf16_job *job, int64_t item) {
  if (job->slots && job->slots[2 * item / job->cols] == NO_SLOT)
    return;
  const struct gaussian_pair pair = random_gaussians(job->key, item);
  job->values[2 * item] = bf16_from_float(pair.first * job->deviation);
  job->values[2 * item + 1] = bf16_from_float(pair.second * job->deviation);
}

#endif

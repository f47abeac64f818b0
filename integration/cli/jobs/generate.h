/* Fills a tensor with Gaussian values, quantized as a model's are. Two jobs find each block's
 * scale; the third draws the same values again and encodes them, so they are never stored. */
#ifndef CLI_JOBS_GENERATE_H
#define CLI_JOBS_GENERATE_H

#include "jobs/outliers.h"
#include "jobs/random.h"
#include "reference/quantize.h"
#include "reference/tensor.h"

#define NO_MAXIMUM (-1.0f) /* Of a row without a slot. */

struct generate_job {
  struct tensor tensor;
  uint64_t key;
  float deviation;
  struct outliers outliers;
  /* Optional. A row draws by its slot, so it is the same in every layout; rows without a slot are
   * left as they are. */
  const int32_t *slots;
  /* Scratch, [rows of all slabs, scale_cols]. A block may be a whole expert, which is too much for
   * one item. */
  float *maxima;
};

PORTABLE int64_t slot_of_row(const struct generate_job *job, int64_t row) {
  return job->slots ? job->slots[row] : row;
}

/* The values at `col`, which is even, and after it. Past the row's end that is zero. */
PORTABLE struct gaussian_pair draw_pair(const struct generate_job *job, int64_t slot, int64_t col) {
  const int64_t cols = job->tensor.cols;
  const float deviation = job->deviation * outlier_gain(job->outliers, slot, col);
  struct gaussian_pair pair = random_gaussians(job->key, slot * divide_up(cols, 2) + col / 2);
  pair.first *= deviation;
  pair.second *= col + 1 < cols ? deviation : 0;
  return pair;
}

/* An item is one row of one block. */
PORTABLE void find_maximum_item(const struct generate_job *job, int64_t item) {
  const struct tensor *tensor = &job->tensor;
  const int64_t slot = slot_of_row(job, item / scale_cols(tensor));
  const int64_t first_col = item % scale_cols(tensor) * tensor->block_cols;
  const int64_t end_col = smaller(first_col + tensor->block_cols, tensor->cols);
  float maximum = NO_MAXIMUM;
  for (int64_t col = first_col; col < end_col && slot != NO_SLOT; col += 2) {
    const struct gaussian_pair pair = draw_pair(job, slot, col);
    maximum = fmaxf(maximum, fmaxf(fabsf(pair.first), fabsf(pair.second)));
  }
  job->maxima[item] = maximum;
}

/* An item is one scale. */
PORTABLE void find_scale_item(const struct generate_job *job, int64_t item) {
  const struct tensor *tensor = &job->tensor;
  const int64_t groups = scale_cols(tensor), block = item / groups, group = item % groups;
  const int64_t slab_start = block / scale_rows(tensor) * tensor->rows;
  const int64_t first_row = slab_start + block % scale_rows(tensor) * tensor->block_rows;
  const int64_t end_row = smaller(first_row + tensor->block_rows, slab_start + tensor->rows);
  float maximum = NO_MAXIMUM;
  for (int64_t row = first_row; row < end_row; row++)
    maximum = fmaxf(maximum, job->maxima[row * groups + group]);
  if (maximum != NO_MAXIMUM)
    store_scale(tensor, item, scale_for(tensor->type, maximum) / global_scale(tensor, first_row));
  if (tensor->zero_points && (first_row - slab_start) % 2 == 0) /* Two, from 6 to 9. */
    *zero_point_pair(tensor, first_row, group) = 0x66 + (bits_at(~job->key, item) & 0x33);
}

/* An item is one word. */
PORTABLE void quantize_item(const struct generate_job *job, int64_t item) {
  const struct tensor *tensor = &job->tensor;
  const int64_t row = item / row_words(tensor);
  const int64_t first_col = item % row_words(tensor) * WORD_CODES;
  const int64_t slot = slot_of_row(job, row);
  if (slot == NO_SLOT)
    return;

  const float inverse_scale = 1 / scale_at(tensor, row, first_col);
  float values[WORD_CODES];
  for (int i = 0; i < WORD_CODES; i += 2) {
    const struct gaussian_pair pair = draw_pair(job, slot, first_col + i);
    values[i] = pair.first * inverse_scale;
    values[i + 1] = pair.second * inverse_scale;
  }
  store_word(tensor, row, first_col, values);
}

#endif

/* A quantized operand, and the job that expands one to FP32. */
#ifndef CLI_JOBS_TENSOR_H
#define CLI_JOBS_TENSOR_H

#include "jobs/numbers.h"

#define SMALLEST_BLOCK_MAXIMUM 1e-4f

enum {
  SCALE_GROUP = 128,       /* Columns that share a scale. */
  WEIGHT_BLOCK_ROWS = 128, /* Weight rows that share a scale. */
  WORD_CODES = 8           /* Jobs move E4M3 codes in little-endian 64-bit words. */
};

/* Dense E4M3 [slabs, rows, cols] with dense scales. Weights have a slab for each expert; the input
 * is one slab. Functions below number the rows through all slabs. */
struct tensor {
  uint64_t *words;
  float *scales;
  int64_t slabs, rows, cols;
  int64_t block_rows; /* Rows that share a scale. */
};

PORTABLE int64_t scale_rows(const struct tensor *tensor) {
  return divide_up(tensor->rows, tensor->block_rows);
}

PORTABLE int64_t scale_cols(const struct tensor *tensor) {
  return divide_up(tensor->cols, SCALE_GROUP);
}

PORTABLE int64_t scale_count(const struct tensor *tensor) {
  return tensor->slabs * scale_rows(tensor) * scale_cols(tensor);
}

PORTABLE int64_t row_words(const struct tensor *tensor) {
  return tensor->cols / WORD_CODES;
}

PORTABLE int64_t word_count(const struct tensor *tensor) {
  return tensor->slabs * tensor->rows * row_words(tensor);
}

PORTABLE const uint64_t *words_of_row(const struct tensor *tensor, int64_t row) {
  return tensor->words + row * row_words(tensor);
}

PORTABLE const float *scales_of_row(const struct tensor *tensor, int64_t row) {
  const int64_t slab = row / tensor->rows;
  const int64_t block = row % tensor->rows / tensor->block_rows;
  return tensor->scales + (slab * scale_rows(tensor) + block) * scale_cols(tensor);
}

PORTABLE double unscaled_value(uint64_t word, int position) {
  return e4m3_to_double((uint8_t)(word >> 8 * position));
}

/* Expands the rows from `first_row` on. An item is one word. */
struct dequantize_job {
  struct tensor tensor;
  int64_t first_row;
  float *values;
};

PORTABLE void dequantize_item(const struct dequantize_job *job, int64_t item) {
  const int64_t row = job->first_row + item / row_words(&job->tensor);
  const int64_t word = item % row_words(&job->tensor);
  const uint64_t codes = words_of_row(&job->tensor, row)[word];
  const float scale = scales_of_row(&job->tensor, row)[word * WORD_CODES / SCALE_GROUP];
  for (int i = 0; i < WORD_CODES; i++)
    job->values[item * WORD_CODES + i] = (float)unscaled_value(codes, i) * scale;
}

#endif

/* The FP64 reference. Sums are rounded to FP32 once, when they are stored, which is four orders of
 * magnitude below any tolerance and halves the memory that they take. */
#ifndef REFERENCE_GEMM_H
#define REFERENCE_GEMM_H

#include "reference/tensor.h"

/* An item is a patch of the output, so that each decoded value serves several sums. */
enum { PATCH_ROWS = 8, PATCH_COLS = 4 };

struct fp64_job {
  struct tensor input, weights;
  const struct segment *blocks; /* The owned rows, at most PATCH_ROWS at a time. */
  float *output;                /* [slots, n]. */
};

/* One row of either operand. */
struct operand_row {
  const uint8_t *codes;
  int64_t row, first_scale;
  double scale; /* Of the current columns. */
  struct word word;
};

/* At the edge of a block or of the weights it repeats the last row, which keeps the loops free of
 * conditions. */
struct patch {
  struct operand_row input[PATCH_ROWS], weights[PATCH_COLS];
  double sums[PATCH_ROWS][PATCH_COLS];
};

PORTABLE void start_rows(struct operand_row *rows, int count, const struct tensor *tensor,
                         int64_t first, int64_t available) {
  UNROLL
  for (int i = 0; i < count; i++) {
    const int64_t row = first + smaller(i, available - 1);
    rows[i].row = row;
    rows[i].codes = codes_of_row(tensor, row);
    rows[i].first_scale = scale_index(tensor, row, 0);
  }
}

/* Those of `col`. Returns the column at which they end. */
PORTABLE int64_t load_row_scales(struct operand_row *rows, int count, const struct tensor *tensor,
                                 int64_t col) {
  const int64_t group = col / tensor->block_cols;
  UNROLL
  for (int i = 0; i < count; i++) {
    rows[i].scale =
        (double)load_scale(tensor, rows[i].first_scale + group) * global_scale(tensor, rows[i].row);
    rows[i].word.zero_point = zero_point_at(tensor, rows[i].row, col);
  }
  return smaller((group + 1) * tensor->block_cols, tensor->cols);
}

PORTABLE void load_row_words(struct operand_row *rows, int count, moegemm_type type, int64_t col,
                             int64_t k) {
  UNROLL
  for (int i = 0; i < count; i++)
    rows[i].word = load_word(type, rows[i].codes, col, k, rows[i].word.zero_point);
}

PORTABLE void add_word_products(struct patch *patch, moegemm_type input_type,
                                moegemm_type weight_type, int64_t col, int64_t k) {
  load_row_words(patch->input, PATCH_ROWS, input_type, col, k);
  load_row_words(patch->weights, PATCH_COLS, weight_type, col, k);
  UNROLL
  for (int i = 0; i < WORD_CODES; i++) {
    double weights[PATCH_COLS];
    UNROLL
    for (int c = 0; c < PATCH_COLS; c++)
      weights[c] = unscaled_value(weight_type, patch->weights[c].word, i) * patch->weights[c].scale;
    UNROLL
    for (int r = 0; r < PATCH_ROWS; r++) {
      const double input =
          unscaled_value(input_type, patch->input[r].word, i) * patch->input[r].scale;
      UNROLL
      for (int c = 0; c < PATCH_COLS; c++)
        patch->sums[r][c] += input * weights[c];
    }
  }
}

PORTABLE void add_products(struct patch *patch, const struct fp64_job *job, moegemm_type input_type,
                           moegemm_type weight_type) {
  const int64_t k = job->input.cols;
  for (int64_t col = 0; col < k;) {
    const int64_t end = smaller(load_row_scales(patch->input, PATCH_ROWS, &job->input, col),
                                load_row_scales(patch->weights, PATCH_COLS, &job->weights, col));
    for (; col < end; col += WORD_CODES)
      add_word_products(patch, input_type, weight_type, col, k);
  }
}

PORTABLE void store_patch(const struct patch *patch, int64_t rows, int64_t cols, float *corner,
                          int64_t n) {
  UNROLL
  for (int r = 0; r < PATCH_ROWS; r++) {
    UNROLL
    for (int c = 0; c < PATCH_COLS; c++)
      if (r < rows && c < cols)
        corner[r * n + c] = (float)patch->sums[r][c];
  }
}

PORTABLE int64_t patches_across(const struct fp64_job *job) {
  return divide_up(job->weights.rows, PATCH_COLS);
}

PORTABLE void fp64_item(const struct fp64_job *job, int64_t item) {
  const int64_t n = job->weights.rows;
  const struct segment block = job->blocks[item / patches_across(job)];
  const int64_t first_col = item % patches_across(job) * PATCH_COLS;
  struct patch patch;
  memset(&patch, 0, sizeof patch);
  start_rows(patch.input, PATCH_ROWS, &job->input, block.first_row, block.rows);
  start_rows(patch.weights, PATCH_COLS, &job->weights, block.expert * n + first_col, n - first_col);

  /* Constant types give each format a loop of its own, with fewer choices left in it. */
  if (job->input.type == MOEGEMM_TYPE_BF16)
    add_products(&patch, job, MOEGEMM_TYPE_BF16, job->weights.type);
  else if (job->input.type == MOEGEMM_TYPE_FP16)
    add_products(&patch, job, MOEGEMM_TYPE_FP16, job->weights.type);
  else if (job->weights.type == MOEGEMM_TYPE_INT8)
    add_products(&patch, job, MOEGEMM_TYPE_INT8, MOEGEMM_TYPE_INT8);
  else if (job->weights.type == MOEGEMM_TYPE_MXFP4)
    add_products(&patch, job, MOEGEMM_TYPE_E4M3, MOEGEMM_TYPE_MXFP4);
  else if (job->weights.type == MOEGEMM_TYPE_INT4)
    add_products(&patch, job, MOEGEMM_TYPE_E4M3, MOEGEMM_TYPE_INT4);
  else
    add_products(&patch, job, MOEGEMM_TYPE_E4M3, MOEGEMM_TYPE_E4M3);
  store_patch(&patch, block.rows, n - first_col, job->output + block.first_slot * n + first_col, n);
}

#endif

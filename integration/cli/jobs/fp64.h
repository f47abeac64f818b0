/* The FP64 reference. Sums are rounded to FP32 once, when they are stored, which is four orders of
 * magnitude below any tolerance and halves the memory that they take. */
#ifndef CLI_JOBS_FP64_H
#define CLI_JOBS_FP64_H

#include "jobs/segment.h"
#include "jobs/tensor.h"

/* An item is a patch of the output, so that each decoded value serves several sums. */
enum { PATCH_ROWS = 8, PATCH_COLS = 4 };

struct fp64_job {
  struct tensor input, weights;
  const struct segment *strips; /* The owned rows, at most PATCH_ROWS at a time. */
  float *output;                /* [slots, n]. */
};

struct patch {
  const uint64_t *input[PATCH_ROWS];
  const uint64_t *weights[PATCH_COLS];
  double scales[PATCH_ROWS]; /* Input scale times weight scale, of the current group. */
  double sums[PATCH_ROWS][PATCH_COLS];
};

/* A short strip repeats its last row, which keeps the loops free of conditions. */
PORTABLE int64_t row_of_strip(const struct segment *strip, int r) {
  return strip->first_row + smaller(r, strip->rows - 1);
}

PORTABLE void add_word_products(struct patch *patch, int64_t word) {
  UNROLL
  for (int i = 0; i < WORD_CODES; i++) {
    double weights[PATCH_COLS];
    UNROLL
    for (int c = 0; c < PATCH_COLS; c++)
      weights[c] = unscaled_value(patch->weights[c][word], i);
    UNROLL
    for (int r = 0; r < PATCH_ROWS; r++) {
      const double input = unscaled_value(patch->input[r][word], i) * patch->scales[r];
      UNROLL
      for (int c = 0; c < PATCH_COLS; c++)
        patch->sums[r][c] += input * weights[c];
    }
  }
}

PORTABLE void store_patch(const struct patch *patch, int64_t rows, float *corner, int64_t n) {
  UNROLL
  for (int r = 0; r < PATCH_ROWS; r++) {
    UNROLL
    for (int c = 0; c < PATCH_COLS; c++)
      if (r < rows)
        corner[r * n + c] = (float)patch->sums[r][c];
  }
}

PORTABLE void fp64_item(const struct fp64_job *job, int64_t item) {
  const int64_t n = job->weights.rows;
  const struct segment strip = job->strips[item / (n / PATCH_COLS)];
  const int64_t first_col = item % (n / PATCH_COLS) * PATCH_COLS;
  const int64_t first_weight_row = strip.expert * n + first_col;
  const float *weight_scales = scales_of_row(&job->weights, first_weight_row);
  const int64_t groups = scale_cols(&job->input);
  const int64_t group_words = SCALE_GROUP / WORD_CODES;

  struct patch patch = {{NULL}, {NULL}, {0}, {{0}}};
  UNROLL
  for (int r = 0; r < PATCH_ROWS; r++)
    patch.input[r] = words_of_row(&job->input, row_of_strip(&strip, r));
  UNROLL
  for (int c = 0; c < PATCH_COLS; c++)
    patch.weights[c] = words_of_row(&job->weights, first_weight_row + c);

  for (int64_t group = 0; group < groups; group++) {
    UNROLL
    for (int r = 0; r < PATCH_ROWS; r++)
      patch.scales[r] = (double)job->input.scales[row_of_strip(&strip, r) * groups + group] *
                        weight_scales[group];
    const int64_t end_word = smaller((group + 1) * group_words, row_words(&job->input));
    for (int64_t word = group * group_words; word < end_word; word++)
      add_word_products(&patch, word);
  }
  store_patch(&patch, strip.rows, job->output + strip.first_slot * n + first_col, n);
}

#endif

/* The steps around cuBLASLt's GEMMs on 8-bit operands. */
#ifndef CLI_JOBS_GROUPS_H
#define CLI_JOBS_GROUPS_H

#include "reference/tensor.h"

/* Copies rows of scales as FP32, which holds any exactly. An item is one of them. */
struct widen_job {
  struct tensor tensor;
  int64_t first_row, row_stride, col_stride;
  float *scales;
};

PORTABLE void widen_item(const struct widen_job *job, int64_t item) {
  const int64_t cols = scale_cols(&job->tensor);
  job->scales[item / cols * job->row_stride + item % cols * job->col_stride] =
      load_scale(&job->tensor, job->first_row * cols + item);
}

/* Copies a rectangle of 8-bit codes, and pads it with zeros. An item is one word of the copy. */
struct slice_job {
  struct tensor tensor;
  int64_t first_row, rows;
  int64_t first_col;
  int64_t row_words; /* Of the copy. */
  uint64_t *words;
};

PORTABLE void slice_item(const struct slice_job *job, int64_t item) {
  const struct tensor *tensor = &job->tensor;
  const int64_t row = item / job->row_words;
  const int64_t col = job->first_col + item % job->row_words * WORD_CODES;
  job->words[item] = row < job->rows && col < tensor->cols
                         ? load_bytes(codes_of_row(tensor, job->first_row + row), col, tensor->cols)
                         : 0;
}

/* Scales a group's sums, and adds them to the output. An item is one value of the segment. */
struct accumulate_job {
  struct tensor input, weights;
  struct segment segment;
  int64_t first_col; /* Of the group. */
  const int32_t *sums;
  int64_t sum_cols;
  float *output; /* [slots, n]. */
};

PORTABLE void accumulate_item(const struct accumulate_job *job, int64_t item) {
  const int64_t n = job->weights.rows, row = item / n, col = item % n;
  const double scale = (double)scale_at(&job->input, job->segment.first_row + row, job->first_col) *
                       scale_at(&job->weights, job->segment.expert * n + col, job->first_col);
  float *output = job->output + job->segment.first_slot * n + item;
  *output = (float)(*output + scale * job->sums[row * job->sum_cols + col]);
}

#endif

/* Compares two results where they are, and leaves the host one small record for each row. */
#ifndef CLI_JOBS_COMPARE_H
#define CLI_JOBS_COMPARE_H

#include "reference/tensor.h"

enum {
  /* What an output holds before a run: NaN in FP16 and -1.7e38 in BF16. It differs from the NaN in
   * the unowned input rows, so a result computed from those cannot pass for untouched memory. */
  UNWRITTEN_BYTE = 0xfe,
  UNWRITTEN_VALUE = UNWRITTEN_BYTE << 8 | UNWRITTEN_BYTE,
  NO_COLUMN = -1
};

struct row_error {
  double squared_error, squared_norm;
  /* Of the largest error. In an unowned row: of the first value that was written, if any. */
  int32_t column;
  float actual, expected;
};

/* An item is one row of the layout. */
struct compare_job {
  struct result actual, expected;
  const int32_t *slots;
  int64_t n;
  struct row_error *errors;
};

PORTABLE struct row_error compare_owned_row(const struct compare_job *job, int64_t row) {
  const int64_t actual_start = (job->actual.by_slot ? job->slots[row] : row) * job->n;
  const int64_t expected_start = (job->expected.by_slot ? job->slots[row] : row) * job->n;
  struct row_error error = {0, 0, NO_COLUMN, 0, 0};
  double largest = -1;
  for (int32_t col = 0; col < job->n; col++) {
    const float actual = value_at(&job->actual, actual_start + col);
    const float expected = value_at(&job->expected, expected_start + col);
    const double difference = (double)actual - expected;
    /* NaN loses every comparison, so it counts as an infinite error. */
    const double squared = isnan(difference) ? (double)INFINITY : difference * difference;
    error.squared_error += squared;
    error.squared_norm += (double)expected * expected;
    if (squared > largest) {
      largest = squared;
      error.column = col;
      error.actual = actual;
      error.expected = expected;
    }
  }
  return error;
}

PORTABLE struct row_error inspect_unowned_row(const struct compare_job *job, int64_t row) {
  struct row_error error = {0, 0, NO_COLUMN, 0, 0};
  if (job->actual.by_slot)
    return error;
  const uint16_t *bits = (const uint16_t *)job->actual.values + row * job->n;
  for (int32_t col = 0; col < job->n; col++) {
    if (bits[col] != UNWRITTEN_VALUE) {
      error.column = col;
      error.actual = value_at(&job->actual, row * job->n + col);
      break;
    }
  }
  return error;
}

PORTABLE void compare_item(const struct compare_job *job, int64_t row) {
  job->errors[row] =
      job->slots[row] == NO_SLOT ? inspect_unowned_row(job, row) : compare_owned_row(job, row);
}

#endif

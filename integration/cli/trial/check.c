#include "trial/check.h"

#include <inttypes.h>
#include <stdlib.h>

/* Rounding Gaussian values to BF16 costs 1.7e-3, and to FP16 2e-4. Against cuBLASLt both sides are
 * rounded. */
static const double BF16_TOLERANCE = 2.5e-3;
static const double FP16_TOLERANCE = 1e-3;
static const double CUBLASLT_TOLERANCE = 4e-3;

/* Fewer values do not average their rounding errors out. They get twice the tolerance, which covers
 * the worst that rounding can do. */
enum { VALUES_THAT_AVERAGE = 128 };

struct worst_row {
  const struct segment *segment;
  int64_t row;
};

struct reference fp64_reference(const struct problem *problem) {
  const bool fp16 = problem->output.type == MOEGEMM_TYPE_FP16;
  return (struct reference){"FP64", problem->fp64, fp16 ? FP16_TOLERANCE : BF16_TOLERANCE};
}

struct reference cublaslt_reference(struct result result) {
  return (struct reference){"cuBLASLt", result, CUBLASLT_TOLERANCE};
}

static double allowed_error(const struct reference *reference, int64_t values) {
  return values < VALUES_THAT_AVERAGE ? 2 * reference->tolerance : reference->tolerance;
}

static double relative_error(double squared_error, double squared_norm) {
  if (squared_error == 0 || isinf(squared_error))
    return squared_error;
  return sqrt(squared_error / squared_norm);
}

static struct row_error *compare_rows(const struct problem *problem, struct result actual,
                                      struct result expected) {
  const int64_t rows = problem->placement->buffer_rows;
  const struct compare_job job = {actual, expected, problem->slots, problem->placement->desc.n,
                                  problem->row_errors};
  problem->device->compare(&job, rows);
  struct row_error *row_errors = allocate_array(rows, sizeof *row_errors);
  problem->device->copy(row_errors, job.errors, (size_t)rows * sizeof *row_errors);
  return row_errors;
}

static struct errors sum_up(const struct placement *placement, const struct row_error *rows,
                            struct worst_row *worst) {
  struct errors errors = {0, 0};
  double squared_error = 0, squared_norm = 0;
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const struct segment *segment = &placement->segments[i];
    for (int64_t row = segment->first_row; row < segment->first_row + segment->rows; row++) {
      const double error = relative_error(rows[row].squared_error, rows[row].squared_norm);
      squared_error += rows[row].squared_error;
      squared_norm += rows[row].squared_norm;
      if (error > errors.worst_row || !worst->segment) {
        errors.worst_row = error;
        *worst = (struct worst_row){segment, row};
      }
    }
  }
  errors.overall = relative_error(squared_error, squared_norm);
  return errors;
}

static bool check_owned_rows(const struct placement *placement, const struct row_error *rows,
                             const struct reference *reference, struct errors *errors,
                             struct failure *failure) {
  struct worst_row worst = {NULL, 0};
  *errors = sum_up(placement, rows, &worst);
  const double row_limit = allowed_error(reference, placement->desc.n);
  const double limit = allowed_error(reference, placement->desc.n * placement->owned_rows);
  if (!worst.segment || (errors->worst_row <= row_limit && errors->overall <= limit))
    return true;
  const struct row_error *row = &rows[worst.row];
  return FAIL(failure,
              "mismatch with %s at expert %" PRId64 ", row %" PRId64 ", column %d: got %g, "
              "expected %g (row %" PRId64 " of the output; the error is %.2e in that row and %.2e "
              "overall, where %.1e and %.1e are allowed)",
              reference->name, worst.segment->expert, worst.row - worst.segment->first_row,
              row->column, row->actual, row->expected, worst.row, errors->worst_row,
              errors->overall, row_limit, limit);
}

/* The rows from `first` up to `end`. `before` is the last segment above them, if there is one. */
static bool check_gap(const struct row_error *rows, int64_t first, int64_t end,
                      const struct segment *before, struct failure *failure) {
  int64_t row = first;
  while (row < end && rows[row].column == NO_COLUMN)
    row++;
  if (row == end)
    return true;
  char place[128] = "before any expert's rows";
  if (before)
    snprintf(place, sizeof place,
             "it would be expert %" PRId64 ", row %" PRId64 ", but that expert has %" PRId64,
             before->expert, row - before->first_row, before->rows);
  return FAIL(failure, "%g was written to row %" PRId64 ", column %d, which no expert owns (%s)",
              rows[row].actual, row, rows[row].column, place);
}

static bool check_unowned_rows(const struct placement *placement, const struct row_error *rows,
                               struct failure *failure) {
  const struct segment *before = NULL;
  int64_t first = 0;
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const struct segment *segment = &placement->segments[i];
    if (!check_gap(rows, first, segment->first_row, before, failure))
      return false;
    before = segment;
    first = segment->first_row + segment->rows;
  }
  return check_gap(rows, first, placement->buffer_rows, before, failure);
}

bool check_result(const struct problem *problem, struct result actual, struct reference reference,
                  struct errors *errors, struct failure *failure) {
  struct row_error *rows = compare_rows(problem, actual, reference.result);
  const bool passed = check_owned_rows(problem->placement, rows, &reference, errors, failure) &&
                      check_unowned_rows(problem->placement, rows, failure);
  free(rows);
  return passed;
}

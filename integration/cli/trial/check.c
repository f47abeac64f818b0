#include "trial/check.h"

#include <inttypes.h>
#include <stdlib.h>

/* Rounding Gaussian values to BF16 costs 1.7e-3, and to FP16 2e-4. Against cuBLASLt both sides are
 * rounded. */
static const double BF16_TOLERANCE = 2.5e-3;
static const double FP16_TOLERANCE = 1e-3;
static const double CUBLASLT_TOLERANCE = 4e-3;
/* The output's rounding, and a large BF16 activation that rounds the other way. */
static const double ONE_LAUNCH_TOLERANCE = 4e-3;
/* A weight may be rounded to the type of 16-bit inputs. Those of one scale have few values, whose
 * roundings do not average out, so this is BF16's worst. FP16's tolerance covers its own. */
static const double BF16_WEIGHT_ROUNDING = 0x1p-8;

/* Fewer values do not average their rounding errors out. They get twice the tolerance, which covers
 * the worst that rounding can do. */
enum { VALUES_THAT_AVERAGE = 128 };

/* A layer's error is that of the E4M3 activations that round the other way. A shift of d flips a
 * rounding of step s with chance d / s, so the mean square error is d * s.
 *
 * - Sums that keep 14 bits are off by about 5e-4 at most, or a GEMM's error would show above BF16's
 *   1.7e-3. Gate and up make d = 1e-3, and s averages 0.09: an error of 1e-2. LAYER_FLOOR is twice
 *   that, which covers noise on both sides and the roundings after w2.
 * - Few activations do not average their flips out. One of 10 times their RMS moves by up to 1/8,
 *   or 1.25 RMS. A scale that moves redraws 128 roundings of 3.8e-2, or 0.4 RMS. LAYER_FLIPS, in
 *   RMS, is the former under a router weight of 1.5 times the mean. */
static const double LAYER_FLOOR = 2e-2;
static const double LAYER_FLIPS = 2;
/* Integer sums are exact, so INT8 is held to half the floor. Its steps are finer too, and a fault
 * that only redraws its roundings would pass the whole one. */
static const double INT8_LAYER_FLOOR = 1e-2;
/* A scale of more than 128 activations redraws more roundings when it moves than LAYER_FLIPS allows
 * for. Two such moves are added. */
static const double REDRAWN_ROUNDING = 3.8e-2;
enum { MOVING_SCALES = 2 };
/* With 16 bits, w13 and its products make 2.4e-3, which a squared gate times up raises to 5.3e-3.
 * Five more roundings, with the reference's, make 6.5e-3, and the floor has a GEMM's margin. An
 * activation of 10 times the RMS may be off by as much. */
static const double UNQUANTIZED_FLOOR = 1e-2, UNQUANTIZED_PEAK = 10;

/* A row, or a whole result. */
struct extent {
  int64_t values;
  int64_t activations; /* Those that feed it. A GEMM has none. */
};

/* The row whose error is the largest part of its limit. */
struct worst_row {
  const struct segment *segment;
  int64_t row;
  double error, limit;
};

struct reference fp64_reference(const struct buffers *buffers) {
  const bool fp16 = buffers->placement->desc.output_type == MOEGEMM_TYPE_FP16;
  return (struct reference){"FP64", buffers->fp64, fp16 ? FP16_TOLERANCE : BF16_TOLERANCE, false};
}

struct reference one_launch_reference(const struct buffers *buffers) {
  return (struct reference){"FP64", buffers->unquantized_fp64, ONE_LAUNCH_TOLERANCE, true};
}

struct reference cublaslt_reference(struct result result) {
  return (struct reference){"cuBLASLt", result, CUBLASLT_TOLERANCE, false};
}

static double layer_tolerance(const struct draw *draw, int64_t activations) {
  const moegemm_type type = draw->w2.desc.input_type;
  const double root = sqrt((double)activations);
  if (has_16_bits(type))
    return UNQUANTIZED_FLOOR * hypot(1, UNQUANTIZED_PEAK / root);
  /* A scale per tensor is static, and its group is negative. */
  const int64_t group =
      draw->desc.input_group == MOEGEMM_WHOLE ? draw->desc.intermediate : draw->desc.input_group;
  const int64_t redrawn = MOVING_SCALES * larger(group - USUAL_GROUP, 0);
  const double flips = hypot(LAYER_FLIPS, REDRAWN_ROUNDING * sqrt((double)redrawn));
  return hypot(type == MOEGEMM_TYPE_INT8 ? INT8_LAYER_FLOOR : LAYER_FLOOR, flips / root);
}

static bool rows_are_tokens(const struct buffers *buffers) {
  return buffers->draw && !is_masked(buffers->draw);
}

static double allowed_error(const struct buffers *buffers, const struct reference *reference,
                            struct extent extent) {
  const moegemm_type input = buffers->placement->desc.input_type;
  double tolerance = reference->tolerance;
  if (extent.activations > 0 && !reference->one_launch)
    tolerance = layer_tolerance(buffers->draw, extent.activations);
  else if (!buffers->draw && has_16_bits(input))
    tolerance =
        hypot(tolerance, input == MOEGEMM_TYPE_BF16 ? BF16_WEIGHT_ROUNDING : FP16_TOLERANCE);
  return extent.values < VALUES_THAT_AVERAGE ? 2 * tolerance : tolerance;
}

static double relative_error(double squared_error, double squared_norm) {
  if (squared_error == 0 || isinf(squared_error))
    return squared_error;
  return sqrt(squared_error / squared_norm);
}

/* Sets `worst` and `whole`, which start at zero. */
static struct errors sum_up(const struct buffers *buffers, const struct row_error *rows,
                            const struct reference *reference, struct worst_row *worst,
                            struct extent *whole) {
  const struct placement *placement = buffers->placement;
  struct errors errors = {0, 0};
  double squared_error = 0, squared_norm = 0;
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const struct segment *segment = &placement->segments[i];
    for (int64_t row = segment->first_row; row < segment->first_row + segment->rows; row++) {
      const struct extent extent = {placement->desc.n,
                                    buffers->draw ? buffers->draw->activations[row] : 0};
      const double error = relative_error(rows[row].squared_error, rows[row].squared_norm);
      const double limit = allowed_error(buffers, reference, extent);
      squared_error += rows[row].squared_error;
      squared_norm += rows[row].squared_norm;
      whole->values += extent.values;
      whole->activations += extent.activations;
      errors.worst_row = fmax(errors.worst_row, error);
      if (!worst->segment || error / limit > worst->error / worst->limit)
        *worst = (struct worst_row){segment, row, error, limit};
    }
  }
  errors.overall = relative_error(squared_error, squared_norm);
  return errors;
}

static bool check_owned_rows(const struct buffers *buffers, const struct row_error *rows,
                             const struct reference *reference, struct errors *errors,
                             struct failure *failure) {
  struct worst_row worst = {0};
  struct extent whole = {0};
  *errors = sum_up(buffers, rows, reference, &worst, &whole);
  const double limit = allowed_error(buffers, reference, whole);
  if (!worst.segment || (worst.error <= worst.limit && errors->overall <= limit))
    return true;
  char place[64];
  if (rows_are_tokens(buffers))
    snprintf(place, sizeof place, "token %" PRId64, worst.row);
  else
    snprintf(place, sizeof place, "expert %" PRId64 ", row %" PRId64, worst.segment->expert,
             worst.row - worst.segment->first_row);
  const struct row_error *row = &rows[worst.row];
  return FAIL(failure,
              "mismatch with %s at %s, column %d: got %g, expected %g (row %" PRId64
              " of the output; "
              "the error is %.2e in that row and %.2e overall, where %.1e and %.1e are allowed)",
              reference->name, place, row->column, row->actual, row->expected, worst.row,
              worst.error, errors->overall, worst.limit, limit);
}

static bool check_unowned_rows(const struct buffers *buffers, const struct row_error *rows,
                               struct failure *failure) {
  const struct placement *placement = buffers->placement;
  const struct segment *before = NULL, *next = placement->segments;
  for (int64_t row = 0; row < placement->buffer_rows; row++) {
    if (next < placement->segments + placement->segment_count && row == next->first_row)
      before = next++;
    if (rows[row].column == NO_COLUMN || (before && row < before->first_row + before->rows))
      continue;
    char place[160] = "no expert owns (before any expert's rows)";
    if (before)
      snprintf(place, sizeof place,
               "no expert owns (it would be expert %" PRId64 ", row %" PRId64
               ", but that expert has %" PRId64 ")",
               before->expert, row - before->first_row, before->rows);
    return FAIL(failure, "%g was written to row %" PRId64 ", column %d, which %s", rows[row].actual,
                row, rows[row].column, rows_are_tokens(buffers) ? "is past the last token" : place);
  }
  return true;
}

bool check_result(const struct buffers *buffers, struct result actual, struct reference reference,
                  struct errors *errors, struct failure *failure) {
  const int64_t count = buffers->placement->buffer_rows;
  const struct compare_job job = {actual, reference.result, buffers->slots,
                                  buffers->placement->desc.n, buffers->row_errors};
  buffers->device->compare(&job, count);
  struct row_error *rows = allocate_array(count, sizeof *rows);
  buffers->device->copy(rows, job.errors, (size_t)count * sizeof *rows);
  const bool passed = check_owned_rows(buffers, rows, &reference, errors, failure) &&
                      check_unowned_rows(buffers, rows, failure);
  free(rows);
  return passed;
}

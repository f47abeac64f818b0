/* The operands and the FP64 reference in every format, read as the public header describes them. */
#include "support.h"

static struct fixture fixture;

/* Both dimensions end in a short block, word and patch. */
static const struct problem *open_in(const struct format_words *format) {
  open_fixture(&fixture, WORDS("validate", "--backend=cpu", "--n=141", "--k", ragged_k(format),
                               "--rows-per-expert=0,5,0,9", FORMAT_WORDS(format)));
  return &fixture.trial.problem;
}

static double code_of(const struct tensor *tensor, int64_t slab, int64_t row, int64_t col) {
  static const double e2m1[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  const int64_t at = (slab * tensor->rows + row) * tensor->cols + col;
  if (!has_4_bits(tensor->type))
    return get_number(tensor->codes, tensor->type, at);
  const int nibble = at % 2 ? tensor->codes[at / 2] >> 4 : tensor->codes[at / 2] & 15;
  if (tensor->type == MOEGEMM_TYPE_INT4)
    return nibble - 8;
  if (tensor->type != MOEGEMM_TYPE_UINT4)
    return nibble < 8 ? e2m1[nibble] : -e2m1[nibble - 8];
  const int64_t pair = slab * ((tensor->rows + 1) / 2) + row / 2;
  const int zeros = tensor->zero_points[pair * scale_cols(tensor) + col / tensor->block_cols];
  return nibble - (row % 2 ? zeros >> 4 : zeros & 15);
}

static double value_of(const struct tensor *tensor, int64_t slab, int64_t row, int64_t col) {
  const int64_t block = slab * scale_rows(tensor) + row / tensor->block_rows;
  const double global =
      tensor->global_scales ? tensor->global_scales[2 * slab + (row >= tensor->rows / 2)] : 1;
  return global * code_of(tensor, slab, row, col) *
         load_scale(tensor, block * scale_cols(tensor) + col / tensor->block_cols);
}

/* Those that are rounded up to powers of two leave up to half of the range unused. */
static void expect_range_filled(const struct tensor *tensor, int64_t slab, int64_t rows) {
  double top = tensor->type == MOEGEMM_TYPE_INT8 ? 127 : 448;
  if (has_4_bits(tensor->type))
    top = has_e2m1_codes(tensor->type) ? 6 : 7;
  for (int64_t first = 0; first < tensor->cols; first += tensor->block_cols) {
    double largest = 0;
    for (int64_t row = 0; row < smaller(rows, tensor->block_rows); row++)
      for (int64_t col = first; col < smaller(first + tensor->block_cols, tensor->cols); col++)
        largest = fmax(largest, fabs(code_of(tensor, slab, row, col)));
    cr_expect(largest <= top &&
              largest >= (tensor->scale_type == MOEGEMM_TYPE_E8M0 ? top / 2 : top - 1));
  }
}

Test(operands, blocks_fill_the_range_of_their_type) {
  for (int i = 0; i < FORMAT_COUNT; i++) {
    const struct problem *problem = open_in(&FORMATS[i]);
    expect_range_filled(&problem->weights, 3, problem->weights.rows);
    if (!FORMATS[i].compute)
      expect_range_filled(&problem->input, 0, problem->placement->owned_rows);
    close_fixture(&fixture);
  }
}

Test(operands, weights_are_gaussian) {
  for (int i = 0; i < FORMAT_COUNT; i++) {
    const struct tensor *weights = &open_in(&FORMATS[i])->weights;
    const double count = (double)(weights->rows * weights->cols),
                 root = sqrt((double)weights->cols);
    double moments[5] = {0};
    for (int64_t row = 0; row < weights->rows; row++)
      for (int64_t col = 0; col < weights->cols; col++)
        for (int power = 1; power <= 4; power++)
          moments[power] += pow(value_of(weights, 3, row, col) * root, power) / count;
    cr_expect_float_eq(moments[1], 0, 0.03);
    cr_expect_float_eq(moments[2], 1, 0.05);
    cr_expect_float_eq(moments[4], 3, 0.3);
    close_fixture(&fixture);
  }
}

static void expect_plain_sums(const struct problem *problem, const struct segment *segment) {
  const int64_t n = problem->weights.rows;
  for (int64_t item = 0; item < segment->rows * n; item++) {
    double sum = 0;
    for (int64_t k = 0; k < problem->weights.cols; k++)
      sum += value_of(&problem->input, 0, segment->first_row + item / n, k) *
             value_of(&problem->weights, segment->expert, item % n, k);
    cr_assert_float_eq(value_at(&fixture.trial.buffers.fp64, segment->first_slot * n + item), sum,
                       1e-6);
  }
}

Test(operands, the_fp64_reference_is_the_plain_sum) {
  for (int i = 0; i < FORMAT_COUNT; i++) {
    const struct problem *problem = open_in(&FORMATS[i]);
    for (int64_t j = 0; j < problem->placement->segment_count; j++)
      expect_plain_sums(problem, &problem->placement->segments[j]);
    close_fixture(&fixture);
  }
}

Test(operands, outliers_lie_more_than_12_binades_below_the_rest) {
  enum { N = 64, GROUPS = 8 };
  open_fixture(&fixture, WORDS("validate", "--backend=cpu", "--weights=mxfp4", "--outliers=4",
                               "--n=64", "--k=256", "--rows-per-expert=2"));
  const uint8_t (*exponents)[GROUPS] = fixture.trial.problem.weights.scales;
  for (int row = 0; row < N; row++) {
    for (int group = 1; group < GROUPS; group++) {
      const int drop = exponents[row][0] - exponents[row][group];
      cr_expect(group % 4 == 1 ? drop > 12 : drop >= -2 && drop <= 2, "%d in group %d", drop,
                group);
    }
  }
  close_fixture(&fixture);
}

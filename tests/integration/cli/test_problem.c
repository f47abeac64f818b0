#include "support.h"

static struct fixture fixture;

static void close_it(void) {
  close_fixture(&fixture);
}

TestSuite(problem, .fini = close_it);

/* Both dimensions end in a short block. */
static const struct problem *open_in(const char *layout) {
  open_fixture(&fixture, WORDS("validate", "--backend=cpu", "--n=144", "--k=208", "--alignment=4",
                               "--rows-per-expert=0,5,0,9", "--layout", layout));
  return &fixture.trial.problem;
}

static const moegemm_gemm_args *arguments_in(const char *layout) {
  open_in(layout);
  return &fixture.trial.args;
}

Test(problem, offsets_have_no_padding) {
  const int32_t index[] = {0, 0, 5, 5, 14};
  cr_expect_arr_eq(arguments_in("offsets")->expert_index, index, sizeof index);
}

Test(problem, row_ids_are_padded_with_minus_one) {
  const int32_t index[] = {1, 1, 1, 1, 1, -1, -1, -1, 3, 3, 3, 3, 3, 3, 3, 3, 3, -1, -1, -1};
  const moegemm_gemm_args *args = arguments_in("row-ids");
  cr_assert_eq(args->rows, LENGTH_OF(index));
  cr_expect_arr_eq(args->expert_index, index, sizeof index);
}

Test(problem, prefix_sums_are_unpadded_ends) {
  const int32_t index[] = {0, 5, 8, 17};
  cr_expect_arr_eq(arguments_in("prefix-sums")->expert_index, index, sizeof index);
}

Test(problem, masked_slabs_have_room_for_256_rows_and_nan_in_the_rest) {
  const int32_t index[] = {0, 5, 0, 9};
  const struct problem *problem = open_in("masked");
  cr_expect_arr_eq(fixture.trial.args.expert_index, index, sizeof index);
  cr_expect_eq(fixture.trial.args.rows, 256);
  cr_expect(isfinite(scale_at(&problem->input, 256 + 4, 0)));
  cr_expect(isnan(scale_at(&problem->input, 256 + 5, 0)));
  cr_expect_eq(codes_of_row(&problem->input, 256 + 5)[0], POISON_BYTE);
}

Test(problem, every_input_group_fills_the_fp8_range) {
  const struct tensor *input = &open_in("offsets")->input;
  for (int64_t row = 0; row < fixture.trial.placement.owned_rows; row++) {
    double largest[2] = {0, 0};
    for (int64_t col = 0; col < input->cols; col++) {
      const double unscaled = e4m3_to_double(codes_of_row(input, row)[col]);
      largest[col / USUAL_GROUP] = fmax(largest[col / USUAL_GROUP], fabs(unscaled));
    }
    cr_expect(largest[0] == E4M3_MAX && largest[1] == E4M3_MAX);
  }
}

Test(problem, only_live_experts_and_owned_rows_count_as_work) {
  const struct placement *placement = open_in("masked")->placement;
  cr_expect_eq(multiply_adds(placement), 14.0 * 144 * 208);
  cr_expect_eq(essential_bytes(placement), 2.0 * 144 * 208 + 14.0 * (208 + 2 * 144));
}

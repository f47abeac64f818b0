/* The checker has to catch each kind of fault, wherever it runs, and say where the fault is. */
#include "support.h"

enum { N = 256, CAPACITY = 256, BF16_HUNDRED = 0x42c8 };

static struct fixture fixture;
static struct failure failure;

static int64_t index_of(int64_t expert, int64_t row, int64_t column) {
  return (expert * CAPACITY + row) * N + column;
}

static uint16_t *output_at(int64_t index) {
  return (uint16_t *)fixture.trial.buffers.output + index;
}

static bool passes(void) {
  const struct buffers *buffers = &fixture.trial.buffers;
  struct errors errors;
  return check_result(buffers, output_of(buffers), fp64_reference(buffers), &errors, &failure);
}

static void run_afresh(void) {
  check_contender(fixture.trial.contenders);
  cr_assert_eq(fixture.trial.contenders->standing, CORRECT);
}

static void expect_caught(int64_t index, uint16_t value, const char *message) {
  run_afresh();
  fixture.host.device->copy(output_at(index), &value, sizeof value);
  cr_expect_not(passes(), "%s", message);
  EXPECT_IN(failure.text, message);
}

/* Two units in the last place: too little to show in the overall error. */
static void expect_one_slightly_wrong_row_caught(void) {
  uint16_t row[N];
  run_afresh();
  fixture.host.device->copy(row, output_at(index_of(2, 99, 0)), sizeof row);
  for (int column = 0; column < N; column++)
    row[column] += 2;
  fixture.host.device->copy(output_at(index_of(2, 99, 0)), row, sizeof row);
  cr_expect_not(passes());
  EXPECT_IN(failure.text, "expert 2, row 99, column");
}

static void expect_every_fault_caught(const char *backend) {
  open_fixture(&fixture, WORDS("validate", "--backend", backend, "--n=256", "--k=128",
                               "--rows-per-expert=0,3,200", "--layout=masked"));
  expect_caught(index_of(2, 199, 255), BF16_HUNDRED, "expert 2, row 199, column 255: got 100,");
  expect_caught(index_of(1, 0, 7), BF16_NAN, "expert 1, row 0, column 7: got nan");
  expect_caught(index_of(1, 2, 0), UNWRITTEN_VALUE, "expert 1, row 2, column 0");
  expect_caught(index_of(1, 3, 9), 0, "row 259, column 9, which no expert owns");
  expect_caught(index_of(1, 3, 9), UINT16_MAX, "expert 1, row 3, but that expert has 3");
  expect_caught(index_of(0, 0, 0), 0, "before any expert's rows");
  expect_caught(index_of(3, 0, 1), 0, "row 768, column 1, which no expert owns");
  expect_one_slightly_wrong_row_caught();
  close_fixture(&fixture);
}

Test(check, catches_every_fault_on_the_cpu) {
  expect_every_fault_caught("cpu");
}

Test(check, catches_every_fault_on_the_gpu) {
  skip_without_gpu();
  expect_every_fault_caught("cuda");
}

Test(check, fp16_output_is_held_to_a_tighter_tolerance) {
  open_fixture(&fixture, WORDS("validate", "--backend=cpu", "--n=256", "--k=128",
                               "--rows-per-expert=8", "--output=fp16"));
  run_afresh();
  for (int i = 0; i < 8 * N; i++)
    *output_at(i) += 2; /* About 1.3e-3, which BF16 output would be allowed. */
  cr_expect_not(passes());
  close_fixture(&fixture);
}

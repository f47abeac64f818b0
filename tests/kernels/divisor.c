#include "kernels/schedule/divisor.h"

#include <criterion/criterion.h>

/* A quotient can only be wrong next to a multiple, and most easily at the largest. */
static void check(int32_t value) {
  const mg_divisor by = mg_make_divisor(value);
  const int32_t last = INT32_MAX / value * value;
  const int32_t numbers[] = {0, value - 1, value, last - 1, last, INT32_MAX};
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
    if (mg_quotient(numbers[i], by) != numbers[i] / value)
      cr_assert_fail("%d / %d gave %d", numbers[i], value, mg_quotient(numbers[i], by));
}

Test(divisor, quotients_are_exact) {
  for (int32_t value = 1; value <= 70000; value++)
    check(value);
  for (int32_t shift = 17; shift < 31; shift++)
    for (int32_t offset = -1; offset <= 1; offset++)
      check((1 << shift) + offset);
  check(INT32_MAX);
}

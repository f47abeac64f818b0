#include "scales/numbers.h"
#include "scales/formats/e4m3.h"
#include "tests/support/fixture.h"

#include <math.h>

Test(numbers, every_e4m3_value) {
  cr_assert_eq(mg_e4m3_value(0x7E), 448);
  cr_assert_eq(mg_e4m3_value(0x81), -0x1p-9);
  for (int bits = 0; bits < 256; bits++) {
    const double expected = e4m3_value((uint8_t)bits);
    const float got = mg_e4m3_value((uint8_t)bits);
    cr_assert(isnan(expected) ? isnan(got) : got == expected, "0x%02x", bits);
  }
}

static double value_of(uint16_t bits, mg_type type) {
  return output_value(bits, type == MG_FP16 ? MOEGEMM_TYPE_FP16 : MOEGEMM_TYPE_BF16);
}

/* Values just off a tie would go the wrong way if they were first rounded to FP32. */
static void check_every_interval(mg_type type, uint16_t infinity) {
  for (uint16_t bits = 0; bits < infinity; bits++) {
    const uint16_t next = bits + 1;
    const double low = value_of(bits, type);
    const double step =
        next < infinity ? value_of(next, type) - low : low - value_of(bits - 1, type);
    const double tie = low + step / 2;
    if (mg_round_to_16_bits(low, type) != bits ||
        mg_round_to_16_bits(-low, type) != (bits | 0x8000) ||
        mg_round_to_16_bits(nextafter(tie, 0), type) != bits ||
        mg_round_to_16_bits(nextafter(tie, INFINITY), type) != next ||
        mg_round_to_16_bits(tie, type) != (bits % 2 ? next : bits))
      cr_assert_fail("0x%04x", bits);
  }
  cr_assert_eq(mg_round_to_16_bits(1e300, type), infinity);
  cr_assert_eq(mg_round_to_16_bits(-INFINITY, type), infinity | 0x8000);
  cr_assert(isnan(value_of(mg_round_to_16_bits(NAN, type), type)));
}

Test(numbers, bf16_rounds_once_to_nearest_even) {
  check_every_interval(MG_BF16, 0x7F80);
}
Test(numbers, fp16_rounds_once_to_nearest_even) {
  check_every_interval(MG_FP16, 0x7C00);
}

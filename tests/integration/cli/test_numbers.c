#include "jobs/numbers.h"
#include "support.h"

static const uint8_t LARGEST_E4M3 = 0x7e, E4M3_SIGN = 0x80;

Test(numbers, e4m3_codes_have_their_defined_values) {
  for (uint8_t code = 0; code <= LARGEST_E4M3; code++) {
    const int exponent = code >> 3, mantissa = code & 7;
    const double value = exponent ? ldexp(8 + mantissa, exponent - 10) : ldexp(mantissa, -9);
    cr_expect_eq(e4m3_to_double(code), value);
    cr_expect_eq(e4m3_to_double(code | E4M3_SIGN), -value);
    cr_expect_eq(e4m3_from_float((float)value), code);
  }
}

Test(numbers, e4m3_rounds_to_nearest_even_and_saturates) {
  for (uint8_t code = 0; code < LARGEST_E4M3; code++) {
    const float middle = (float)(e4m3_to_double(code) + e4m3_to_double((uint8_t)(code + 1))) / 2;
    cr_expect_eq(e4m3_from_float(nextafterf(middle, 0)), code);
    cr_expect_eq(e4m3_from_float(middle), code + code % 2);
    cr_expect_eq(e4m3_from_float(-nextafterf(middle, INFINITY)), (code + 1) | E4M3_SIGN);
  }
  cr_expect_eq(e4m3_from_float(1e9f), LARGEST_E4M3);
}

Test(numbers, bf16_rounds_to_nearest_even) {
  cr_expect_eq(bf16_from_float(float_from_bits(0x3f808000)), 0x3f80);
  cr_expect_eq(bf16_from_float(float_from_bits(0x3f808001)), 0x3f81);
  cr_expect_eq(bf16_from_float(float_from_bits(0xbf818000)), 0xbf82);
}

Test(numbers, outputs_decode_with_their_special_values) {
  cr_expect_eq(fp16_to_float(0xc100), -2.5f);
  cr_expect_eq(fp16_to_float(0x0001), 0x1p-24f);
  cr_expect_eq(fp16_to_float(0x7bff), 65504.0f);
  cr_expect(isinf(fp16_to_float(0x7c00)) && isnan(fp16_to_float(0xfe00)));
  cr_expect_eq(bf16_to_float(0xc020), -2.5f);
}

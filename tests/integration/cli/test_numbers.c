#include "reference/numbers.h"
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
  cr_expect_eq(e4m3_from_float(-0.0f), E4M3_SIGN);
  cr_expect(isnan(e4m3_value(e4m3_from_float(NAN))));
}

Test(numbers, e2m1_has_its_defined_values_and_rounds_to_nearest_even) {
  static const float magnitudes[] = {0, 0.5f, 1, 1.5f, 2, 3, 4, 6};
  for (uint8_t code = 0; code < 8; code++) {
    cr_expect_eq(e2m1_value(code), magnitudes[code]);
    cr_expect_eq(e2m1_value(code | 8), -magnitudes[code]);
    cr_expect_eq(e2m1_from_float(magnitudes[code]), code);
  }
  for (uint8_t code = 0; code < 7; code++) {
    const float middle = (magnitudes[code] + magnitudes[code + 1]) / 2;
    cr_expect_eq(e2m1_from_float(nextafterf(middle, 0)), code);
    cr_expect_eq(e2m1_from_float(middle), code + code % 2);
    cr_expect_eq(e2m1_from_float(-nextafterf(middle, INFINITY)), (code + 1) | 8);
  }
  cr_expect_eq(e2m1_from_float(7.9f), 7);
}

Test(numbers, int8_rounds_to_nearest_even_and_is_symmetric) {
  cr_expect_eq(int8_from_float(2.5f), 2);
  cr_expect_eq((int8_t)int8_from_float(-3.5f), -4);
  cr_expect_eq((int8_t)int8_from_float(-1e9f), -127);
  cr_expect_eq(int8_from_float(127.6f), 127);
}

static uint8_t e8m0_above(float scale) {
  uint8_t code;
  store_scale(&(struct tensor){.scales = &code, .scale_type = MOEGEMM_TYPE_E8M0}, 0, scale);
  return code;
}

Test(numbers, e8m0_scales_round_up) {
  for (int code = 0; code < E8M0_NAN; code++) {
    const float power = ldexpf(1, code - 127);
    cr_expect_eq(e8m0_to_float((uint8_t)code), power);
    cr_expect_eq(e8m0_above(power), code);
    cr_expect_eq(e8m0_above(nextafterf(power, INFINITY)), code + 1);
  }
  cr_expect_eq(e8m0_above(0), 0);
  cr_expect(isnan(e8m0_to_float(e8m0_above(NAN))));
}

Test(numbers, bf16_rounds_to_nearest_even) {
  cr_expect_eq(bf16_from_float(float_from_bits(0x3f808000)), 0x3f80);
  cr_expect_eq(bf16_from_float(float_from_bits(0x3f808001)), 0x3f81);
  cr_expect_eq(bf16_from_float(float_from_bits(0xbf818000)), 0xbf82);
}

Test(numbers, fp16_rounds_to_nearest_even) {
  for (uint16_t code = 0; code < 0x7bff; code++) {
    const float value = fp16_to_float(code), tie = (value + fp16_to_float(code + 1)) / 2;
    if (fp16_from_float(value) != code || fp16_from_float(tie) != code + code % 2 ||
        fp16_from_float(nextafterf(tie, INFINITY)) != code + 1)
      cr_assert_fail("code %#x", code);
  }
  cr_expect_eq(fp16_from_float(1e9f), 0x7bff);
  cr_expect_eq(fp16_from_float(-2.5f), 0xc100);
  cr_expect_eq(fp16_from_float(-INFINITY), 0xfc00);
  cr_expect(isnan(fp16_to_float(fp16_from_float(NAN))));
}

Test(numbers, outputs_decode_with_their_special_values) {
  cr_expect_eq(fp16_to_float(0xc100), -2.5f);
  cr_expect_eq(fp16_to_float(0x0001), 0x1p-24f);
  cr_expect_eq(fp16_to_float(0x7bff), 65504.0f);
  cr_expect(isinf(fp16_to_float(0x7c00)) && isnan(fp16_to_float(0xfe00)));
  cr_expect_eq(bf16_to_float(0xc020), -2.5f);
}

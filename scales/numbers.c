#include "scales/numbers.h"

#include <math.h>
#include <stddef.h>

const char *mg_type_name(mg_type type) {
  static const char *const names[] = {NULL, "e4m3", "bf16", "fp16", "fp32"};
  return type >= MG_E4M3 && type <= MG_FP32 ? names[type] : NULL;
}

float mg_e4m3_value(uint8_t bits) {
  const int exponent = bits >> 3 & 15;
  const int fraction = bits & 7;
  if (exponent == 15 && fraction == 7)
    return NAN;
  const int steps = exponent ? (8 + fraction) << (exponent - 1) : fraction; /* Of 2^-9. */
  const float magnitude = (float)steps * 0x1p-9F;
  return bits & 0x80 ? -magnitude : magnitude;
}

uint16_t mg_round_to_16_bits(double value, mg_type type) {
  const int fraction_bits = type == MG_BF16 ? 7 : 10;
  const int min_exponent = type == MG_BF16 ? -126 : -14;
  const int infinity = 0x7FFF >> fraction_bits << fraction_bits;
  const int sign = signbit(value) ? 0x8000 : 0;
  if (isnan(value))
    return 0x7FFF;
  if (isinf(value))
    return (uint16_t)(sign | infinity);

  const double magnitude = fabs(value);
  const int exponent = magnitude < ldexp(1, min_exponent) ? min_exponent : ilogb(magnitude);
  /* The significand's leading one, and a carry out of it, add to the exponent field. */
  const int significand = (int)nearbyint(ldexp(magnitude, fraction_bits - exponent));
  const int bits = ((exponent - min_exponent) << fraction_bits) + significand;
  return (uint16_t)(sign | (bits < infinity ? bits : infinity));
}

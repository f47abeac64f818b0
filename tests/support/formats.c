#include "tests/support/formats.h"

#include <math.h>

static double decode(unsigned bits, int exponent_bits, int fraction_bits) {
  const int exponent = (int)(bits >> fraction_bits) & ((1 << exponent_bits) - 1);
  const double fraction = ldexp(bits & ((1U << fraction_bits) - 1), -fraction_bits);
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const double magnitude =
      exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias);
  return bits >> (exponent_bits + fraction_bits) ? -magnitude : magnitude;
}

double e4m3_value(uint8_t bits) {
  return (bits & 0x7F) == 0x7F ? NAN : decode(bits, 4, 3);
}

double output_value(uint16_t bits, moegemm_type type) {
  const bool half = type == MOEGEMM_TYPE_FP16;
  const int infinity = half ? 0x7C00 : 0x7F80;
  if ((bits & 0x7FFF) > infinity)
    return NAN;
  if ((bits & 0x7FFF) == infinity)
    return bits >> 15 ? -INFINITY : INFINITY;
  return half ? decode(bits, 5, 10) : decode(bits, 8, 7);
}

double round_to(double value, moegemm_type type) {
  if (type == MOEGEMM_TYPE_FP32)
    return (float)value;
  const int digits = type == MOEGEMM_TYPE_E4M3 ? 4 : type == MOEGEMM_TYPE_BF16 ? 8 : 11;
  const int finest = type == MOEGEMM_TYPE_E4M3 ? -9 : type == MOEGEMM_TYPE_BF16 ? -133 : -24;
  int exponent = 0;
  (void)frexp(value, &exponent);
  const double step = ldexp(1, exponent - digits > finest ? exponent - digits : finest);
  return nearbyint(value / step) * step;
}

size_t type_bytes(moegemm_type type) {
  static const size_t bytes[] = {[MOEGEMM_TYPE_E4M3] = 1,  [MOEGEMM_TYPE_BF16] = 2,
                                 [MOEGEMM_TYPE_FP16] = 2,  [MOEGEMM_TYPE_FP32] = 4,
                                 [MOEGEMM_TYPE_INT32] = 4, [MOEGEMM_TYPE_INT64] = 8};
  return bytes[type];
}

static double value_of(unsigned bits, moegemm_type type) {
  return type == MOEGEMM_TYPE_E4M3 ? e4m3_value((uint8_t)bits) : output_value((uint16_t)bits, type);
}

double get_number(const void *array, moegemm_type type, int64_t index) {
  if (type == MOEGEMM_TYPE_FP32)
    return ((const float *)array)[index];
  return value_of(type == MOEGEMM_TYPE_E4M3 ? ((const uint8_t *)array)[index]
                                            : ((const uint16_t *)array)[index],
                  type);
}

/* Magnitudes grow with their bits, so it finds the bits one by one. A NaN sets them all. */
static unsigned bits_of(double value, moegemm_type type) {
  const unsigned sign = type == MOEGEMM_TYPE_E4M3 ? 0x80 : 0x8000;
  const double magnitude = isinf(value) ? INFINITY : fabs(round_to(value, type));
  unsigned bits = 0;
  for (unsigned bit = sign / 2; bit; bit /= 2)
    if (isnan(value) || value_of(bits | bit, type) <= magnitude)
      bits |= bit;
  return signbit(value) ? bits | sign : bits;
}

void put_number(void *array, moegemm_type type, int64_t index, double value) {
  if (type == MOEGEMM_TYPE_FP32)
    ((float *)array)[index] = (float)value;
  else if (type == MOEGEMM_TYPE_E4M3)
    ((uint8_t *)array)[index] = (uint8_t)bits_of(value, type);
  else
    ((uint16_t *)array)[index] = (uint16_t)bits_of(value, type);
}

float quantize_values(double *values, int32_t count, bool power_of_two) {
  float amax = 1e-4F;
  for (int32_t i = 0; i < count; i++)
    amax = fmaxf(amax, fabsf((float)values[i]));
  float scale = amax / 448;
  if (power_of_two)
    scale = (float)exp2(ceil(log2((double)scale)));
  for (int32_t i = 0; i < count; i++)
    values[i] = round_to((float)values[i] / scale, MOEGEMM_TYPE_E4M3);
  return scale;
}

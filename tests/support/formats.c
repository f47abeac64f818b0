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
  if (type == MOEGEMM_TYPE_INT8)
    return nearbyint(value) + 0; /* It has no -0. */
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
                                 [MOEGEMM_TYPE_INT32] = 4, [MOEGEMM_TYPE_INT64] = 8,
                                 [MOEGEMM_TYPE_INT8] = 1,  [MOEGEMM_TYPE_E8M0] = 1};
  return bytes[type];
}

static double value_of(unsigned bits, moegemm_type type) {
  return type == MOEGEMM_TYPE_E4M3 ? e4m3_value((uint8_t)bits) : output_value((uint16_t)bits, type);
}

double get_number(const void *array, moegemm_type type, int64_t index) {
  if (type == MOEGEMM_TYPE_FP32)
    return ((const float *)array)[index];
  if (type == MOEGEMM_TYPE_INT8)
    return ((const int8_t *)array)[index];
  if (type == MOEGEMM_TYPE_E8M0)
    return ((const uint8_t *)array)[index] == 255 ? NAN
                                                  : ldexp(1, ((const uint8_t *)array)[index] - 127);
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
  else if (type == MOEGEMM_TYPE_INT8)
    ((int8_t *)array)[index] = (int8_t)nearbyint(value);
  else if (type == MOEGEMM_TYPE_E8M0)
    ((uint8_t *)array)[index] = (uint8_t)(isfinite(value) ? 127 + ilogb(value) : 255);
  else if (type == MOEGEMM_TYPE_E4M3)
    ((uint8_t *)array)[index] = (uint8_t)bits_of(value, type);
  else
    ((uint16_t *)array)[index] = (uint16_t)bits_of(value, type);
}

double e2m1_value(unsigned nibble) {
  static const double magnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  return nibble & 8 ? -magnitudes[nibble & 7] : magnitudes[nibble & 7];
}

float quantize_values(double *values, int64_t count, moegemm_type type, bool power_of_two,
                      float given) {
  const float top = type == MOEGEMM_TYPE_INT8 ? 127 : 448;
  float amax = 1e-4F;
  for (int64_t i = 0; i < count; i++)
    amax = fmaxf(amax, fabsf((float)values[i]));
  float scale = given > 0 ? given : amax / top;
  if (power_of_two)
    scale = (float)exp2(ceil(log2((double)scale)));
  for (int64_t i = 0; i < count; i++)
    values[i] = round_to(fminf(fmaxf((float)values[i] / scale, -top), top), type);
  return scale;
}

int64_t group_size(int32_t size, int64_t extent) {
  return size < 0 ? extent : size ? size : GROUP;
}

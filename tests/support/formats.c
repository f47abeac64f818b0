#include "tests/support/formats.h"

#include <math.h>

/* Several times as fast as ldexp, which would take much of a test's time. */
static double two_to_the(int exponent) {
  const union {
    uint64_t bits;
    double value;
  } power = {(uint64_t)(exponent + 1023) << 52};
  return power.value;
}

static double decode(unsigned bits, int exponent_bits, int fraction_bits) {
  const int exponent = (int)(bits >> fraction_bits) & ((1 << exponent_bits) - 1);
  const unsigned digits =
      (bits & ((1U << fraction_bits) - 1)) | (exponent ? 1U << fraction_bits : 0);
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const double magnitude = digits * two_to_the((exponent ? exponent : 1) - bias - fraction_bits);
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
  const double step = two_to_the(exponent - digits > finest ? exponent - digits : finest);
  return nearbyint(value / step) * step;
}

size_t type_bytes(moegemm_type type) {
  static const size_t bytes[] = {[MOEGEMM_TYPE_E4M3] = 1,  [MOEGEMM_TYPE_BF16] = 2,
                                 [MOEGEMM_TYPE_FP16] = 2,  [MOEGEMM_TYPE_FP32] = 4,
                                 [MOEGEMM_TYPE_INT32] = 4, [MOEGEMM_TYPE_INT64] = 8,
                                 [MOEGEMM_TYPE_INT8] = 1,  [MOEGEMM_TYPE_E8M0] = 1};
  return bytes[type];
}

double get_number(const void *array, moegemm_type type, int64_t index) {
  if (type == MOEGEMM_TYPE_FP32)
    return ((const float *)array)[index];
  if (type == MOEGEMM_TYPE_INT8)
    return ((const int8_t *)array)[index];
  if (type == MOEGEMM_TYPE_E8M0)
    return ((const uint8_t *)array)[index] == 255
               ? NAN
               : two_to_the(((const uint8_t *)array)[index] - 127);
  return type == MOEGEMM_TYPE_E4M3 ? e4m3_value(((const uint8_t *)array)[index])
                                   : output_value(((const uint16_t *)array)[index], type);
}

void read_bytes(const uint8_t *bytes, moegemm_type type, double scale, int64_t count, double *to) {
  static double e4m3_values[256];
  for (int bits = 255; bits > 0 && e4m3_values[1] == 0; bits--)
    e4m3_values[bits] = e4m3_value((uint8_t)bits);
  for (int64_t i = 0; i < count; i++)
    to[i] = scale * (type == MOEGEMM_TYPE_INT8 ? (int8_t)bytes[i] : e4m3_values[bytes[i]]);
}

exact_sum dot_product(const double *a, const double *b, int64_t count) {
  enum { LANES = 4 }; /* Independent sums, which the processor can overlap. */
  double values[LANES] = {0};
  double magnitudes[LANES] = {0};
  int64_t i = 0;
  for (; i + LANES <= count; i += LANES)
    for (int lane = 0; lane < LANES; lane++) {
      values[lane] += a[i + lane] * b[i + lane];
      magnitudes[lane] += fabs(a[i + lane] * b[i + lane]);
    }
  exact_sum sum = {values[0] + values[1] + values[2] + values[3],
                   magnitudes[0] + magnitudes[1] + magnitudes[2] + magnitudes[3]};
  for (; i < count; i++) {
    sum.value += a[i] * b[i];
    sum.magnitude += fabs(a[i] * b[i]);
  }
  return sum;
}

/* A NaN sets all bits, and a finite value that is too large becomes the largest. */
static unsigned bits_of(double value, moegemm_type type) {
  static const struct {
    int fraction_bits, least_exponent;
    unsigned largest, infinity, sign;
  } types[] = {[MOEGEMM_TYPE_E4M3] = {3, -6, 0x7E, 0x7E, 0x80},
               [MOEGEMM_TYPE_BF16] = {7, -126, 0x7F7F, 0x7F80, 0x8000},
               [MOEGEMM_TYPE_FP16] = {10, -14, 0x7BFF, 0x7C00, 0x8000}};
  const unsigned sign = signbit(value) ? types[type].sign : 0;
  if (!isfinite(value))
    return sign | (isnan(value) ? types[type].sign - 1 : types[type].infinity);
  const int least = types[type].least_exponent;
  const int exponent = value != 0 && ilogb(value) > least ? ilogb(value) : least;
  const double bits = ldexp(exponent - least, types[type].fraction_bits) +
                      nearbyint(ldexp(fabs(value), types[type].fraction_bits - exponent));
  return sign | (unsigned)fmin(bits, types[type].largest);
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

static float top_of(moegemm_type type) {
  return type == MOEGEMM_TYPE_INT8 ? 127 : 448;
}

float quantizer_scale(double amax, moegemm_type type, bool power_of_two) {
  const float scale = fmaxf((float)amax, 1e-4F) / top_of(type);
  return power_of_two ? (float)exp2(ceil(log2((double)scale))) : scale;
}

double quantized_value(double value, float scale, moegemm_type type) {
  return round_to(fminf(fmaxf((float)value / scale, -top_of(type)), top_of(type)), type);
}

float quantize_values(double *values, int64_t count, moegemm_type type, bool power_of_two,
                      float given) {
  double amax = 0;
  for (int64_t i = 0; i < count; i++)
    amax = fmax(amax, fabs(values[i]));
  const float scale = given > 0 ? given : quantizer_scale(amax, type, power_of_two);
  for (int64_t i = 0; i < count; i++)
    values[i] = quantized_value(values[i], scale, type);
  return scale;
}

int64_t group_size(int32_t size, int64_t extent) {
  return size < 0 ? extent : size ? size : GROUP;
}

int64_t group_length(int64_t size, int64_t first, int64_t extent) {
  return extent - first < size ? extent - first : size;
}

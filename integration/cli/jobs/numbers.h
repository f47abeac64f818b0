/* Number formats, written apart from the library's so that a fault there cannot hide itself. */
#ifndef CLI_JOBS_NUMBERS_H
#define CLI_JOBS_NUMBERS_H

#include "jobs/portable.h"

#define E4M3_MAX 448.0f
#define E4M3_MIN_NORMAL 0x1p-6f
#define E4M3_MIN_SUBNORMAL 0x1p-9f
#define E2M1_MAX 6.0f
#define FP16_MAX 65504.0f
#define FP16_MIN_NORMAL 0x1p-14f

enum { E4M3_NAN = 0x7f, E8M0_BIAS = 127, E8M0_NAN = 0xff, BF16_NAN = 0x7fc0 };
enum { MXFP4_GROUP = 32 }; /* E2M1 values that share an E8M0 scale. */

PORTABLE float float_from_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* Of a finite code. With its fields moved into those of a double, a code needs only its exponent
 * bias corrected (1023 - 7), and that holds for subnormals too. */
PORTABLE double e4m3_to_double(uint8_t code) {
  const uint32_t high_word = (code & 0x80u) << 24 | (code & 0x7fu) << 17;
  const uint64_t bits = (uint64_t)high_word << 32;
  double value;
  memcpy(&value, &bits, sizeof value);
  return value * 0x1p1016;
}

/* Rounds to nearest even, and saturates. */
PORTABLE uint8_t e4m3_from_float(float value) {
  enum { DROPPED_BITS = 23 - 3, BIAS_DIFFERENCE = (127 - 7) << 3 };
  if (isnan(value))
    return E4M3_NAN;
  const uint32_t sign = value < 0 ? 0x80 : 0;
  const float magnitude = fabsf(value) < E4M3_MAX ? fabsf(value) : E4M3_MAX;
  if (magnitude < E4M3_MIN_NORMAL)
    return (uint8_t)(sign | (uint32_t)rintf(magnitude / E4M3_MIN_SUBNORMAL));
  uint32_t bits;
  memcpy(&bits, &magnitude, sizeof bits);
  bits += (1u << (DROPPED_BITS - 1)) - 1 + (bits >> DROPPED_BITS & 1);
  return (uint8_t)(sign | ((bits >> DROPPED_BITS) - BIAS_DIFFERENCE));
}

/* Rounds to nearest even, and saturates at 127 either way. NaN becomes 0. */
PORTABLE uint8_t int8_from_float(float value) {
  return (uint8_t)(isnan(value) ? 0 : (int32_t)rintf(fmaxf(-INT8_MAX, fminf(value, INT8_MAX))));
}

/* Each digit of the table is twice a magnitude. */
PORTABLE double e2m1_to_double(uint8_t code) {
  return (0xc8643210u >> 4 * (code & 7) & 0xf) * (code & 8 ? -0.5 : 0.5);
}

/* Of a finite value. Rounds to nearest even, and saturates. Steps double at 2 and at 4. */
PORTABLE uint8_t e2m1_from_float(float value) {
  const float magnitude = fminf(fabsf(value), E2M1_MAX);
  float code = rintf(2 * magnitude);
  if (magnitude > 2)
    code = magnitude > 4 ? rintf(magnitude / 2) + 4 : rintf(magnitude) + 2;
  return (uint8_t)((value < 0 ? 8 : 0) | (int32_t)code);
}

PORTABLE float e8m0_to_float(uint8_t code) {
  if (code == E8M0_NAN)
    return NAN;
  return code ? float_from_bits((uint32_t)code << 23) : 0x1p-127f;
}

/* Of a scale, which is not negative. Rounds up to a power of two. */
PORTABLE uint8_t e8m0_from_float(float value) {
  if (!(value <= 0x1p127f))
    return E8M0_NAN;
  int exponent;
  const bool between_powers = frexpf(fmaxf(value, 0x1p-127f), &exponent) > 0.5f;
  return (uint8_t)(E8M0_BIAS + (between_powers ? exponent : exponent - 1));
}

PORTABLE float bf16_to_float(uint16_t bits) {
  return float_from_bits((uint32_t)bits << 16);
}

/* Rounds to nearest even. */
PORTABLE uint16_t bf16_from_float(float value) {
  if (isnan(value))
    return BF16_NAN;
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return (uint16_t)((bits + 0x7fffu + (bits >> 16 & 1)) >> 16);
}

/* As for E4M3, with a bias correction of 127 - 15. */
PORTABLE float fp16_to_float(uint16_t bits) {
  const uint32_t moved = (bits & 0x8000u) << 16 | (bits & 0x7fffu) << 13;
  const bool finite = (bits & 0x7c00u) != 0x7c00u;
  return finite ? float_from_bits(moved) * 0x1p112f : float_from_bits(moved | 0x7f800000u);
}

/* Of a scale, which is finite and not negative. Rounds to nearest even, and saturates. */
PORTABLE uint16_t fp16_from_float(float value) {
  enum { FRACTION_BITS = 10, LEAST_EXPONENT = -13 }; /* As frexpf gives it. */
  const float bounded = fminf(value, FP16_MAX);
  int exponent;
  frexpf(fmaxf(bounded, FP16_MIN_NORMAL), &exponent);
  const float steps = rintf(ldexpf(bounded, FRACTION_BITS + 1 - exponent));
  return (uint16_t)(((exponent - LEAST_EXPONENT) << FRACTION_BITS) + (int)steps);
}

#endif

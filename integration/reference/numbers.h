/* Number formats, written apart from the library's so that a fault there cannot hide itself. */
#ifndef REFERENCE_NUMBERS_H
#define REFERENCE_NUMBERS_H

#include <moegemm.h>

#include "reference/portable.h"

#define E4M3_MAX 448.0f
#define E4M3_MIN_NORMAL 0x1p-6f
#define E4M3_MIN_SUBNORMAL 0x1p-9f
#define E2M1_MAX 6.0f
#define FP16_MAX 65504.0f
#define FP16_MIN_NORMAL 0x1p-14f

enum { E4M3_NAN = 0x7f, E8M0_NAN = 0xff, BF16_NAN = 0x7fc0, FP16_INFINITY = 0x7c00 };
enum { MXFP4_GROUP = 32 }; /* E2M1 values that share an E8M0 scale. */
enum { INT4_ZERO_POINT = 8, LARGEST_NIBBLE = 15 };

PORTABLE bool has_16_bits(moegemm_type type) {
  return type == MOEGEMM_TYPE_BF16 || type == MOEGEMM_TYPE_FP16;
}
PORTABLE bool has_e2m1_codes(moegemm_type type) {
  return type == MOEGEMM_TYPE_MXFP4 || type == MOEGEMM_TYPE_NVFP4;
}
PORTABLE bool has_int4_codes(moegemm_type type) {
  return type == MOEGEMM_TYPE_INT4 || type == MOEGEMM_TYPE_UINT4;
}
PORTABLE bool has_4_bits(moegemm_type type) {
  return has_e2m1_codes(type) || has_int4_codes(type);
}

PORTABLE float float_from_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

PORTABLE uint32_t bits_of_float(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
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

PORTABLE double e4m3_value(uint8_t code) {
  return (code & E4M3_NAN) == E4M3_NAN ? (double)NAN : e4m3_to_double(code);
}

/* Rounds to nearest even, and saturates. */
PORTABLE uint8_t e4m3_from_float(float value) {
  enum { DROPPED_BITS = 23 - 3, BIAS_DIFFERENCE = (127 - 7) << 3 };
  if (isnan(value))
    return E4M3_NAN;
  const uint32_t sign = bits_of_float(value) >> 24 & 0x80;
  const float magnitude = fabsf(value) < E4M3_MAX ? fabsf(value) : E4M3_MAX;
  if (magnitude < E4M3_MIN_NORMAL)
    return (uint8_t)(sign | (uint32_t)rintf(magnitude / E4M3_MIN_SUBNORMAL));
  uint32_t bits = bits_of_float(magnitude);
  bits += (1u << (DROPPED_BITS - 1)) - 1 + (bits >> DROPPED_BITS & 1);
  return (uint8_t)(sign | ((bits >> DROPPED_BITS) - BIAS_DIFFERENCE));
}

/* Rounds to nearest even, and saturates at 127 either way. NaN becomes 0. */
PORTABLE uint8_t int8_from_float(float value) {
  return (uint8_t)(isnan(value) ? 0 : (int32_t)rintf(fmaxf(-INT8_MAX, fminf(value, INT8_MAX))));
}

/* Each digit of the table is twice a magnitude. */
PORTABLE double e2m1_value(unsigned code) {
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

/* The least value of E8M0 that is no less than `scale`, or NaN if there is none. */
PORTABLE float power_of_two_above(float scale) {
  if (!(scale <= 0x1p127f))
    return NAN;
  int exponent;
  const bool between_powers = frexpf(fmaxf(scale, 0x1p-127f), &exponent) > 0.5f;
  return ldexpf(1, between_powers ? exponent : exponent - 1);
}

PORTABLE float bf16_to_float(uint16_t bits) {
  return float_from_bits((uint32_t)bits << 16);
}

/* Rounds to nearest even. */
PORTABLE uint16_t bf16_from_float(float value) {
  if (isnan(value))
    return BF16_NAN;
  const uint32_t bits = bits_of_float(value);
  return (uint16_t)((bits + 0x7fffu + (bits >> 16 & 1)) >> 16);
}

/* As for E4M3, with a bias correction of 127 - 15. */
PORTABLE float fp16_to_float(uint16_t bits) {
  const uint32_t moved = (bits & 0x8000u) << 16 | (bits & 0x7fffu) << 13;
  const bool finite = (bits & FP16_INFINITY) != FP16_INFINITY;
  return finite ? float_from_bits(moved) * 0x1p112f : float_from_bits(moved | 0x7f800000u);
}

/* Rounds to nearest even. A finite value saturates. */
PORTABLE uint16_t fp16_from_float(float value) {
  enum { FRACTION_BITS = 10, LEAST_EXPONENT = -13 }; /* As frexpf gives it. */
  const int sign = (int)(bits_of_float(value) >> 16 & 0x8000);
  if (!isfinite(value))
    return (uint16_t)(sign | FP16_INFINITY | (isnan(value) ? 0x3ff : 0));
  const float bounded = fminf(fabsf(value), FP16_MAX);
  int exponent;
  frexpf(fmaxf(bounded, FP16_MIN_NORMAL), &exponent);
  const float steps = rintf(ldexpf(bounded, FRACTION_BITS + 1 - exponent));
  return (uint16_t)(sign | (((exponent - LEAST_EXPONENT) << FRACTION_BITS) + (int)steps));
}

/* ---- Arrays of any floating-point type, E8M0 or INT8 ---- */

PORTABLE size_t type_bytes(moegemm_type type) {
  if (type == MOEGEMM_TYPE_FP32 || type == MOEGEMM_TYPE_INT32)
    return 4;
  if (has_16_bits(type))
    return 2;
  return type == MOEGEMM_TYPE_INT64 ? 8 : 1;
}

PORTABLE double get_number(const void *array, moegemm_type type, int64_t index) {
  if (type == MOEGEMM_TYPE_FP32)
    return ((const float *)array)[index];
  if (type == MOEGEMM_TYPE_BF16)
    return bf16_to_float(((const uint16_t *)array)[index]);
  if (type == MOEGEMM_TYPE_FP16)
    return fp16_to_float(((const uint16_t *)array)[index]);
  const uint8_t code = ((const uint8_t *)array)[index];
  if (type == MOEGEMM_TYPE_E8M0)
    return e8m0_to_float(code);
  return type == MOEGEMM_TYPE_INT8 ? (double)(int8_t)code : e4m3_value(code);
}

/* Rounds as above, but E8M0 takes the value's exponent. */
PORTABLE void put_number(void *array, moegemm_type type, int64_t index, double number) {
  const float value = (float)number;
  if (type == MOEGEMM_TYPE_FP32)
    ((float *)array)[index] = value;
  else if (type == MOEGEMM_TYPE_BF16)
    ((uint16_t *)array)[index] = bf16_from_float(value);
  else if (type == MOEGEMM_TYPE_FP16)
    ((uint16_t *)array)[index] = fp16_from_float(value);
  else if (type == MOEGEMM_TYPE_E8M0)
    ((uint8_t *)array)[index] = (uint8_t)(bits_of_float(value) >> 23);
  else
    ((uint8_t *)array)[index] =
        type == MOEGEMM_TYPE_INT8 ? int8_from_float(value) : e4m3_from_float(value);
}

#endif

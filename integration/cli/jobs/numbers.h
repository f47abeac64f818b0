/* Number formats, written apart from the library's so that a fault there cannot hide itself. */
#ifndef CLI_JOBS_NUMBERS_H
#define CLI_JOBS_NUMBERS_H

#include "jobs/portable.h"

#define E4M3_MAX 448.0f
#define E4M3_MIN_NORMAL 0x1p-6f
#define E4M3_MIN_SUBNORMAL 0x1p-9f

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
  const uint32_t sign = value < 0 ? 0x80 : 0;
  const float magnitude = fabsf(value) < E4M3_MAX ? fabsf(value) : E4M3_MAX;
  if (magnitude < E4M3_MIN_NORMAL)
    return (uint8_t)(sign | (uint32_t)rintf(magnitude / E4M3_MIN_SUBNORMAL));
  uint32_t bits;
  memcpy(&bits, &magnitude, sizeof bits);
  bits += (1u << (DROPPED_BITS - 1)) - 1 + (bits >> DROPPED_BITS & 1);
  return (uint8_t)(sign | ((bits >> DROPPED_BITS) - BIAS_DIFFERENCE));
}

PORTABLE float bf16_to_float(uint16_t bits) {
  return float_from_bits((uint32_t)bits << 16);
}

/* Of a finite value. Rounds to nearest even. */
PORTABLE uint16_t bf16_from_float(float value) {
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

#endif

/* Number formats. */
#ifndef MG_SCALES_NUMBERS_H
#define MG_SCALES_NUMBERS_H

#include "scales/portable.h"

#include <string.h>

typedef enum {
  MG_NO_TYPE,
  MG_E4M3,
  MG_BF16,
  MG_FP16,
  MG_FP32,
  MG_INT32,
  MG_INT64,
  MG_INT8,
  MG_E8M0,
  MG_MXFP4,
  MG_NVFP4,
  MG_INT4,
  MG_UINT4
} mg_type;

#define MG_NAN_BITS 0x7FFFFFFFU

MG_PORTABLE bool mg_is_16_bit(mg_type type) {
  return type == MG_BF16 || type == MG_FP16;
}

MG_PORTABLE int32_t mg_type_bytes(mg_type type) {
  if (mg_is_16_bit(type))
    return 2;
  return type == MG_FP32 || type == MG_INT32 ? 4 : type == MG_INT64 ? 8 : 1;
}

MG_PORTABLE bool mg_is_quantized(mg_type type) {
  return type == MG_E4M3 || type == MG_INT8;
}

MG_PORTABLE_INLINE float mg_float_of_bits(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

MG_PORTABLE_INLINE uint32_t mg_bits_of_float(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

MG_PORTABLE_INLINE float mg_e8m0_value(uint8_t bits) {
  return mg_float_of_bits(bits == 255 ? MG_NAN_BITS : bits ? (uint32_t)bits << 23 : 1U << 22);
}

/* Puts the bits where FP32 has the same fields, and corrects the exponent's bias. */
MG_PORTABLE_INLINE float mg_fp16_value(uint16_t bits) {
  const uint32_t moved = (bits & 0x8000U) << 16 | (bits & 0x7FFFU) << 13;
  return mg_float_of_bits((bits & 0x7C00) == 0x7C00 ? moved | 0x7F800000U : moved) * 0x1p112F;
}

/* Likewise. */
MG_PORTABLE_INLINE float mg_e2m1_value(uint8_t code) {
  return mg_float_of_bits((code & 8U) << 28 | (code & 7U) << 22) * 0x1p126F;
}

/* Element `index` of an array of FP32, BF16, FP16 or E8M0. */
MG_PORTABLE_INLINE float mg_scale_value(const void *array, mg_type type, int64_t index) {
  if (type == MG_FP16)
    return mg_fp16_value(((const uint16_t *)array)[index]);
  if (type == MG_BF16)
    return mg_float_of_bits((uint32_t)((const uint16_t *)array)[index] << 16);
  return type == MG_E8M0 ? mg_e8m0_value(((const uint8_t *)array)[index])
                         : ((const float *)array)[index];
}

/* ---- On the host only ---- */

/* Lower case, such as "bf16". NULL if `type` is none of them. */
const char *mg_type_name(mg_type type);

/* Element `index` of an array of BF16, FP16 or FP32. */
float mg_float_at(const void *array, mg_type type, int64_t index);

/* The nearest E4M3 value, ties to even. Larger magnitudes become 448, and every NaN 0x7F. */
uint8_t mg_round_to_e4m3(float value);

/* The nearest BF16 or FP16 value, ties to even, in a single rounding. */
uint16_t mg_round_to_16_bits(double value, mg_type type);

#endif

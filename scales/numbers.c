#include "scales/numbers.h"

#include <math.h>
#include <stddef.h>

typedef struct {
  int fraction_bits;
  int min_exponent; /* Of normal numbers. */
  int top;          /* The bits of infinity or, without one, of the largest number. */
} float_format;

static const float_format e4m3 = {3, -6, 0x7E};
static const float_format bf16 = {7, -126, 0x7F80};
static const float_format fp16 = {10, -14, 0x7C00};

const char *mg_type_name(mg_type type) {
  static const char *const names[] = {NULL,   "e4m3", "bf16",  "fp16",  "fp32", "int32", "int64",
                                      "int8", "e8m0", "mxfp4", "nvfp4", "int4", "uint4"};
  return type >= MG_E4M3 && type <= MG_UINT4 ? names[type] : NULL;
}

/* For a format that has an infinity. */
static float decode_magnitude(int bits, const float_format *format) {
  const int one = 1 << format->fraction_bits;
  const int exponent = bits / one;
  if (bits > format->top)
    return NAN;
  if (bits == format->top)
    return INFINITY;
  return ldexpf((float)(exponent ? one + bits % one : bits),
                format->min_exponent - format->fraction_bits + mg_max(exponent - 1, 0));
}

static int round_magnitude(double magnitude, const float_format *format) {
  if (isinf(magnitude))
    return format->top;
  const int least = format->min_exponent;
  const int exponent = magnitude < ldexp(1, least) ? least : ilogb(magnitude);
  /* The significand's leading one, and a carry out of it, add to the exponent field. */
  const int significand = (int)nearbyint(ldexp(magnitude, format->fraction_bits - exponent));
  return mg_min(((exponent - least) << format->fraction_bits) + significand, format->top);
}

float mg_float_at(const void *array, mg_type type, int64_t index) {
  if (type == MG_FP32)
    return ((const float *)array)[index];
  const uint16_t bits = ((const uint16_t *)array)[index];
  const float magnitude = decode_magnitude(bits & 0x7FFF, type == MG_BF16 ? &bf16 : &fp16);
  return bits & 0x8000 ? -magnitude : magnitude;
}

uint8_t mg_round_to_e4m3(float value) {
  if (isnan(value))
    return 0x7F;
  return (uint8_t)((signbit(value) ? 0x80 : 0) | round_magnitude(fabsf(value), &e4m3));
}

uint16_t mg_round_to_16_bits(double value, mg_type type) {
  if (isnan(value))
    return 0x7FFF;
  return (uint16_t)((signbit(value) ? 0x8000 : 0) |
                    round_magnitude(fabs(value), type == MG_BF16 ? &bf16 : &fp16));
}

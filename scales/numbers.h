/* Number formats, converted on the host. */
#ifndef MG_SCALES_NUMBERS_H
#define MG_SCALES_NUMBERS_H

#include "scales/portable.h"

typedef enum { MG_E4M3 = 1, MG_BF16, MG_FP16, MG_FP32, MG_INT32, MG_INT64 } mg_type;

MG_PORTABLE int32_t mg_type_bytes(mg_type type) {
  return type == MG_E4M3 ? 1 : type <= MG_FP16 ? 2 : type <= MG_INT32 ? 4 : 8;
}

/* Lower case, such as "bf16". NULL if `type` is none of them. */
const char *mg_type_name(mg_type type);

float mg_e4m3_value(uint8_t bits);

/* Element `index` of an array of BF16, FP16 or FP32. */
float mg_float_at(const void *array, mg_type type, int64_t index);

/* The nearest E4M3 value, ties to even. Larger magnitudes become 448, and every NaN 0x7F. */
uint8_t mg_round_to_e4m3(float value);

/* The nearest BF16 or FP16 value, ties to even, in a single rounding. */
uint16_t mg_round_to_16_bits(double value, mg_type type);

#endif

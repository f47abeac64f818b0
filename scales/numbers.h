/* Number formats, converted on the host. */
#ifndef MG_SCALES_NUMBERS_H
#define MG_SCALES_NUMBERS_H

#include <stdint.h>

typedef enum { MG_E4M3 = 1, MG_BF16 = 2, MG_FP16 = 3, MG_FP32 = 4 } mg_type;

/* Lower case, such as "bf16". NULL if `type` is none of them. */
const char *mg_type_name(mg_type type);

float mg_e4m3_value(uint8_t bits);

/* The nearest BF16 or FP16 value, ties to even, in a single rounding. */
uint16_t mg_round_to_16_bits(double value, mg_type type);

#endif

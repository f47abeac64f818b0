/* FP8 with 4 bits of exponent and 3 of fraction. It has NaN, and no infinity. */
#ifndef MG_SCALES_FORMATS_E4M3_H
#define MG_SCALES_FORMATS_E4M3_H

#include "scales/numbers.h"

/* Puts the bits where FP32 has the same fields, and corrects the exponent's bias. */
MG_PORTABLE_INLINE float mg_e4m3_value(uint8_t code) {
  const uint32_t moved = (code & 0x80U) << 24 | (code & 0x7FU) << 20;
  return mg_float_of_bits((code & 0x7F) == 0x7F ? MG_NAN_BITS : moved) * 0x1p120F;
}

#endif

/* Codes from 0 to 15, less a zero point, with a 16-bit scale for each group. INT4's zero point is
 * 8, and UINT4 has one for each group. */
#ifndef MG_SCALES_FORMATS_INT4_H
#define MG_SCALES_FORMATS_INT4_H

#include "scales/formats/int8.h"
#include "scales/formats/nibbles.h"

enum { MG_INT4_ZERO_POINT = 8 };

MG_PORTABLE_INLINE float mg_int4_value(uint8_t code) {
  return mg_int8_value(code);
}

/* A signed byte. */
MG_PORTABLE_INLINE uint8_t mg_int4_code(mg_element at) {
  const bool has_own = at.shape.type == MG_UINT4;
  return (uint8_t)(mg_nibble_at(at) - (has_own ? mg_zero_point_at(at) : (int)MG_INT4_ZERO_POINT));
}

MG_PORTABLE_INLINE float mg_int4_scale(mg_element at) {
  return mg_scale_value(at.weights + mg_nibble_scale_offset(at), at.shape.scales.type, 0);
}

#endif

/* Signed bytes, with no zero point. */
#ifndef MG_SCALES_FORMATS_INT8_H
#define MG_SCALES_FORMATS_INT8_H

#include "scales/numbers.h"

MG_PORTABLE_INLINE float mg_int8_value(uint8_t code) {
  return (float)(int8_t)code;
}

#endif

/* E2M1, with an E4M3 scale for each 16, and an FP32 scale for each half of an expert's rows. */
#ifndef MG_SCALES_FORMATS_NVFP4_H
#define MG_SCALES_FORMATS_NVFP4_H

#include "scales/formats/e4m3.h"
#include "scales/formats/nibbles.h"

MG_PORTABLE_INLINE float mg_nvfp4_value(uint8_t code) {
  return mg_e2m1_value(code);
}

MG_PORTABLE_INLINE uint8_t mg_nvfp4_code(mg_element at) {
  return mg_nibble_at(at);
}

MG_PORTABLE_INLINE float mg_global_scale(mg_element at) {
  return mg_header_of(at)->global_scales[at.row >= at.shape.n / 2];
}

MG_PORTABLE_INLINE float mg_nvfp4_scale(mg_element at) {
  return mg_e4m3_value(at.weights[mg_nibble_scale_offset(at)]) * mg_global_scale(at);
}

#endif

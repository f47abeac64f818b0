/* The formats of weights. Each is a row here, and a file in formats/ that defines
 *
 *     float mg_NAME_value(uint8_t code)   What an element stands for, without its scale.
 *
 * Plain weights are row-major bytes, and their scales a tensor of their own. Packed weights hold
 * their scales, in a layout that users store. The file of such a format also defines
 *
 *     int64_t mg_NAME_bytes(n, k)         The size of one expert.
 *     uint8_t mg_NAME_code(mg_element)
 *     float mg_NAME_scale(mg_element)
 *     void mg_NAME_pack(job)              On the host,
 *     bool mg_NAME_unpack(job)            which is false if the bytes are not of this layout. */
#ifndef MG_SCALES_FORMAT_H
#define MG_SCALES_FORMAT_H

#include "scales/formats/e4m3.h"
#include "scales/formats/int8.h"
#include "scales/formats/mxfp4.h"

/*  name, type, the inputs that it is multiplied by */
#define MG_PLAIN_FORMATS(X)                                                                        \
  X(e4m3, MG_E4M3, MG_E4M3)                                                                        \
  X(int8, MG_INT8, MG_INT8)

/*  The same, and: moegemm_weight_layout, bits of an element, elements that share a scale, its type
 */
#define MG_PACKED_FORMATS(X) X(mxfp4, MG_MXFP4, MG_E4M3, 1, 4, MG_MXFP4_GROUP, MG_E8M0)

typedef struct {
  mg_type type;
  mg_type input;
  int32_t layout; /* 0 for plain weights, which have none of the fields below. */
  int32_t bits;
  int32_t group;
  mg_type scale_type;
  void (*pack)(const mg_packing *job);
  bool (*unpack)(const mg_packing *job);
} mg_weight_format;

extern const mg_weight_format mg_weight_formats[];
extern const int32_t mg_weight_format_count;

/* `type` is that of a format. */
const mg_weight_format *mg_format_of(mg_type type);

/* ---- For kernels that take any format ---- */

#define MG_IF_FORMAT(format, result)                                                               \
  if (type == (format))                                                                            \
    return result;

MG_PORTABLE bool mg_is_packed(mg_type type) {
#define CASE(name, format, ...) MG_IF_FORMAT(format, true)
  MG_PACKED_FORMATS(CASE)
#undef CASE
  return false;
}

/* Of one expert. */
MG_PORTABLE int64_t mg_weight_bytes(mg_type type, int32_t n, int32_t k) {
#define CASE(name, format, ...) MG_IF_FORMAT(format, mg_##name##_bytes(n, k))
  MG_PACKED_FORMATS(CASE)
#undef CASE
  return (int64_t)n * k;
}

/* Of a weight or a quantized input. */
MG_PORTABLE_INLINE float mg_code_value(mg_type type, uint8_t code) {
#define CASE(name, format, ...) MG_IF_FORMAT(format, mg_##name##_value(code))
  MG_PLAIN_FORMATS(CASE)
  MG_PACKED_FORMATS(CASE)
#undef CASE
  return 0;
}

MG_PORTABLE_INLINE uint8_t mg_weight_code(mg_type type, mg_element at) {
#define CASE(name, format, ...) MG_IF_FORMAT(format, mg_##name##_code(at))
  MG_PACKED_FORMATS(CASE)
#undef CASE
  return at.weights[((int64_t)at.expert * at.n + at.row) * at.k + at.col];
}

/* `scales` are those of plain weights. */
MG_PORTABLE_INLINE float mg_weight_scale(mg_type type, mg_element at, const mg_scales *scales) {
#define CASE(name, format, ...) MG_IF_FORMAT(format, mg_##name##_scale(at))
  MG_PACKED_FORMATS(CASE)
#undef CASE
  return mg_scale_of(scales, at.expert, at.row, at.col);
}

#undef MG_IF_FORMAT

#endif

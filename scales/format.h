/* The formats of weights. Each is a row here, and a file in formats/ that defines
 *
 *     float mg_NAME_value(uint8_t code)   What an element stands for, without its scale.
 *
 * Plain weights are row-major bytes, and their scales a tensor of their own. Packed weights hold
 * their scales, in a layout that users store. The file of such a format also defines
 *
 *     uint8_t mg_NAME_code(mg_element)
 *     float mg_NAME_scale(mg_element)
 *
 * and that of its layout, which several formats may share,
 *
 *     int64_t mg_LAYOUT_bytes(shape)      The size of one expert.
 *     void mg_LAYOUT_pack(job)            On the host,
 *     bool mg_LAYOUT_unpack(job)          which is false if the bytes are not of this layout. */
#ifndef MG_SCALES_FORMAT_H
#define MG_SCALES_FORMAT_H

#include "scales/formats/e4m3.h"
#include "scales/formats/int4.h"
#include "scales/formats/int8.h"
#include "scales/formats/mxfp4.h"
#include "scales/formats/nvfp4.h"

/*  name, type, the quantized inputs that it is multiplied by */
#define MG_PLAIN_FORMATS(X)                                                                        \
  X(e4m3, MG_E4M3, MG_E4M3)                                                                        \
  X(int8, MG_INT8, MG_INT8)

/*  name, type, layout's name, and the other fields of mg_weight_format */
#define MG_PACKED_FORMATS(X)                                                                       \
  X(mxfp4, MG_MXFP4, mxfp4, .input = MG_E4M3, .layout = 1, .group = MG_MXFP4_GROUP,                \
    .scale_type = MG_E8M0)                                                                         \
  X(nvfp4, MG_NVFP4, nibbles, .layout = 2, .group = MG_NVFP4_GROUP, .scale_type = MG_E4M3,         \
    .has_global_scales = true)                                                                     \
  X(int4, MG_INT4, nibbles, .input = MG_E4M3, .layout = 3)                                         \
  X(int4, MG_UINT4, nibbles, .layout = 4, .has_zero_points = true)

typedef struct {
  mg_type type;
  mg_type input; /* Quantized, or MG_NO_TYPE. All formats also take 16-bit inputs. */
  int32_t
      layout;    /* As moegemm_weight_layout. Plain weights have 0, and none of the fields below. */
  int32_t group; /* Elements that share a scale. If 0, users choose it and a 16-bit scale_type. */
  mg_type scale_type;
  bool has_global_scales;
  bool has_zero_points;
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
MG_PORTABLE int64_t mg_weight_bytes(mg_weight_shape shape) {
  const mg_type type = shape.type;
#define CASE(name, format, layout, ...) MG_IF_FORMAT(format, mg_##layout##_bytes(shape))
  MG_PACKED_FORMATS(CASE)
#undef CASE
  return (int64_t)shape.n * shape.k;
}

/* Of a weight or a quantized input. */
MG_PORTABLE_INLINE float mg_code_value(mg_type type, uint8_t code) {
#define CASE(name, format, ...) MG_IF_FORMAT(format, mg_##name##_value(code))
  MG_PLAIN_FORMATS(CASE)
  MG_PACKED_FORMATS(CASE)
#undef CASE
  return 0;
}

MG_PORTABLE_INLINE uint8_t mg_weight_code(mg_element at) {
  const mg_type type = at.shape.type;
#define CASE(name, format, ...) MG_IF_FORMAT(format, mg_##name##_code(at))
  MG_PACKED_FORMATS(CASE)
#undef CASE
  return at.weights[((int64_t)at.expert * at.shape.n + at.row) * at.shape.k + at.col];
}

/* `scales` are those of plain weights. */
MG_PORTABLE_INLINE float mg_weight_scale(mg_element at, const mg_scales *scales) {
  const mg_type type = at.shape.type;
#define CASE(name, format, ...) MG_IF_FORMAT(format, mg_##name##_scale(at))
  MG_PACKED_FORMATS(CASE)
#undef CASE
  return mg_scale_of(scales, at.expert, at.row, at.col);
}

#undef MG_IF_FORMAT

#endif

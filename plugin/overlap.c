#include "plugin/overlap.h"

#include "plugin/error.h"

#include <stdlib.h>

mg_region mg_array_region(const char *name, const void *data, int64_t count,
                          int64_t element_bytes) {
  const int64_t bytes = count * element_bytes;
  return (mg_region){name, bytes ? data : NULL, bytes, bytes, 1, false};
}

mg_region mg_matrix_region(const char *name, mg_matrix matrix, int64_t rows, int32_t cols) {
  const int64_t bytes = mg_type_bytes(matrix.type);
  return (mg_region){name, matrix.data, cols * bytes, matrix.stride * bytes, rows, false};
}

/* The axis with the longest stride makes the rows, and all that the others span counts as a row. */
static mg_region scales_region(const char *name, const mg_scales *scales, int64_t slab_stride,
                               int32_t slabs, int32_t rows, int32_t cols) {
  const int64_t bytes = mg_type_bytes(scales->grouping.type);
  const int64_t strides[] = {slab_stride, scales->row_stride, scales->group_stride};
  const int64_t extents[] = {slabs, mg_ceil_div(rows, scales->grouping.rows),
                             mg_ceil_div(cols, scales->grouping.cols)};
  int64_t lowest = 0;
  int64_t span = 1;
  int outer = 0;
  for (int axis = 0; axis < 3; axis++) {
    const int64_t reach = (extents[axis] - 1) * strides[axis];
    lowest += reach < 0 ? reach : 0;
    span += llabs(reach);
    outer = llabs(strides[axis]) > llabs(strides[outer]) ? axis : outer;
  }
  const char *first = scales->data ? (const char *)scales->data + lowest * bytes : NULL;
  const int64_t pitch = llabs(strides[outer]);
  const int64_t row = span - (extents[outer] - 1) * pitch;
  return row < pitch ? (mg_region){name, first, row * bytes, pitch * bytes, extents[outer], false}
                     : mg_array_region(name, first, span, bytes);
}

mg_region mg_input_scales_region(const char *name, const mg_scales *scales,
                                 const mg_routing *routing, int32_t k) {
  const int32_t slabs = routing->layout == MG_MASKED ? routing->experts : 1;
  const int64_t slab_stride = slabs > 1 ? mg_scale_index(scales, 1, routing->rows, 0) : 0;
  return scales_region(name, scales, slab_stride, slabs, routing->rows, k);
}

mg_region mg_weights_region(const char *name, const mg_gemm *gemm) {
  return mg_array_region(name, gemm->weights, gemm->routing.experts,
                         mg_weight_bytes(mg_gemm_shape(gemm)));
}

mg_region mg_weight_scales_region(const char *name, const mg_gemm *gemm) {
  const mg_scales *scales = &gemm->weight_scales;
  return scales_region(name, scales, scales->expert_stride, gemm->routing.experts, gemm->n,
                       gemm->k);
}

/* `later` starts no lower than `earlier`. With equal pitches, its first row speaks for all. */
static bool meets(const mg_region *earlier, const mg_region *later) {
  const uint64_t span = (uint64_t)((earlier->rows - 1) * earlier->pitch_bytes + earlier->row_bytes);
  uint64_t at = (uintptr_t)later->first - (uintptr_t)earlier->first;
  int64_t left = later->pitch_bytes == earlier->pitch_bytes ? 1 : later->rows;
  for (; left > 0 && at < span; left--, at += (uint64_t)later->pitch_bytes) {
    const int64_t within = (int64_t)at % earlier->pitch_bytes;
    if (within < earlier->row_bytes || within + later->row_bytes > earlier->pitch_bytes)
      return true;
  }
  return false;
}

moegemm_status mg_check_overlaps(const mg_region *regions, size_t written, size_t count,
                                 moegemm_error *error) {
  for (const mg_region *a = regions; a < regions + written; a++)
    for (const mg_region *b = a + 1; a->first && b < regions + count; b++) {
      const bool in_place = a == regions && b->may_be_output && a->first == b->first;
      if (b->first && !in_place &&
          ((uintptr_t)a->first <= (uintptr_t)b->first ? meets(a, b) : meets(b, a)))
        return mg_fail(error, MOEGEMM_INVALID, "%s (%p) overlaps %s (%p), and the call writes it",
                       a->name, a->first, b->name, b->first);
    }
  return MOEGEMM_OK;
}

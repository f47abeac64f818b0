#include "plugin/check_args.h"

#include "plugin/check_fields.h"
#include "plugin/error.h"

#include <inttypes.h>

static int64_t or_default(int64_t value, int64_t usual) {
  return value ? value : usual;
}

int32_t mg_operand_alignment(const mg_problem *problem) {
  return mg_is_aligned(problem) ? MG_ALIGNMENT_BYTES : 1;
}

moegemm_status mg_check_buffer(const mg_target *target, const char *field, const void *pointer,
                               int32_t alignment_bytes, moegemm_error *error) {
  if (!pointer)
    return mg_fail(error, MOEGEMM_INVALID, "%s is NULL", field);
  if ((uintptr_t)pointer % (uintptr_t)alignment_bytes)
    return mg_fail(error, MOEGEMM_INVALID, "%s is %p; it must be aligned to %d bytes", field,
                   pointer, alignment_bytes);
  if (target->is_cpu)
    return MOEGEMM_OK;
  const mg_memory_kind kind = mg_device_memory_kind(&target->device, pointer);
  if (kind == MG_MEMORY_USABLE)
    return MOEGEMM_OK;
  return mg_fail(error, MOEGEMM_INVALID, "%s is %p, in %s memory; the call is for CUDA device %d",
                 field, pointer, kind == MG_MEMORY_OF_HOST ? "host" : "another device's",
                 target->device.ordinal);
}

moegemm_status mg_check_scratch(const mg_target *target, const void *workspace, int64_t bytes,
                                int64_t needed_bytes, const uint32_t *status,
                                moegemm_error *error) {
  if (status)
    MG_TRY(mg_check_buffer(target, "device_status", status, sizeof *status, error));
  if (bytes < needed_bytes)
    return mg_fail(error, MOEGEMM_INVALID,
                   "workspace_bytes is %" PRId64 "; the plan needs %" PRId64, bytes, needed_bytes);
  return needed_bytes ? mg_check_buffer(target, "workspace", workspace, MG_ALIGNMENT_BYTES, error)
                      : MOEGEMM_OK;
}

moegemm_status mg_resolve_stride(const char *field, int64_t *stride, int32_t rows, int32_t cols,
                                 mg_type type, int32_t alignment_bytes, moegemm_error *error) {
  const int64_t element_bytes = mg_type_bytes(type);
  *stride = or_default(*stride, cols);
  MG_TRY(mg_check_range(field, *stride, cols, (MG_MAX_ELEMENTS - 1) / element_bytes, error));
  if (*stride * element_bytes % alignment_bytes)
    return mg_fail(error, MOEGEMM_INVALID, "%s is %" PRId64 "; allowed: multiples of %" PRId64,
                   field, *stride, alignment_bytes / element_bytes);
  if (*stride > MG_MAX_ELEMENTS / rows)
    return mg_fail(error, MOEGEMM_INVALID,
                   "%s is %" PRId64 "; %d such rows span more than 2^40 elements", field, *stride,
                   rows);
  return MOEGEMM_OK;
}

/* Checks the strides of the scales of `slabs` matrices, and fills in those of a dense tensor. */
static moegemm_status resolve_scales(const char *field, moegemm_strides given, int32_t slabs,
                                     int32_t rows, int32_t cols, mg_scales *scales,
                                     moegemm_error *error) {
  static const char *const axes[] = {"expert", "row", "col"};
  const int64_t extents[] = {slabs, mg_ceil_div(rows, scales->grouping.rows),
                             mg_ceil_div(cols, scales->grouping.cols)};
  int64_t strides[] = {or_default(given.expert, extents[1] * extents[2]),
                       or_default(given.row, extents[2]), or_default(given.col, 1)};
  for (int axis = 0; axis < 3; axis++) {
    const int64_t most = MG_MAX_ELEMENTS / extents[axis];
    if (strides[axis] > most || strides[axis] < -most)
      return mg_fail(error, MOEGEMM_INVALID,
                     "%s.%s is %" PRId64 "; the scales would span more than 2^40 elements", field,
                     axes[axis], strides[axis]);
    strides[axis] = extents[axis] > 1 ? strides[axis] : 0;
  }
  scales->expert_stride = strides[0];
  scales->row_stride = strides[1];
  scales->group_stride = strides[2];
  return MOEGEMM_OK;
}

moegemm_status mg_resolve_input_scales(const char *field, const void *data, moegemm_strides given,
                                       mg_grouping grouping, const mg_routing *routing, int32_t k,
                                       mg_scales *scales, moegemm_error *error) {
  const bool by_slab = routing->layout == MG_MASKED && grouping.rows != MG_WHOLE;
  *scales = (mg_scales){.data = data, .grouping = grouping};
  MG_TRY(resolve_scales(field, given, by_slab ? routing->experts : 1, routing->rows, k, scales,
                        error));
  /* Kernels count rows through all slabs, so the expert stride only corrects for the gaps. */
  scales->expert_stride -= by_slab ? routing->rows * scales->row_stride : 0;
  return MOEGEMM_OK;
}

moegemm_status mg_take_weights(const mg_target *target, mg_weight_args given,
                               const mg_formats *formats, int32_t alignment_bytes, mg_gemm *gemm,
                               moegemm_error *error) {
  const bool packed = mg_is_packed(formats->weights);
  const mg_grouping grouping = formats->weight_scales;
  MG_TRY(mg_check_buffer(target, given.names[0], given.data,
                         packed ? MG_ALIGNMENT_BYTES : alignment_bytes, error));
  gemm->weight_type = formats->weights;
  gemm->weights = given.data;
  if (packed) {
    gemm->weight_scales = (mg_scales){.grouping = grouping};
    return given.scales
               ? mg_fail(error, MOEGEMM_INVALID,
                         "%s is set, but packed weights hold their own scales", given.names[1])
               : MOEGEMM_OK;
  }
  MG_TRY(
      mg_check_buffer(target, given.names[1], given.scales, mg_type_bytes(grouping.type), error));
  gemm->weight_scales = (mg_scales){.data = given.scales, .grouping = grouping};
  return resolve_scales(given.names[2], given.scale_strides, gemm->routing.experts, gemm->n,
                        gemm->k, &gemm->weight_scales, error);
}

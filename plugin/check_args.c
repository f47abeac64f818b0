#include "plugin/check_args.h"

#include "plugin/check_fields.h"
#include "plugin/error.h"

#include <inttypes.h>

static int64_t or_default(int64_t value, int64_t usual) {
  return value ? value : usual;
}

moegemm_status mg_check_buffer(const mg_target *target, const char *field, const void *pointer,
                               int32_t alignment_bytes, moegemm_error *error) {
  if (!pointer)
    return mg_fail(error, MOEGEMM_INVALID, "%s is NULL", field);
  if ((uintptr_t)pointer % (uintptr_t)alignment_bytes)
    return mg_fail(error, MOEGEMM_INVALID, "%s is %p; it must be aligned to %d bytes", field,
                   pointer, alignment_bytes);
  if (target->backend == MOEGEMM_BACKEND_CPU)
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
                                 mg_type type, moegemm_error *error) {
  const int64_t element_bytes = mg_type_bytes(type);
  *stride = or_default(*stride, cols);
  MG_TRY(mg_check_range(field, *stride, cols, (MG_MAX_ELEMENTS - 1) / element_bytes, error));
  if (*stride * element_bytes % MG_ALIGNMENT_BYTES)
    return mg_fail(error, MOEGEMM_INVALID, "%s is %" PRId64 "; allowed: multiples of %" PRId64,
                   field, *stride, MG_ALIGNMENT_BYTES / element_bytes);
  if (*stride > MG_MAX_ELEMENTS / rows)
    return mg_fail(error, MOEGEMM_INVALID,
                   "%s is %" PRId64 "; %d such rows span more than 2^40 elements", field, *stride,
                   rows);
  return MOEGEMM_OK;
}

/* Checks the strides of an [experts, rows, cols] tensor, and fills in those of a dense one. */
static moegemm_status resolve_scales(const char *field, const void *data, moegemm_strides given,
                                     int64_t experts, int64_t rows, int64_t cols, mg_scales *scales,
                                     moegemm_error *error) {
  *scales = (mg_scales){data, or_default(given.expert, rows * cols), or_default(given.row, cols),
                        or_default(given.col, 1)};
  const int64_t strides[] = {scales->expert_stride, scales->row_stride, scales->group_stride};
  const int64_t extents[] = {experts, rows, cols};
  static const char *const axes[] = {"expert", "row", "col"};
  for (int axis = 0; axis < 3; axis++) {
    const int64_t most = MG_MAX_ELEMENTS / extents[axis];
    if (strides[axis] > most || strides[axis] < -most)
      return mg_fail(error, MOEGEMM_INVALID,
                     "%s.%s is %" PRId64 "; the scales would span more than 2^40 elements", field,
                     axes[axis], strides[axis]);
  }
  return MOEGEMM_OK;
}

moegemm_status mg_resolve_input_scales(const char *field, const void *data, moegemm_strides given,
                                       const mg_routing *routing, int32_t k, mg_scales *scales,
                                       moegemm_error *error) {
  const bool masked = routing->layout == MG_MASKED;
  MG_TRY(resolve_scales(field, data, given, masked ? routing->experts : 1, routing->rows,
                        mg_ceil_div(k, MG_GROUP_K), scales, error));
  /* Kernels count rows through all slabs, so the expert stride only corrects for the gaps. */
  scales->expert_stride = masked ? scales->expert_stride - routing->rows * scales->row_stride : 0;
  return MOEGEMM_OK;
}

moegemm_status mg_resolve_weight_scales(const char *field, const void *data, moegemm_strides given,
                                        int32_t experts, int32_t n, int32_t k, mg_scales *scales,
                                        moegemm_error *error) {
  return resolve_scales(field, data, given, experts, mg_ceil_div(n, MG_BLOCK_N),
                        mg_ceil_div(k, MG_GROUP_K), scales, error);
}

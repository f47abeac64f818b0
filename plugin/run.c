#include "plugin/run.h"

#include "kernels/cpu/gemm.h"
#include "kernels/sm90/launch.h"
#include "plugin/check_desc.h"
#include "plugin/error.h"
#include "plugin/plan.h"
#include "plugin/structs.h"

#include <inttypes.h>

_Static_assert((int)MG_STATUS_CLAMPED == (int)MOEGEMM_DEVICE_CLAMPED, "kernels set the bit");

static int64_t or_default(int64_t value, int64_t usual) {
  return value ? value : usual;
}

static moegemm_status check_buffer(const moegemm_plan *plan, const char *field, const void *pointer,
                                   unsigned alignment_bytes, moegemm_error *error) {
  if (!pointer)
    return mg_fail(error, MOEGEMM_INVALID, "%s is NULL", field);
  if ((uintptr_t)pointer % alignment_bytes)
    return mg_fail(error, MOEGEMM_INVALID, "%s is %p; it must be aligned to %u bytes", field,
                   pointer, alignment_bytes);
  if (plan->backend == MOEGEMM_BACKEND_CPU)
    return MOEGEMM_OK;
  const mg_memory_kind kind = mg_device_memory_kind(&plan->device, pointer);
  if (kind == MG_MEMORY_USABLE)
    return MOEGEMM_OK;
  return mg_fail(error, MOEGEMM_INVALID, "%s is %p, in %s memory; the plan is for CUDA device %d",
                 field, pointer, kind == MG_MEMORY_OF_HOST ? "host" : "another device's",
                 plan->device.ordinal);
}

static moegemm_status check_buffers(const moegemm_plan *plan, const moegemm_gemm_args *args,
                                    moegemm_error *error) {
  MG_TRY(check_buffer(plan, "expert_index", args->expert_index, sizeof(int32_t), error));
  MG_TRY(check_buffer(plan, "input", args->input, MG_ALIGNMENT_BYTES, error));
  MG_TRY(check_buffer(plan, "input_scales", args->input_scales, sizeof(float), error));
  MG_TRY(check_buffer(plan, "weights", args->weights, MG_ALIGNMENT_BYTES, error));
  MG_TRY(check_buffer(plan, "weight_scales", args->weight_scales, sizeof(float), error));
  MG_TRY(check_buffer(plan, "output", args->output, MG_ALIGNMENT_BYTES, error));
  if (args->device_status)
    MG_TRY(check_buffer(plan, "device_status", args->device_status, sizeof(uint32_t), error));
  if (args->workspace_bytes < plan->workspace_bytes)
    return mg_fail(error, MOEGEMM_INVALID,
                   "workspace_bytes is %" PRId64 "; the plan needs %" PRId64, args->workspace_bytes,
                   plan->workspace_bytes);
  if (plan->workspace_bytes)
    MG_TRY(check_buffer(plan, "workspace", args->workspace, MG_ALIGNMENT_BYTES, error));
  return MOEGEMM_OK;
}

static moegemm_status check_row_stride(const char *field, int64_t stride, int32_t cols,
                                       int32_t rows, int64_t element_bytes, moegemm_error *error) {
  MG_TRY(mg_check_range(field, stride, cols, (MG_MAX_ELEMENTS - 1) / element_bytes, error));
  if (stride * element_bytes % MG_ALIGNMENT_BYTES)
    return mg_fail(error, MOEGEMM_INVALID, "%s is %" PRId64 "; allowed: multiples of %" PRId64,
                   field, stride, MG_ALIGNMENT_BYTES / element_bytes);
  if (stride > MG_MAX_ELEMENTS / rows)
    return mg_fail(error, MOEGEMM_INVALID,
                   "%s is %" PRId64 "; %d such rows span more than 2^40 elements", field, stride,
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

static moegemm_status resolve_all_scales(const moegemm_gemm_args *args, mg_gemm *gemm,
                                         moegemm_error *error) {
  const mg_routing *routing = &gemm->routing;
  const bool masked = routing->layout == MG_MASKED;
  const int32_t groups = mg_ceil_div(gemm->k, MG_GROUP_K);
  mg_scales *input = &gemm->input_scales;
  MG_TRY(resolve_scales("input_scale_strides", args->input_scales, args->input_scale_strides,
                        masked ? routing->experts : 1, routing->rows, groups, input, error));
  /* Kernels count rows through all slabs, so the expert stride only corrects for the gaps. */
  input->expert_stride = masked ? input->expert_stride - routing->rows * input->row_stride : 0;
  return resolve_scales("weight_scale_strides", args->weight_scales, args->weight_scale_strides,
                        routing->experts, mg_ceil_div(gemm->n, MG_BLOCK_N), groups,
                        &gemm->weight_scales, error);
}

static moegemm_status make_gemm(const mg_problem *problem, const moegemm_gemm_args *args,
                                mg_gemm *gemm, moegemm_error *error) {
  *gemm = (mg_gemm){.routing = problem->capacity,
                    .n = problem->n,
                    .k = problem->k,
                    .output_type = problem->output_type,
                    .input = args->input,
                    .weights = args->weights,
                    .output = args->output,
                    .input_stride = or_default(args->input_row_stride, problem->k),
                    .output_stride = or_default(args->output_row_stride, problem->n),
                    .status = args->device_status};
  gemm->routing.index = args->expert_index;
  gemm->routing.rows = (int32_t)args->rows;
  const int32_t rows = mg_total_rows(&gemm->routing);
  MG_TRY(check_row_stride("input_row_stride", gemm->input_stride, gemm->k, rows,
                          sizeof *gemm->input, error));
  MG_TRY(check_row_stride("output_row_stride", gemm->output_stride, gemm->n, rows,
                          sizeof *gemm->output, error));
  return resolve_all_scales(args, gemm, error);
}

static mg_cuda_result run_on_device(const moegemm_plan *plan, const mg_gemm *gemm,
                                    const moegemm_gemm_args *args) {
  mg_cuda_result result = mg_device_enter(&plan->device);
  if (!result.call) {
    result = mg_sm90_run(&plan->launch, gemm, args->workspace, args->stream);
    mg_device_leave();
  }
  return result;
}

moegemm_status mg_run_gemm(const moegemm_plan *plan, const moegemm_gemm_args *args,
                           moegemm_error *error) {
  MG_REQUIRE(plan);
  moegemm_gemm_args known;
  MG_TRY(mg_read_struct(&mg_gemm_args_struct, args, &known, error));
  MG_TRY(mg_check_range("rows (up to the plan's max_rows)", known.rows, 0,
                        plan->problem.capacity.rows, error));
  if (known.rows == 0)
    return mg_succeed(error);
  mg_gemm gemm;
  MG_TRY(check_buffers(plan, &known, error));
  MG_TRY(make_gemm(&plan->problem, &known, &gemm, error));
  if (plan->backend == MOEGEMM_BACKEND_CUDA)
    return mg_cuda_status(run_on_device(plan, &gemm, &known), MOEGEMM_CUDA_FAILURE, error);
  mg_cpu_gemm(&gemm);
  return mg_succeed(error);
}

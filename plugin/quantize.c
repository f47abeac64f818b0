#include "plugin/quantize.h"

#include "plugin/check_args.h"
#include "plugin/check_fields.h"
#include "plugin/error.h"
#include "plugin/structs.h"

static moegemm_status check_request(const moegemm_context *context,
                                    const moegemm_quantize_args *args, moegemm_error *error) {
  MG_TRY(mg_check_range("rows", args->rows, 0, MOEGEMM_MAX_ROWS, error));
  MG_TRY(mg_check_dimension("cols", args->cols, MOEGEMM_MAX_DIMENSION, error));
  MG_TRY(mg_check_type("input_type", args->input_type, MG_FLOAT_TYPES, error));
  MG_TRY(mg_check_type("output_type", args->output_type, MG_ONLY(MG_E4M3), error));
  MG_TRY(mg_check_type("scale_type", args->scale_type, MG_ONLY(MG_FP32), error));
  MG_TRY(mg_check_group("group", args->group, MG_GROUP_K, error));
  MG_TRY(mg_check_range("scale_rounding", args->scale_rounding, 0, MOEGEMM_SCALES_POWER_OF_TWO,
                        error));
  MG_TRY(mg_check_range("reserved", args->reserved, 0, 0, error));
  MG_TRY(mg_require_device(context, "quantizes nothing", error));
  if (context->target.backend == MOEGEMM_BACKEND_CUDA &&
      context->profile.compute_capability != MG_SIMT_CAPABILITY)
    return mg_fail(error, MOEGEMM_UNSUPPORTED,
                   "the quantizer needs a Hopper GPU (compute capability 9.0), and this is %s",
                   context->profile.device_name);
  return MOEGEMM_OK;
}

static moegemm_status make_job(const mg_target *target, const moegemm_quantize_args *args,
                               mg_quantization *job, moegemm_error *error) {
  MG_CHECK_BUFFER(input, MG_ALIGNMENT_BYTES);
  MG_CHECK_BUFFER(output, MG_ALIGNMENT_BYTES);
  MG_CHECK_BUFFER(scales, sizeof(float));
  const mg_routing rows = {.layout = MG_OFFSETS, .rows = (int32_t)args->rows};
  mg_scales scales;
  MG_TRY(mg_resolve_input_scales("scale_strides", args->scales, args->scale_strides, &rows,
                                 (int32_t)args->cols, &scales, error));
  *job = (mg_quantization){
      .input = {args->input, args->input_row_stride, mg_type_or(args->input_type, MG_BF16)},
      .output = {args->output, args->output_row_stride, args->scales, scales.row_stride,
                 scales.group_stride, args->scale_rounding == MOEGEMM_SCALES_POWER_OF_TWO},
      .rows = rows.rows,
      .cols = (int32_t)args->cols};
  MG_TRY(mg_resolve_stride("input_row_stride", &job->input.stride, job->rows, job->cols,
                           job->input.type, error));
  return mg_resolve_stride("output_row_stride", &job->output.stride, job->rows, job->cols, MG_E4M3,
                           error);
}

moegemm_status mg_quantize(const moegemm_context *context, const moegemm_quantize_args *args,
                           moegemm_error *error) {
  MG_REQUIRE(context);
  moegemm_quantize_args known;
  MG_TRY(mg_read_struct(&mg_quantize_args_struct, args, &known, error));
  MG_TRY(check_request(context, &known, error));
  if (known.rows == 0)
    return mg_succeed(error);
  mg_quantization job;
  MG_TRY(make_job(&context->target, &known, &job, error));
  return mg_target_quantize(&context->target, &job, known.stream, error);
}

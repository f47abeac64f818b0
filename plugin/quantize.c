#include "plugin/quantize.h"

#include "plugin/check_args.h"
#include "plugin/check_fields.h"
#include "plugin/error.h"
#include "plugin/overlap.h"
#include "plugin/structs.h"

static moegemm_status check_request(const moegemm_quantize_args *args, mg_quantizer *rule,
                                    moegemm_error *error) {
  MG_TRY(mg_check_range("rows", args->rows, 0, MOEGEMM_MAX_ROWS, error));
  MG_TRY(mg_check_dimension("cols", args->cols, MG_VECTOR_STEP, MOEGEMM_MAX_DIMENSION, error));
  MG_TRY(mg_check_type("input_type", args->input_type, MG_FLOAT_TYPES, error));
  MG_TRY(mg_check_type("output_type", args->output_type, MG_8_BIT_TYPES, error));
  MG_TRY(mg_check_type("scale_type", args->scale_type, MG_ONLY(MG_FP32), error));
  MG_TRY(mg_check_range("reserved", args->reserved, 0, 0, error));
  return mg_check_quantizer("group", args->group, args->scale_rounding,
                            mg_type_or(args->output_type, MG_E4M3), rule, error);
}

static moegemm_status take_scales(const moegemm_quantize_args *args, mg_quantized *to,
                                  mg_region *region, moegemm_error *error) {
  if (args->group == MOEGEMM_PER_TENSOR) {
    to->rule.given_scale = args->scales;
    *region = mg_array_region("scales", args->scales, 1, sizeof(float));
    return MOEGEMM_OK;
  }
  const mg_routing rows = {.layout = MG_OFFSETS, .rows = (int32_t)args->rows};
  mg_scales scales;
  MG_TRY(mg_resolve_input_scales("scale_strides", args->scales, args->scale_strides,
                                 (mg_grouping){MG_FP32, 1, to->rule.group}, &rows,
                                 (int32_t)args->cols, &scales, error));
  to->scales = args->scales;
  to->scale_row_stride = scales.row_stride;
  to->scale_group_stride = scales.group_stride;
  to->scale_shift = mg_log2(to->rule.group);
  *region = mg_input_scales_region("scales", &scales, &rows, (int32_t)args->cols);
  return MOEGEMM_OK;
}

static moegemm_status make_job(const mg_target *target, const moegemm_quantize_args *args,
                               mg_quantizer rule, mg_quantization *job, moegemm_error *error) {
  MG_CHECK_BUFFER(input, MG_ALIGNMENT_BYTES);
  MG_CHECK_BUFFER(output, MG_ALIGNMENT_BYTES);
  MG_CHECK_BUFFER(scales, sizeof(float));
  *job = (mg_quantization){
      .input = {args->input, args->input_row_stride, mg_type_or(args->input_type, MG_BF16)},
      .output = {.rule = rule, .values = args->output, .stride = args->output_row_stride},
      .rows = (int32_t)args->rows,
      .cols = (int32_t)args->cols};
  MG_TRY(mg_resolve_stride("input_row_stride", &job->input.stride, job->rows, job->cols,
                           job->input.type, MG_ALIGNMENT_BYTES, error));
  MG_TRY(mg_resolve_stride("output_row_stride", &job->output.stride, job->rows, job->cols,
                           rule.type, MG_ALIGNMENT_BYTES, error));
  mg_region scales;
  MG_TRY(take_scales(args, &job->output, &scales, error));
  const mg_matrix output = {args->output, job->output.stride, rule.type};
  const mg_region regions[] = {mg_matrix_region("output", output, job->rows, job->cols), scales,
                               mg_matrix_region("input", job->input, job->rows, job->cols)};
  return MG_CHECK_OVERLAPS(regions, job->output.scales ? 2 : 1, error);
}

moegemm_status mg_quantize(const moegemm_context *context, const moegemm_quantize_args *args,
                           moegemm_error *error) {
  MG_REQUIRE(context);
  moegemm_quantize_args known;
  MG_TRY(mg_read_struct(&mg_quantize_args_struct, args, &known, error));
  mg_quantizer rule;
  MG_TRY(check_request(&known, &rule, error));
  MG_TRY(mg_require_device(context, "quantizes nothing", error));
  if (known.rows == 0)
    return mg_succeed(error);
  mg_quantization job;
  MG_TRY(make_job(&context->target, &known, rule, &job, error));
  return mg_run_status(mg_target_quantize(&context->target, &job, known.stream), error);
}

#include "plugin/packing.h"

#include "plugin/check_args.h"
#include "plugin/check_fields.h"
#include "plugin/error.h"
#include "plugin/overlap.h"
#include "plugin/structs.h"

static moegemm_status find_format(moegemm_weight_layout layout, const mg_weight_format **format,
                                  moegemm_error *error) {
  for (*format = mg_weight_formats; *format < mg_weight_formats + mg_weight_format_count; ++*format)
    if (layout != MOEGEMM_WEIGHTS_ROW_MAJOR && layout == (*format)->layout)
      return MOEGEMM_OK;
  return mg_fail(error, MOEGEMM_UNSUPPORTED,
                 "weight_layout is %d, which is no packed layout. Other weights run as they are",
                 layout);
}

static moegemm_status check_buffers(const mg_target *target, const moegemm_pack_args *args,
                                    const mg_weight_format *format, moegemm_error *error) {
  MG_CHECK_BUFFER(values, 1);
  MG_CHECK_BUFFER(scales, 1);
  MG_CHECK_BUFFER(packed, MG_ALIGNMENT_BYTES);
  if (format->has_global_scales)
    MG_CHECK_BUFFER(global_scales, sizeof(float));
  else
    MG_CHECK_ABSENT(global_scales, "this weight_layout");
  if (format->has_zero_points)
    MG_CHECK_BUFFER(zero_points, 1);
  else
    MG_CHECK_ABSENT(zero_points, "this weight_layout");
  return mg_check_scratch(target, NULL, 0, 0, args->device_status, error);
}

static moegemm_status check_overlaps(const mg_packing *job, bool unpack, moegemm_error *error) {
  const mg_weight_shape shape = job->shape;
  const int64_t experts = job->experts;
  const int64_t groups = mg_ceil_div(shape.k, shape.scales.cols);
  const mg_region values = mg_array_region("values", job->values, experts * shape.n, shape.k / 2);
  const mg_region scales = mg_array_region("scales", job->scales, experts * shape.n * groups,
                                           mg_type_bytes(shape.scales.type));
  const mg_region global_scales =
      mg_array_region("global_scales", job->global_scales, 2 * experts, sizeof(float));
  const mg_region zero_points =
      mg_array_region("zero_points", job->zero_points, experts * mg_ceil_div(shape.n, 2), groups);
  const mg_region packed = mg_array_region("packed", job->packed, experts, mg_weight_bytes(shape));
  const mg_region status = mg_array_region("device_status", job->status, 1, sizeof(uint32_t));
  const mg_region packing[] = {packed, values, scales, global_scales, zero_points, status};
  const mg_region unpacking[] = {values, scales, global_scales, zero_points, status, packed};
  return unpack ? MG_CHECK_OVERLAPS(unpacking, 5, error) : MG_CHECK_OVERLAPS(packing, 1, error);
}

static moegemm_status make_job(const mg_target *target, const moegemm_pack_args *args,
                               mg_packing *job, moegemm_error *error) {
  const mg_weight_format *format = NULL;
  mg_grouping scales;
  MG_TRY(find_format(args->weight_layout, &format, error));
  MG_TRY(mg_check_weight_shape(args->experts, args->n, args->k, format->type, error));
  MG_TRY(mg_check_range("reserved", args->reserved, 0, 0, error));
  MG_TRY(mg_check_packed_scales(format, "scale_type", args->scale_type, "group", args->group,
                                &scales, error));
  *job = (mg_packing){.shape = {format->type, (int32_t)args->n, (int32_t)args->k, scales},
                      .experts = (int32_t)args->experts,
                      .values = args->values,
                      .scales = args->scales,
                      .global_scales = args->global_scales,
                      .zero_points = args->zero_points,
                      .packed = args->packed,
                      .status = args->device_status};
  return check_buffers(target, args, format, error);
}

static moegemm_status convert(const moegemm_context *context, const moegemm_pack_args *args,
                              bool unpack, moegemm_error *error) {
  MG_REQUIRE(context);
  moegemm_pack_args known;
  MG_TRY(mg_read_struct(&mg_pack_args_struct, args, &known, error));
  MG_TRY(mg_require_device(context, "packs nothing", error));
  mg_packing job;
  MG_TRY(make_job(&context->target, &known, &job, error));
  MG_TRY(check_overlaps(&job, unpack, error));
  return mg_run_status(mg_target_pack(&context->target, &job, unpack, known.stream), error);
}

moegemm_status mg_pack_weights(const moegemm_context *context, const moegemm_pack_args *args,
                               moegemm_error *error) {
  return convert(context, args, false, error);
}

moegemm_status mg_unpack_weights(const moegemm_context *context, const moegemm_pack_args *args,
                                 moegemm_error *error) {
  return convert(context, args, true, error);
}

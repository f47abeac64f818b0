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

static moegemm_status check_request(const mg_target *target, const moegemm_pack_args *args,
                                    mg_type type, moegemm_error *error) {
  MG_TRY(mg_check_weight_shape(args->experts, args->n, args->k, type, error));
  MG_TRY(mg_check_range("reserved", args->reserved, 0, 0, error));
  MG_CHECK_BUFFER(values, 1);
  MG_CHECK_BUFFER(scales, 1);
  MG_CHECK_BUFFER(packed, MG_ALIGNMENT_BYTES);
  return mg_check_scratch(target, NULL, 0, 0, args->device_status, error);
}

static moegemm_status check_overlaps(const moegemm_pack_args *args, const mg_weight_format *format,
                                     bool unpack, moegemm_error *error) {
  const int64_t groups = args->experts * args->n * args->k / format->group;
  const mg_region values =
      mg_array_region("values", args->values, groups, format->group * format->bits / 8);
  const mg_region scales =
      mg_array_region("scales", args->scales, groups, mg_type_bytes(format->scale_type));
  const mg_region packed =
      mg_array_region("packed", args->packed, args->experts,
                      mg_weight_bytes(format->type, (int32_t)args->n, (int32_t)args->k));
  const mg_region status =
      mg_array_region("device_status", args->device_status, 1, sizeof(uint32_t));
  const mg_region packing[] = {packed, values, scales, status};
  const mg_region unpacking[] = {values, scales, status, packed};
  return unpack ? MG_CHECK_OVERLAPS(unpacking, 3, error) : MG_CHECK_OVERLAPS(packing, 1, error);
}

static moegemm_status convert(const moegemm_context *context, const moegemm_pack_args *args,
                              bool unpack, moegemm_error *error) {
  MG_REQUIRE(context);
  moegemm_pack_args known;
  MG_TRY(mg_read_struct(&mg_pack_args_struct, args, &known, error));
  MG_TRY(mg_require_device(context, "packs nothing", error));
  const mg_weight_format *format = NULL;
  MG_TRY(find_format(known.weight_layout, &format, error));
  MG_TRY(check_request(&context->target, &known, format->type, error));
  MG_TRY(check_overlaps(&known, format, unpack, error));
  const mg_packing job = {format->type,     (int32_t)known.experts, (int32_t)known.n,
                          (int32_t)known.k, known.values,           known.scales,
                          known.packed,     known.device_status};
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

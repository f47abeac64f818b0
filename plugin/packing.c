#include "plugin/packing.h"

#include "plugin/check_args.h"
#include "plugin/check_fields.h"
#include "plugin/error.h"
#include "plugin/structs.h"

static moegemm_status check_request(const mg_target *target, const moegemm_pack_args *args,
                                    moegemm_error *error) {
  if (args->weight_layout != MOEGEMM_WEIGHTS_MXFP4_V1)
    return mg_fail(error, MOEGEMM_UNSUPPORTED,
                   "weight_layout is %d; supported: MOEGEMM_WEIGHTS_MXFP4_V1 (%d). Other weights "
                   "run as they are",
                   args->weight_layout, MOEGEMM_WEIGHTS_MXFP4_V1);
  MG_TRY(mg_check_weight_shape(args->experts, args->n, args->k, MG_MXFP4, error));
  MG_TRY(mg_check_range("reserved", args->reserved, 0, 0, error));
  MG_CHECK_BUFFER(values, 1);
  MG_CHECK_BUFFER(scales, 1);
  MG_CHECK_BUFFER(packed, MG_ALIGNMENT_BYTES);
  if (args->packed == args->values)
    return mg_fail(error, MOEGEMM_INVALID,
                   "packed is the same buffer as values; they must not overlap");
  return mg_check_scratch(target, NULL, 0, 0, args->device_status, error);
}

static moegemm_status convert(const moegemm_context *context, const moegemm_pack_args *args,
                              bool unpack, moegemm_error *error) {
  MG_REQUIRE(context);
  moegemm_pack_args known;
  MG_TRY(mg_read_struct(&mg_pack_args_struct, args, &known, error));
  MG_TRY(mg_require_device(context, "packs nothing", error));
  MG_TRY(check_request(&context->target, &known, error));
  const mg_packing job = {(int32_t)known.experts, (int32_t)known.n, (int32_t)known.k,
                          known.values,           known.scales,     known.packed,
                          known.device_status};
  return mg_target_pack(&context->target, &job, unpack, known.stream, error);
}

moegemm_status mg_pack_weights(const moegemm_context *context, const moegemm_pack_args *args,
                               moegemm_error *error) {
  return convert(context, args, false, error);
}

moegemm_status mg_unpack_weights(const moegemm_context *context, const moegemm_pack_args *args,
                                 moegemm_error *error) {
  return convert(context, args, true, error);
}

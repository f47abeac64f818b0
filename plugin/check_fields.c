#include "plugin/check_fields.h"

#include "kernels/layer.h"
#include "plugin/error.h"

#include <inttypes.h>
#include <stdio.h>

enum { DIMENSION_STEP = 16 };

#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), "they stand for each other")
SAME(MG_OFFSETS, MOEGEMM_LAYOUT_OFFSETS);
SAME(MG_ROW_IDS, MOEGEMM_LAYOUT_ROW_IDS);
SAME(MG_PREFIX_SUMS, MOEGEMM_LAYOUT_PREFIX_SUMS);
SAME(MG_MASKED, MOEGEMM_LAYOUT_MASKED);
SAME(MG_E4M3, MOEGEMM_TYPE_E4M3);
SAME(MG_BF16, MOEGEMM_TYPE_BF16);
SAME(MG_FP16, MOEGEMM_TYPE_FP16);
SAME(MG_FP32, MOEGEMM_TYPE_FP32);
SAME(MG_INT32, MOEGEMM_TYPE_INT32);
SAME(MG_INT64, MOEGEMM_TYPE_INT64);
SAME(MG_STATUS_CLAMPED, MOEGEMM_DEVICE_CLAMPED);
SAME(MG_MAX_LAYER_EXPERTS, MOEGEMM_MAX_LAYER_EXPERTS);
SAME(MG_MAX_TOP_K, MOEGEMM_MAX_TOP_K);

moegemm_status mg_check_dimension(const char *field, int64_t value, int64_t most,
                                  moegemm_error *error) {
  MG_TRY(mg_check_range(field, value, 1, most, error));
  if (value % DIMENSION_STEP)
    return mg_fail(error, MOEGEMM_UNSUPPORTED, "%s is %" PRId64 "; supported: multiples of %d",
                   field, value, DIMENSION_STEP);
  return MOEGEMM_OK;
}

moegemm_status mg_check_type(const char *field, moegemm_type type, unsigned supported,
                             moegemm_error *error) {
  const char *name = mg_type_name((mg_type)type);
  if (type == MOEGEMM_TYPE_DEFAULT || (name && supported & MG_ONLY(type)))
    return MOEGEMM_OK;
  char names[96] = "";
  int length = 0;
  for (mg_type other = MG_E4M3; mg_type_name(other); other++)
    if (supported & MG_ONLY(other))
      length += snprintf(names + length, sizeof names - (size_t)length, "%s%s", length ? ", " : "",
                         mg_type_name(other));
  return mg_fail(error, name ? MOEGEMM_UNSUPPORTED : MOEGEMM_INVALID,
                 "%s is %d (%s); supported: %s", field, type, name ? name : "no moegemm_type",
                 names);
}

moegemm_status mg_check_group(const char *field, int32_t size, int32_t supported,
                              moegemm_error *error) {
  if (size == 0 || size == supported)
    return MOEGEMM_OK;
  return mg_fail(error, size < 0 ? MOEGEMM_INVALID : MOEGEMM_UNSUPPORTED, "%s is %d; supported: %d",
                 field, size, supported);
}

moegemm_status mg_check_formats(mg_format_fields fields, moegemm_error *error) {
  MG_TRY(mg_check_type("weight_type", fields.weight_type, MG_ONLY(MG_E4M3), error));
  MG_TRY(mg_check_type("input_scale_type", fields.input_scale_type, MG_ONLY(MG_FP32), error));
  MG_TRY(mg_check_type("weight_scale_type", fields.weight_scale_type, MG_ONLY(MG_FP32), error));
  MG_TRY(mg_check_group("input_group", fields.input_group, MG_GROUP_K, error));
  MG_TRY(mg_check_group("weight_block_n", fields.weight_block_n, MG_BLOCK_N, error));
  return mg_check_group("weight_block_k", fields.weight_block_k, MG_GROUP_K, error);
}

moegemm_status mg_check_config(const char *field, const char *text, mg_config *pins,
                               moegemm_error *error) {
  mg_reason why;
  if (!mg_parse_config(text, pins, &why))
    return mg_fail(error, MOEGEMM_INVALID, "%s: %s", field, why.text);
  return MOEGEMM_OK;
}

mg_type mg_type_or(moegemm_type type, mg_type usual) {
  return type == MOEGEMM_TYPE_DEFAULT ? usual : (mg_type)type;
}

int32_t mg_expected_rows(int64_t hint, int32_t most_rows) {
  return hint && hint < most_rows ? (int32_t)hint : mg_max(most_rows, 1);
}

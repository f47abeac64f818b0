#include "plugin/check_fields.h"

#include "kernels/layer.h"
#include "plugin/error.h"

#include <inttypes.h>
#include <stdio.h>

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
SAME(MG_INT8, MOEGEMM_TYPE_INT8);
SAME(MG_E8M0, MOEGEMM_TYPE_E8M0);
SAME(MG_MXFP4, MOEGEMM_TYPE_MXFP4);
SAME(MG_NVFP4, MOEGEMM_TYPE_NVFP4);
SAME(MG_INT4, MOEGEMM_TYPE_INT4);
SAME(MG_UINT4, MOEGEMM_TYPE_UINT4);
SAME(MG_STACKED, MOEGEMM_GATE_STACKED);
SAME(MG_ALTERNATING, MOEGEMM_GATE_ALTERNATING);
SAME(MG_UNGATED, MOEGEMM_GATE_NONE);
SAME(MG_STATUS_NOT_PACKED, MOEGEMM_DEVICE_NOT_PACKED);
SAME(MG_STATUS_CLAMPED, MOEGEMM_DEVICE_CLAMPED);
SAME(MG_MAX_LAYER_EXPERTS, MOEGEMM_MAX_LAYER_EXPERTS);
SAME(MG_MAX_TOP_K, MOEGEMM_MAX_TOP_K);

moegemm_status mg_check_dimension(const char *field, int64_t value, int32_t step, int64_t most,
                                  moegemm_error *error) {
  MG_TRY(mg_check_range(field, value, 1, most, error));
  if (value % step)
    return mg_fail(error, MOEGEMM_UNSUPPORTED, "%s is %" PRId64 "; supported: multiples of %d",
                   field, value, step);
  return MOEGEMM_OK;
}

int32_t mg_column_step(mg_type weights) {
  return mg_is_packed(weights) ? MG_PACKED_K_STEP : 1;
}

moegemm_status mg_check_weight_shape(int64_t experts, int64_t n, int64_t k, mg_type weights,
                                     moegemm_error *error) {
  MG_TRY(mg_check_range("experts", experts, 1, MOEGEMM_MAX_EXPERTS, error));
  MG_TRY(mg_check_dimension("n", n, 1, MOEGEMM_MAX_DIMENSION, error));
  MG_TRY(mg_check_dimension("k", k, mg_column_step(weights), MOEGEMM_MAX_DIMENSION, error));
  return mg_check_range("experts * n * k", experts * n * k, 1, MG_MAX_ELEMENTS - 1, error);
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

moegemm_status mg_check_unused(const char *field, double value, const char *by,
                               moegemm_error *error) {
  if (value == 0)
    return MOEGEMM_OK;
  return mg_fail(error, MOEGEMM_INVALID, "%s is %.10g, but %s has none: leave it 0", field, value,
                 by);
}

/* `least` is the lowest of the negative values that stand for a whole axis. */
static moegemm_status read_size(const char *field, int32_t given, int32_t least, int32_t step,
                                int32_t *size, moegemm_error *error) {
  *size = given < 0 ? MG_WHOLE : given ? given : MG_GROUP_K;
  MG_TRY(mg_check_range(field, given, least, MOEGEMM_MAX_DIMENSION, error));
  return given > 0 ? mg_check_dimension(field, given, step, MOEGEMM_MAX_DIMENSION, error)
                   : MOEGEMM_OK;
}

static unsigned weight_types(void) {
  unsigned types = 0;
  for (int32_t i = 0; i < mg_weight_format_count; i++)
    types |= MG_ONLY(mg_weight_formats[i].type);
  return types;
}

moegemm_status mg_check_packed_scales(const mg_weight_format *format, const char *type_field,
                                      moegemm_type type, const char *group_field, int32_t group,
                                      mg_grouping *scales, moegemm_error *error) {
  *scales = (mg_grouping){format->scale_type, 1, format->group};
  if (format->group) {
    MG_TRY(mg_check_unused(type_field, type, "this packed format", error));
    return mg_check_unused(group_field, group, "this packed format", error);
  }
  MG_TRY(mg_check_type(type_field, type, MG_16_BIT_TYPES, error));
  scales->type = mg_type_or(type, MG_BF16);
  MG_TRY(read_size(group_field, group, MOEGEMM_WHOLE, 1, &scales->cols, error));
  if (group > 0 && (group < MG_PACKED_K_STEP || MG_GROUP_K % group))
    return mg_fail(error, MOEGEMM_UNSUPPORTED, "%s is %d; %s supports: 32, 64, 128, MOEGEMM_WHOLE",
                   group_field, group, mg_type_name(format->type));
  return MOEGEMM_OK;
}

static moegemm_status read_weight_scales(mg_format_fields fields, const mg_weight_format *format,
                                         mg_grouping *scales, moegemm_error *error) {
  if (format->layout) {
    MG_TRY(mg_check_packed_scales(format, "weight_scale_type", fields.weight_scale_type,
                                  "weight_block_k", fields.weight_block_k, scales, error));
    if (format->type == MG_MXFP4) /* Its groups' scales are relative to their row's. */
      scales->cols = MG_WHOLE;
    return mg_check_unused("weight_block_n", fields.weight_block_n, "a packed format", error);
  }
  MG_TRY(mg_check_type("weight_scale_type", fields.weight_scale_type,
                       MG_FLOAT_TYPES | MG_ONLY(MG_E8M0), error));
  scales->type = mg_type_or(fields.weight_scale_type, MG_FP32);
  MG_TRY(
      read_size("weight_block_n", fields.weight_block_n, MOEGEMM_WHOLE, 1, &scales->rows, error));
  return read_size("weight_block_k", fields.weight_block_k, MOEGEMM_WHOLE, MG_GROUP_STEP,
                   &scales->cols, error);
}

moegemm_status mg_check_formats(mg_format_fields fields, mg_formats *formats,
                                moegemm_error *error) {
  mg_grouping *input = &formats->input_scales;
  MG_TRY(mg_check_type("weight_type", fields.weight_type, weight_types(), error));
  const mg_weight_format *format = mg_format_of(mg_type_or(fields.weight_type, MG_E4M3));
  formats->weights = format->type;
  formats->input = format->input;
  input->rows = fields.input_group == MOEGEMM_PER_TENSOR ? MG_WHOLE : 1;
  MG_TRY(mg_check_type("input_scale_type", fields.input_scale_type,
                       MG_ONLY(MG_FP32) | MG_ONLY(MG_BF16) | MG_ONLY(MG_E8M0), error));
  input->type = mg_type_or(fields.input_scale_type, MG_FP32);
  MG_TRY(read_size("input_group", fields.input_group, MOEGEMM_PER_TENSOR, MG_GROUP_STEP,
                   &input->cols, error));
  MG_TRY(read_weight_scales(fields, format, &formats->weight_scales, error));
  if (format->type == MG_INT4 && formats->weight_scales.cols < MG_GROUP_K)
    formats->input = MG_NO_TYPE; /* No tuned kernel multiplies such groups in 8 bits. */
  return MOEGEMM_OK;
}

moegemm_status mg_check_quantizer(const char *group_field, int32_t group,
                                  moegemm_scale_rounding rounding, mg_type type, mg_quantizer *rule,
                                  moegemm_error *error) {
  *rule = (mg_quantizer){.type = type, .power_of_two = rounding == MOEGEMM_SCALES_POWER_OF_TWO};
  MG_TRY(read_size(group_field, group, MOEGEMM_PER_TENSOR, 1, &rule->group, error));
  if (group > 0 && group != MG_GROUP_K && group != MG_GROUP_K / 2 && group != MG_GROUP_K / 4)
    return mg_fail(
        error, MOEGEMM_UNSUPPORTED,
        "%s is %d; the quantizer supports: 32, 64, 128, MOEGEMM_WHOLE, MOEGEMM_PER_TENSOR",
        group_field, group);
  if (group == MOEGEMM_PER_TENSOR)
    return mg_check_unused("scale_rounding", rounding, "a given scale", error);
  return mg_check_range("scale_rounding", rounding, 0, MOEGEMM_SCALES_POWER_OF_TWO, error);
}

moegemm_status mg_check_config(const char *field, const char *text, mg_config *pins,
                               moegemm_error *error) {
  mg_reason why;
  if (!mg_parse_config(text, pins, &why))
    return mg_fail(error, MOEGEMM_INVALID, "%s: %s", field, why.text);
  const char *idle = mg_find_idle_pin(pins);
  if (idle)
    return mg_fail(error, MOEGEMM_INVALID, "%s: kernel=%s has no %s to pin", field,
                   mg_kernels[pins->kernel].name, idle);
  return MOEGEMM_OK;
}

mg_type mg_type_or(moegemm_type type, mg_type usual) {
  return type == MOEGEMM_TYPE_DEFAULT ? usual : (mg_type)type;
}

int32_t mg_expected_rows(int64_t hint, int32_t most_rows) {
  return hint && hint < most_rows ? (int32_t)hint : mg_max(most_rows, 1);
}

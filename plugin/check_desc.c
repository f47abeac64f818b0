#include "plugin/check_desc.h"

#include "plugin/error.h"
#include "plugin/structs.h"
#include "scales/layout.h"

#include <inttypes.h>

enum { DIMENSION_STEP = 16, DEFAULT_ALIGNMENT = 128, MAX_ALIGNMENT = 1 << 20 };

#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), "the enums are cast")
SAME(MG_OFFSETS, MOEGEMM_LAYOUT_OFFSETS);
SAME(MG_ROW_IDS, MOEGEMM_LAYOUT_ROW_IDS);
SAME(MG_PREFIX_SUMS, MOEGEMM_LAYOUT_PREFIX_SUMS);
SAME(MG_MASKED, MOEGEMM_LAYOUT_MASKED);
SAME(MG_E4M3, MOEGEMM_TYPE_E4M3);
SAME(MG_BF16, MOEGEMM_TYPE_BF16);
SAME(MG_FP16, MOEGEMM_TYPE_FP16);
SAME(MG_FP32, MOEGEMM_TYPE_FP32);

static moegemm_status check_dimension(const char *field, int64_t value, moegemm_error *error) {
  MG_TRY(mg_check_range(field, value, 1, MOEGEMM_MAX_DIMENSION, error));
  if (value % DIMENSION_STEP)
    return mg_fail(error, MOEGEMM_UNSUPPORTED, "%s is %" PRId64 "; supported: multiples of %d",
                   field, value, DIMENSION_STEP);
  return MOEGEMM_OK;
}

static moegemm_status check_shape(const moegemm_gemm_desc *desc, moegemm_error *error) {
  MG_TRY(mg_check_range("layout", desc->layout, 0, MOEGEMM_LAYOUT_MASKED, error));
  MG_TRY(mg_check_range("experts", desc->experts, 1, MOEGEMM_MAX_EXPERTS, error));
  MG_TRY(check_dimension("n", desc->n, error));
  MG_TRY(check_dimension("k", desc->k, error));
  MG_TRY(mg_check_range("experts * n * k", desc->experts * desc->n * desc->k, 1,
                        MG_MAX_ELEMENTS - 1, error));
  const int64_t slabs = desc->layout == MOEGEMM_LAYOUT_MASKED ? desc->experts : 1;
  MG_TRY(mg_check_range("max_rows", desc->max_rows, 0, MOEGEMM_MAX_ROWS / slabs, error));
  MG_TRY(mg_check_range("expected_rows", desc->expected_rows, 0, INT64_MAX, error));
  return mg_check_range("alignment", desc->alignment, 0, MAX_ALIGNMENT, error);
}

/* `other` is a second supported type, or the `usual` one again. */
static moegemm_status check_type(const char *field, moegemm_type type, mg_type usual, mg_type other,
                                 moegemm_error *error) {
  if (type == MOEGEMM_TYPE_DEFAULT || type == (int32_t)usual || type == (int32_t)other)
    return MOEGEMM_OK;
  const char *name = mg_type_name((mg_type)type);
  return mg_fail(error, name ? MOEGEMM_UNSUPPORTED : MOEGEMM_INVALID,
                 "%s is %d (%s); supported: %s%s%s", field, type, name ? name : "no moegemm_type",
                 mg_type_name(usual), other == usual ? "" : ", ",
                 other == usual ? "" : mg_type_name(other));
}

static moegemm_status check_group(const char *field, int32_t size, int32_t supported,
                                  moegemm_error *error) {
  if (size == 0 || size == supported)
    return MOEGEMM_OK;
  return mg_fail(error, size < 0 ? MOEGEMM_INVALID : MOEGEMM_UNSUPPORTED, "%s is %d; supported: %d",
                 field, size, supported);
}

static moegemm_status check_formats(const moegemm_gemm_desc *desc, moegemm_error *error) {
  MG_TRY(check_type("input_type", desc->input_type, MG_E4M3, MG_E4M3, error));
  MG_TRY(check_type("weight_type", desc->weight_type, MG_E4M3, MG_E4M3, error));
  MG_TRY(check_type("output_type", desc->output_type, MG_BF16, MG_FP16, error));
  MG_TRY(check_type("input_scale_type", desc->input_scale_type, MG_FP32, MG_FP32, error));
  MG_TRY(check_type("weight_scale_type", desc->weight_scale_type, MG_FP32, MG_FP32, error));
  MG_TRY(check_group("input_group", desc->input_group, MG_GROUP_K, error));
  MG_TRY(check_group("weight_block_n", desc->weight_block_n, MG_BLOCK_N, error));
  return check_group("weight_block_k", desc->weight_block_k, MG_GROUP_K, error);
}

static mg_problem make_problem(const moegemm_gemm_desc *desc) {
  const mg_routing capacity = {.layout = (mg_layout)desc->layout,
                               .experts = (int32_t)desc->experts,
                               .rows = (int32_t)desc->max_rows,
                               .alignment = desc->alignment ? desc->alignment : DEFAULT_ALIGNMENT};
  const int32_t all_rows = mg_max(mg_total_rows(&capacity), 1);
  const bool hinted = desc->expected_rows && desc->expected_rows < all_rows;
  return (mg_problem){.capacity = capacity,
                      .n = (int32_t)desc->n,
                      .k = (int32_t)desc->k,
                      .expected_rows = hinted ? (int32_t)desc->expected_rows : all_rows,
                      .input_group = MG_GROUP_K,
                      .input_type = MG_E4M3,
                      .weight_type = MG_E4M3,
                      .output_type = desc->output_type ? (mg_type)desc->output_type : MG_BF16,
                      .batch_invariant = desc->batch_invariant};
}

moegemm_status mg_check_desc(const moegemm_gemm_desc *desc, mg_problem *problem, mg_config *pins,
                             moegemm_error *error) {
  moegemm_gemm_desc known;
  MG_TRY(mg_read_struct(&mg_gemm_desc_struct, desc, &known, error));
  MG_TRY(check_shape(&known, error));
  MG_TRY(check_formats(&known, error));
  MG_TRY(mg_check_range("batch_invariant", known.batch_invariant, 0, 1, error));
  MG_TRY(mg_check_range("reserved", known.reserved, 0, 0, error));
  *problem = make_problem(&known);
  mg_reason why;
  if (!mg_parse_config(known.config, pins, &why))
    return mg_fail(error, MOEGEMM_INVALID, "config: %s", why.text);
  return MOEGEMM_OK;
}

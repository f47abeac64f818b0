#include "plugin/check_desc.h"

#include "plugin/check_fields.h"
#include "plugin/error.h"
#include "plugin/structs.h"
#include "scales/layout.h"

enum { MAX_ALIGNMENT = 1 << 20 };

static moegemm_status check_shape(const moegemm_gemm_desc *desc, mg_type weights,
                                  moegemm_error *error) {
  MG_TRY(mg_check_range("layout", desc->layout, 0, MOEGEMM_LAYOUT_MASKED, error));
  MG_TRY(mg_check_weight_shape(desc->experts, desc->n, desc->k, weights, error));
  const int64_t slabs = desc->layout == MOEGEMM_LAYOUT_MASKED ? desc->experts : 1;
  MG_TRY(mg_check_range("max_rows", desc->max_rows, 0, MOEGEMM_MAX_ROWS / slabs, error));
  MG_TRY(mg_check_range("expected_rows", desc->expected_rows, 0, INT64_MAX, error));
  return mg_check_range("alignment", desc->alignment, 0, MAX_ALIGNMENT, error);
}

static moegemm_status check_input(const moegemm_gemm_desc *desc, mg_formats *formats,
                                  moegemm_error *error) {
  MG_TRY(mg_check_type("input_type", desc->input_type, MG_16_BIT_TYPES | MG_ONLY(formats->input),
                       error));
  formats->input = mg_type_or(desc->input_type, formats->input ? formats->input : MG_BF16);
  if (mg_is_quantized(formats->input))
    return MOEGEMM_OK;
  formats->input_scales = MG_NO_SCALES;
  MG_TRY(mg_check_unused("input_scale_type", desc->input_scale_type, "16-bit input", error));
  return mg_check_unused("input_group", desc->input_group, "16-bit input", error);
}

static mg_problem make_problem(const moegemm_gemm_desc *desc, mg_formats formats) {
  const mg_routing capacity = {.layout = (mg_layout)desc->layout,
                               .experts = (int32_t)desc->experts,
                               .rows = (int32_t)desc->max_rows,
                               .alignment = mg_max(desc->alignment, 1)};
  return (mg_problem){.capacity = capacity,
                      .n = (int32_t)desc->n,
                      .k = (int32_t)desc->k,
                      .expected_rows =
                          mg_expected_rows(desc->expected_rows, mg_total_rows(&capacity)),
                      .formats = formats,
                      .output_type = mg_type_or(desc->output_type, MG_BF16),
                      .batch_invariant = desc->batch_invariant};
}

moegemm_status mg_check_desc(const moegemm_gemm_desc *desc, mg_problem *problem, mg_config *pins,
                             moegemm_error *error) {
  moegemm_gemm_desc known;
  MG_TRY(mg_read_struct(&mg_gemm_desc_struct, desc, &known, error));
  mg_formats formats;
  MG_TRY(mg_check_formats(MG_FORMAT_FIELDS(&known), &formats, error));
  MG_TRY(check_shape(&known, formats.weights, error));
  MG_TRY(check_input(&known, &formats, error));
  MG_TRY(mg_check_type("output_type", known.output_type, MG_16_BIT_TYPES, error));
  MG_TRY(mg_check_range("batch_invariant", known.batch_invariant, 0, 1, error));
  MG_TRY(mg_check_range("reserved", known.reserved, 0, 0, error));
  *problem = make_problem(&known, formats);
  return mg_check_config("config", known.config, pins, error);
}

#include "plugin/run.h"

#include "plugin/check_args.h"
#include "plugin/error.h"
#include "plugin/overlap.h"
#include "plugin/plan.h"
#include "plugin/structs.h"

static moegemm_status check_buffers(const moegemm_plan *plan, const moegemm_gemm_args *args,
                                    moegemm_error *error) {
  const mg_target *target = &plan->target;
  const int32_t alignment = mg_operand_alignment(&plan->problem);
  MG_CHECK_BUFFER(expert_index, sizeof(int32_t));
  const mg_formats *formats = &plan->problem.formats;
  MG_CHECK_BUFFER(input, mg_max(alignment, mg_type_bytes(formats->input)));
  if (mg_is_quantized(formats->input))
    MG_CHECK_BUFFER(input_scales, mg_type_bytes(formats->input_scales.type));
  else
    MG_CHECK_ABSENT(input_scales, "16-bit input");
  MG_CHECK_BUFFER(output, mg_max(alignment, sizeof(uint16_t)));
  return mg_check_scratch(target, args->workspace, args->workspace_bytes, plan->workspace_bytes,
                          args->device_status, error);
}

static moegemm_status make_gemm(const moegemm_plan *plan, const moegemm_gemm_args *args,
                                mg_gemm *gemm, moegemm_error *error) {
  const mg_problem *problem = &plan->problem;
  const mg_formats *formats = &problem->formats;
  const int32_t alignment = mg_operand_alignment(problem);
  *gemm = (mg_gemm){.routing = problem->capacity,
                    .n = problem->n,
                    .k = problem->k,
                    .input_type = formats->input,
                    .output_type = problem->output_type,
                    .input = args->input,
                    .output = args->output,
                    .input_stride = args->input_row_stride,
                    .output_stride = args->output_row_stride,
                    .status = args->device_status};
  gemm->routing.index = args->expert_index;
  gemm->routing.rows = (int32_t)args->rows;
  const int32_t rows = mg_total_rows(&gemm->routing);
  MG_TRY(mg_resolve_stride("input_row_stride", &gemm->input_stride, rows, gemm->k, formats->input,
                           alignment, error));
  MG_TRY(mg_resolve_stride("output_row_stride", &gemm->output_stride, rows, gemm->n,
                           problem->output_type, alignment, error));
  MG_TRY(mg_resolve_input_scales("input_scale_strides", args->input_scales,
                                 args->input_scale_strides, formats->input_scales, &gemm->routing,
                                 gemm->k, &gemm->input_scales, error));
  return mg_take_weights(&plan->target,
                         MG_WEIGHT_ARGS(weights, weight_scales, weight_scale_strides), formats,
                         alignment, gemm, error);
}

static moegemm_status check_overlaps(const moegemm_plan *plan, const mg_gemm *gemm,
                                     const void *workspace, moegemm_error *error) {
  const mg_routing *routing = &gemm->routing;
  const int32_t rows = mg_total_rows(routing);
  const mg_region regions[] = {
      mg_matrix_region("output", (mg_matrix){gemm->output, gemm->output_stride, gemm->output_type},
                       rows, gemm->n),
      mg_array_region("workspace", workspace, plan->workspace_bytes, 1),
      mg_array_region("device_status", gemm->status, 1, sizeof(uint32_t)),
      mg_array_region("expert_index", routing->index, mg_index_length(routing), sizeof(int32_t)),
      mg_matrix_region("input", (mg_matrix){gemm->input, gemm->input_stride, gemm->input_type},
                       rows, gemm->k),
      mg_input_scales_region("input_scales", &gemm->input_scales, routing, gemm->k),
      mg_weights_region("weights", gemm),
      mg_weight_scales_region("weight_scales", gemm)};
  return MG_CHECK_OVERLAPS(regions, 3, error);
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
  MG_TRY(make_gemm(plan, &known, &gemm, error));
  MG_TRY(check_overlaps(plan, &gemm, known.workspace, error));
  return mg_run_status(
      mg_target_gemm(&plan->target, &plan->launch, &gemm, known.workspace, known.stream), error);
}

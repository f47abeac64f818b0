#include "plugin/run.h"

#include "plugin/check_args.h"
#include "plugin/error.h"
#include "plugin/plan.h"
#include "plugin/structs.h"

static moegemm_status check_buffers(const moegemm_plan *plan, const moegemm_gemm_args *args,
                                    moegemm_error *error) {
  const mg_target *target = &plan->target;
  MG_CHECK_BUFFER(expert_index, sizeof(int32_t));
  MG_CHECK_BUFFER(input, MG_ALIGNMENT_BYTES);
  MG_CHECK_BUFFER(input_scales, sizeof(float));
  MG_CHECK_BUFFER(weights, MG_ALIGNMENT_BYTES);
  MG_CHECK_BUFFER(weight_scales, sizeof(float));
  MG_CHECK_BUFFER(output, MG_ALIGNMENT_BYTES);
  return mg_check_scratch(target, args->workspace, args->workspace_bytes, plan->workspace_bytes,
                          args->device_status, error);
}

static moegemm_status make_gemm(const mg_problem *problem, const moegemm_gemm_args *args,
                                mg_gemm *gemm, moegemm_error *error) {
  *gemm = (mg_gemm){.routing = problem->capacity,
                    .n = problem->n,
                    .k = problem->k,
                    .output_type = problem->output_type,
                    .input = args->input,
                    .weights = args->weights,
                    .output = args->output,
                    .input_stride = args->input_row_stride,
                    .output_stride = args->output_row_stride,
                    .status = args->device_status};
  gemm->routing.index = args->expert_index;
  gemm->routing.rows = (int32_t)args->rows;
  const int32_t rows = mg_total_rows(&gemm->routing);
  MG_TRY(mg_resolve_stride("input_row_stride", &gemm->input_stride, rows, gemm->k,
                           problem->input_type, error));
  MG_TRY(mg_resolve_stride("output_row_stride", &gemm->output_stride, rows, gemm->n,
                           problem->output_type, error));
  MG_TRY(mg_resolve_input_scales("input_scale_strides", args->input_scales,
                                 args->input_scale_strides, &gemm->routing, gemm->k,
                                 &gemm->input_scales, error));
  return mg_resolve_weight_scales("weight_scale_strides", args->weight_scales,
                                  args->weight_scale_strides, gemm->routing.experts, gemm->n,
                                  gemm->k, &gemm->weight_scales, error);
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
  MG_TRY(make_gemm(&plan->problem, &known, &gemm, error));
  return mg_target_gemm(&plan->target, &plan->launch, &gemm, known.workspace, known.stream, error);
}

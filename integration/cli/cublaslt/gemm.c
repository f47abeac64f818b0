#include <stdlib.h>

#include "cublaslt/cublaslt.h"
#include "cublaslt/loader.h"
#include "cublaslt/operands.h"

enum { A, B, PRODUCT, MATRICES };

/* One expert's product. operands.h says why the weights are A and the input B. */
struct matmul {
  const void *a, *b;
  const float *a_scales, *b_scales; /* NULL unless the operands are FP8. */
  void *product;
  cublasLtMatmulDesc_t desc;
  cublasLtMatrixLayout_t layouts[MATRICES];
  cublasLtMatmulHeuristicResult_t heuristic;
};

struct cublaslt_gemm {
  const struct problem *problem;
  enum cublaslt_route route;
  struct pool pool;
  struct matmul *matmuls; /* One for each segment. */
  int64_t n, k;           /* Of each matmul. */
  moegemm_type operand_type, product_type;
  void *workspace;
  void *dequantized_expert;     /* On those routes, each expert's weights in turn. */
  struct group_operands groups; /* On the INT8 route, each group in turn. */
};

static const cudaDataType_t CUDA_TYPES[] = {
    [MOEGEMM_TYPE_E4M3] = CUDA_R_8F_E4M3, [MOEGEMM_TYPE_INT8] = CUDA_R_8I,
    [MOEGEMM_TYPE_BF16] = CUDA_R_16BF,    [MOEGEMM_TYPE_FP16] = CUDA_R_16F,
    [MOEGEMM_TYPE_FP32] = CUDA_R_32F,     [MOEGEMM_TYPE_INT32] = CUDA_R_32I,
};

static struct result bind_block_scaled(struct cublaslt_gemm *gemm) {
  const struct problem *problem = gemm->problem;
  const struct placement *placement = problem->placement;
  const int64_t n = placement->desc.n, k = placement->desc.k;
  const struct block_scaled_operands operands = arrange_block_scaled(problem, &gemm->pool);
  uint16_t *products = pool_allocate(&gemm->pool, placement->slot_count * n, sizeof *products);
  gemm->product_type = placement->desc.output_type;
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const struct segment *segment = &placement->segments[i];
    gemm->matmuls[i] = (struct matmul){
        .a = codes_of_row(&problem->weights, segment->expert * n),
        .b = operands.input + segment->first_slot * k,
        .a_scales = operands.weight_scales + segment->expert * operands.scales_per_expert,
        .b_scales = operands.input_scales + segment->first_slot * scale_cols(&problem->input),
        .product = products + segment->first_slot * n,
    };
  }
  return (struct result){products, placement->desc.output_type, .by_slot = true};
}

static struct result bind_dequantized(struct cublaslt_gemm *gemm) {
  const struct placement *placement = gemm->problem->placement;
  const int64_t n = placement->desc.n, k = placement->desc.k;
  if (gemm->route == DEQUANTIZED_FP32)
    gemm->operand_type = MOEGEMM_TYPE_FP32;
  const int64_t slot_bytes = k * (int64_t)type_bytes(gemm->operand_type);
  const char *input = dequantize_input(gemm->problem, gemm->operand_type, &gemm->pool);
  float *products = pool_allocate(&gemm->pool, placement->slot_count * n, sizeof *products);
  gemm->dequantized_expert = pool_allocate(&gemm->pool, n * slot_bytes, 1);
  gemm->product_type = MOEGEMM_TYPE_FP32;
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const int64_t slot = placement->segments[i].first_slot;
    gemm->matmuls[i] = (struct matmul){.a = gemm->dequantized_expert,
                                       .b = input + slot * slot_bytes,
                                       .product = products + slot * n};
  }
  return (struct result){products, MOEGEMM_TYPE_FP32, .by_slot = true};
}

static struct result bind_grouped(struct cublaslt_gemm *gemm) {
  const struct group_operands groups = allocate_group_operands(gemm->problem, &gemm->pool);
  gemm->groups = groups;
  gemm->n = groups.n;
  gemm->k = groups.k;
  gemm->product_type = MOEGEMM_TYPE_INT32;
  for (int64_t i = 0; i < gemm->problem->placement->segment_count; i++)
    gemm->matmuls[i] =
        (struct matmul){.a = groups.weights, .b = groups.input, .product = groups.sums};
  return (struct result){groups.output, MOEGEMM_TYPE_FP32, .by_slot = true};
}

#define SET_ATTRIBUTE(name, type, value)                                                           \
  TRY_LT(failure, MatmulDescSetAttribute, matmul->desc, CUBLASLT_MATMUL_DESC_##name,               \
         &(type){value}, sizeof(type))

static bool describe_scales(const struct matmul *matmul, struct failure *failure) {
  return SET_ATTRIBUTE(A_SCALE_MODE, int32_t, CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F) &&
         SET_ATTRIBUTE(B_SCALE_MODE, int32_t, CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F) &&
         SET_ATTRIBUTE(A_SCALE_POINTER, const void *, matmul->a_scales) &&
         SET_ATTRIBUTE(B_SCALE_POINTER, const void *, matmul->b_scales);
}

static bool describe_matrix(cublasLtMatrixLayout_t *layout, moegemm_type type, int64_t height,
                            int64_t width, struct failure *failure) {
  return TRY_LT(failure, MatrixLayoutCreate, layout, CUDA_TYPES[type], (uint64_t)height,
                (uint64_t)width, height);
}

static bool plan_matmul(const struct cublaslt_gemm *gemm, struct matmul *matmul, int64_t rows,
                        struct failure *failure) {
  const bool integers = gemm->route == GROUPED_INT8;
  cublasLtMatrixLayout_t *layouts = matmul->layouts;
  int found = 0;
  return TRY_LT(failure, MatmulDescCreate, &matmul->desc,
                integers ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F,
                integers ? CUDA_R_32I : CUDA_R_32F) &&
         SET_ATTRIBUTE(TRANSA, int32_t, CUBLAS_OP_T) &&
         SET_ATTRIBUTE(TRANSB, int32_t, CUBLAS_OP_N) &&
         (!matmul->a_scales || describe_scales(matmul, failure)) &&
         describe_matrix(&layouts[A], gemm->operand_type, gemm->k, gemm->n, failure) &&
         describe_matrix(&layouts[B], gemm->operand_type, gemm->k, rows, failure) &&
         describe_matrix(&layouts[PRODUCT], gemm->product_type, gemm->n, rows, failure) &&
         TRY_LT(failure, MatmulAlgoGetHeuristic, lt.handle, matmul->desc, layouts[A], layouts[B],
                layouts[PRODUCT], layouts[PRODUCT], lt.preference, 1, &matmul->heuristic, &found) &&
         (found > 0 || FAIL(failure, "cublasLtMatmulAlgoGetHeuristic found no algorithm"));
}

/* The heuristics assume 256 bytes. If operands are dequantized, n and k may be odd, so a segment's
 * input and product are aligned only as far as its first slot makes them. */
static bool declare_alignment(const struct cublaslt_gemm *gemm, struct failure *failure) {
  const cublasLtMatmulPreferenceAttributes_t matrices[] = {
      CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
      CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
  const uint32_t bytes =
      gemm->dequantized_expert ? SLOT_ALIGNMENT * (uint32_t)type_bytes(gemm->operand_type) : 256;
  for (int i = 0; i < LENGTH_OF(matrices); i++)
    if (!TRY_LT(failure, MatmulPreferenceSetAttribute, lt.preference, matrices[i], &bytes,
                sizeof bytes))
      return false;
  return true;
}

static bool launch_matmul(const struct cublaslt_gemm *gemm, const struct matmul *matmul,
                          struct failure *failure) {
  const cublasLtMatrixLayout_t *layouts = matmul->layouts;
  const float float_one = 1;
  const int32_t integer_one = 1, zero = 0; /* Zero has the same bits in both types. */
  const void *one = gemm->route == GROUPED_INT8 ? (const void *)&integer_one : &float_one;
  return TRY_LT(failure, Matmul, lt.handle, matmul->desc, one, matmul->a, layouts[A], matmul->b,
                layouts[B], &zero, matmul->product, layouts[PRODUCT], matmul->product,
                layouts[PRODUCT], &matmul->heuristic.algo, gemm->workspace, LT_WORKSPACE_BYTES,
                gemm->problem->device->stream);
}

static bool launch_segment(const struct cublaslt_gemm *gemm, int64_t i, struct failure *failure) {
  const struct problem *problem = gemm->problem;
  const struct segment *segment = &problem->placement->segments[i];
  if (gemm->dequantized_expert)
    dequantize_expert(problem, segment->expert, gemm->operand_type, gemm->dequantized_expert);
  if (gemm->route != GROUPED_INT8)
    return launch_matmul(gemm, &gemm->matmuls[i], failure);
  for (int64_t col = 0; col < problem->input.cols; col += gemm->k) {
    load_group(problem, &gemm->groups, segment, col);
    if (!launch_matmul(gemm, &gemm->matmuls[i], failure))
      return false;
    add_group(problem, &gemm->groups, segment, col);
  }
  return true;
}

static void destroy(struct cublaslt_gemm *gemm) {
  if (!gemm)
    return;
  for (int64_t i = 0; i < gemm->problem->placement->segment_count; i++) {
    const struct matmul *matmul = &gemm->matmuls[i];
    for (int matrix = 0; matrix < MATRICES && matmul->layouts[matrix]; matrix++)
      lt.MatrixLayoutDestroy(matmul->layouts[matrix]);
    if (matmul->desc)
      lt.MatmulDescDestroy(matmul->desc);
  }
  release_pool(&gemm->pool);
  free(gemm->matmuls);
  free(gemm);
}

static struct cublaslt_gemm *multiply(const struct problem *problem, enum cublaslt_route route,
                                      struct result *result, struct failure *failure) {
  struct cublaslt_gemm *gemm = allocate_array(1, sizeof *gemm);
  *gemm = (struct cublaslt_gemm){problem,
                                 route,
                                 {.device = problem->device},
                                 .n = problem->weights.rows,
                                 .k = problem->weights.cols,
                                 .operand_type = problem->input.type};
  gemm->matmuls = allocate_array(problem->placement->segment_count, sizeof *gemm->matmuls);
  gemm->workspace = pool_allocate(&gemm->pool, LT_WORKSPACE_BYTES, 1);
  *result = route == BLOCK_SCALED_FP8 ? bind_block_scaled(gemm)
            : route == GROUPED_INT8   ? bind_grouped(gemm)
                                      : bind_dequantized(gemm);
  const struct placement *placement = problem->placement;
  bool launched = declare_alignment(gemm, failure);
  for (int64_t i = 0; launched && i < placement->segment_count; i++)
    launched = plan_matmul(gemm, &gemm->matmuls[i], slots_of(&placement->segments[i]), failure) &&
               launch_segment(gemm, i, failure);
  problem->device->finish("cuBLASLt");
  if (launched)
    return gemm;
  destroy(gemm);
  return NULL;
}

static void rerun(const void *subject) {
  const struct cublaslt_gemm *gemm = subject;
  struct failure failure;
  for (int64_t i = 0; i < gemm->problem->placement->segment_count; i++)
    if (!launch_segment(gemm, i, &failure))
      die("%s", failure.text);
}

const struct cublaslt *open_cublaslt(struct failure *failure) {
  static char version[64];
  static const struct cublaslt cublaslt = {version, multiply, rerun, destroy};
  if (*version)
    return &cublaslt;
  if (!load_lt_library(failure))
    return NULL;
  const size_t number = lt.GetVersion();
  snprintf(version, sizeof version, "%zu.%zu.%zu", number / 10000, number / 100 % 100,
           number % 100);
  return &cublaslt;
}

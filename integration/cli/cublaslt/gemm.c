#include <stdlib.h>

#include "cublaslt/cublaslt.h"
#include "cublaslt/loader.h"
#include "cublaslt/operands.h"

/* One expert's product. operands.h says why the weights are A and the input B. */
struct matmul {
  const void *a, *b;
  const float *a_scales, *b_scales; /* NULL unless the operands are FP8. */
  void *product;
  cublasLtMatmulDesc_t desc;
  cublasLtMatrixLayout_t a_layout, b_layout, product_layout;
  cublasLtMatmulHeuristicResult_t heuristic;
};

struct cublaslt_gemm {
  const struct problem *problem;
  enum cublaslt_route route;
  struct pool pool;
  struct matmul *matmuls; /* One for each segment. */
  int64_t n, k;           /* Of each matmul. */
  cudaDataType_t operand_type, product_type;
  void *workspace;
  float *dequantized_expert;    /* On the FP32 route, each expert's weights in turn. */
  struct group_operands groups; /* On the INT8 route, each group in turn. */
};

static struct lt_library lt;

static struct result bind_block_scaled(struct cublaslt_gemm *gemm) {
  const struct problem *problem = gemm->problem;
  const struct placement *placement = problem->placement;
  const int64_t n = placement->desc.n, k = placement->desc.k;
  const struct block_scaled_operands operands = arrange_block_scaled(problem, &gemm->pool);
  uint16_t *products = pool_allocate(&gemm->pool, placement->slot_count * n, sizeof *products);
  gemm->operand_type = CUDA_R_8F_E4M3;
  gemm->product_type = placement->desc.output_type == MOEGEMM_TYPE_FP16 ? CUDA_R_16F : CUDA_R_16BF;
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
  const float *input = dequantize_input(gemm->problem, &gemm->pool);
  float *products = pool_allocate(&gemm->pool, placement->slot_count * n, sizeof *products);
  gemm->dequantized_expert = pool_allocate(&gemm->pool, n * k, sizeof(float));
  gemm->operand_type = gemm->product_type = CUDA_R_32F;
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const int64_t slot = placement->segments[i].first_slot;
    gemm->matmuls[i] = (struct matmul){
        .a = gemm->dequantized_expert, .b = input + slot * k, .product = products + slot * n};
  }
  return (struct result){products, MOEGEMM_TYPE_FP32, .by_slot = true};
}

static struct result bind_grouped(struct cublaslt_gemm *gemm) {
  const struct group_operands groups = allocate_group_operands(gemm->problem, &gemm->pool);
  gemm->groups = groups;
  gemm->n = groups.n;
  gemm->k = groups.k;
  gemm->operand_type = CUDA_R_8I;
  gemm->product_type = CUDA_R_32I;
  for (int64_t i = 0; i < gemm->problem->placement->segment_count; i++)
    gemm->matmuls[i] =
        (struct matmul){.a = groups.weights, .b = groups.input, .product = groups.sums};
  return (struct result){groups.output, MOEGEMM_TYPE_FP32, .by_slot = true};
}

static bool set_mode(const struct matmul *matmul, cublasLtMatmulDescAttributes_t attribute,
                     int32_t mode, struct failure *failure) {
  return TRY_LT(&lt, failure, MatmulDescSetAttribute, matmul->desc, attribute, &mode, sizeof mode);
}

static bool set_pointer(const struct matmul *matmul, cublasLtMatmulDescAttributes_t attribute,
                        const void *pointer, struct failure *failure) {
  return TRY_LT(&lt, failure, MatmulDescSetAttribute, matmul->desc, attribute, &pointer,
                sizeof pointer);
}

static bool describe_scales(const struct matmul *matmul, struct failure *failure) {
  return set_mode(matmul, CUBLASLT_MATMUL_DESC_A_SCALE_MODE,
                  CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F, failure) &&
         set_mode(matmul, CUBLASLT_MATMUL_DESC_B_SCALE_MODE,
                  CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F, failure) &&
         set_pointer(matmul, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, matmul->a_scales, failure) &&
         set_pointer(matmul, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, matmul->b_scales, failure);
}

static bool describe_matrix(cublasLtMatrixLayout_t *layout, cudaDataType_t type, int64_t height,
                            int64_t width, struct failure *failure) {
  return TRY_LT(&lt, failure, MatrixLayoutCreate, layout, type, (uint64_t)height, (uint64_t)width,
                height);
}

static bool describe_matmul(const struct cublaslt_gemm *gemm, struct matmul *matmul, int64_t rows,
                            struct failure *failure) {
  const int64_t n = gemm->n, k = gemm->k;
  const bool integers = gemm->route == GROUPED_INT8;
  return TRY_LT(&lt, failure, MatmulDescCreate, &matmul->desc,
                integers ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F,
                integers ? CUDA_R_32I : CUDA_R_32F) &&
         set_mode(matmul, CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T, failure) &&
         set_mode(matmul, CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_N, failure) &&
         (!matmul->a_scales || describe_scales(matmul, failure)) &&
         describe_matrix(&matmul->a_layout, gemm->operand_type, k, n, failure) &&
         describe_matrix(&matmul->b_layout, gemm->operand_type, k, rows, failure) &&
         describe_matrix(&matmul->product_layout, gemm->product_type, n, rows, failure);
}

static bool choose_algorithm(struct matmul *matmul, struct failure *failure) {
  int found = 0;
  if (!TRY_LT(&lt, failure, MatmulAlgoGetHeuristic, lt.handle, matmul->desc, matmul->a_layout,
              matmul->b_layout, matmul->product_layout, matmul->product_layout, lt.preference, 1,
              &matmul->heuristic, &found))
    return false;
  return found > 0 || FAIL(failure, "cublasLtMatmulAlgoGetHeuristic found no algorithm");
}

/* The heuristics assume 256 bytes. On the FP32 route n and k may be odd, so a segment's input and
 * product are aligned only as far as its first slot makes them. */
static bool declare_alignment(enum cublaslt_route route, struct failure *failure) {
  const cublasLtMatmulPreferenceAttributes_t matrices[] = {
      CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
      CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
  const uint32_t bytes = route == DEQUANTIZED_FP32 ? SLOT_ALIGNMENT * sizeof(float) : 256;
  for (int i = 0; i < LENGTH_OF(matrices); i++)
    if (!TRY_LT(&lt, failure, MatmulPreferenceSetAttribute, lt.preference, matrices[i], &bytes,
                sizeof bytes))
      return false;
  return true;
}

static bool plan_matmuls(struct cublaslt_gemm *gemm, struct failure *failure) {
  const struct placement *placement = gemm->problem->placement;
  if (!declare_alignment(gemm->route, failure))
    return false;
  for (int64_t i = 0; i < placement->segment_count; i++)
    if (!describe_matmul(gemm, &gemm->matmuls[i], slots_of(&placement->segments[i]), failure) ||
        !choose_algorithm(&gemm->matmuls[i], failure))
      return false;
  return true;
}

/* The launch_ functions compute the product of segment `i`. */
static bool launch_once(const struct cublaslt_gemm *gemm, int64_t i, struct failure *failure) {
  const struct matmul *matmul = &gemm->matmuls[i];
  const float float_one = 1;
  const int32_t integer_one = 1, zero = 0; /* Zero has the same bits in both types. */
  const void *one = gemm->route == GROUPED_INT8 ? (const void *)&integer_one : &float_one;
  return TRY_LT(&lt, failure, Matmul, lt.handle, matmul->desc, one, matmul->a, matmul->a_layout,
                matmul->b, matmul->b_layout, &zero, matmul->product, matmul->product_layout,
                matmul->product, matmul->product_layout, &matmul->heuristic.algo, gemm->workspace,
                LT_WORKSPACE_BYTES, gemm->problem->device->stream);
}

static bool launch_dequantized(const struct cublaslt_gemm *gemm, int64_t i,
                               struct failure *failure) {
  const struct problem *problem = gemm->problem;
  dequantize_expert(problem, problem->placement->segments[i].expert, gemm->dequantized_expert);
  return launch_once(gemm, i, failure);
}

static bool launch_grouped(const struct cublaslt_gemm *gemm, int64_t i, struct failure *failure) {
  const struct problem *problem = gemm->problem;
  const struct segment *segment = &problem->placement->segments[i];
  for (int64_t col = 0; col < problem->placement->desc.k; col += gemm->groups.k) {
    load_group(problem, &gemm->groups, segment, col);
    if (!launch_once(gemm, i, failure))
      return false;
    add_group(problem, &gemm->groups, segment, col);
  }
  return true;
}

static const struct {
  struct result (*bind)(struct cublaslt_gemm *gemm);
  bool (*launch)(const struct cublaslt_gemm *gemm, int64_t i, struct failure *failure);
} ROUTES[] = {
    [BLOCK_SCALED_FP8] = {bind_block_scaled, launch_once},
    [GROUPED_INT8] = {bind_grouped, launch_grouped},
    [DEQUANTIZED_FP32] = {bind_dequantized, launch_dequantized},
};

static bool launch_matmuls(const struct cublaslt_gemm *gemm, struct failure *failure) {
  for (int64_t i = 0; i < gemm->problem->placement->segment_count; i++)
    if (!ROUTES[gemm->route].launch(gemm, i, failure))
      return false;
  return true;
}

static void destroy_matmul(const struct matmul *matmul) {
  const cublasLtMatrixLayout_t layouts[] = {matmul->a_layout, matmul->b_layout,
                                            matmul->product_layout};
  for (int i = 0; i < 3; i++)
    if (layouts[i])
      lt.MatrixLayoutDestroy(layouts[i]);
  if (matmul->desc)
    lt.MatmulDescDestroy(matmul->desc);
}

static void destroy(struct cublaslt_gemm *gemm) {
  if (!gemm)
    return;
  for (int64_t i = 0; i < gemm->problem->placement->segment_count; i++)
    destroy_matmul(&gemm->matmuls[i]);
  release_pool(&gemm->pool);
  free(gemm->matmuls);
  free(gemm);
}

static struct cublaslt_gemm *multiply(const struct problem *problem, enum cublaslt_route route,
                                      struct result *result, struct failure *failure) {
  struct cublaslt_gemm *gemm = allocate_array(1, sizeof *gemm);
  gemm->problem = problem;
  gemm->route = route;
  gemm->n = problem->placement->desc.n;
  gemm->k = problem->placement->desc.k;
  gemm->pool.device = problem->device;
  gemm->matmuls = allocate_array(problem->placement->segment_count, sizeof *gemm->matmuls);
  gemm->workspace = pool_allocate(&gemm->pool, LT_WORKSPACE_BYTES, 1);
  *result = ROUTES[route].bind(gemm);
  const bool launched = plan_matmuls(gemm, failure) && launch_matmuls(gemm, failure);
  problem->device->finish("cuBLASLt");
  if (launched)
    return gemm;
  destroy(gemm);
  return NULL;
}

static void rerun(const void *gemm) {
  struct failure failure;
  if (!launch_matmuls(gemm, &failure))
    die("%s", failure.text);
}

const struct cublaslt *open_cublaslt(struct failure *failure) {
  static char version[64];
  static const struct cublaslt cublaslt = {version, multiply, rerun, destroy};
  if (*version)
    return &cublaslt;
  if (!load_lt_library(&lt, failure))
    return NULL;
  const size_t number = lt.GetVersion();
  snprintf(version, sizeof version, "%zu.%zu.%zu", number / 10000, number / 100 % 100,
           number % 100);
  return &cublaslt;
}

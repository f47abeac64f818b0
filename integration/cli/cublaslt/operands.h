/* A problem's operands, arranged as cuBLASLt takes them.
 *
 * It is column-major, and multiplies FP8 only as A^T B. So A is an expert's weights (k by n), B is
 * its rows (k by rows), and the product (n by rows) is our row-major output. Rows are padded with
 * zeros to their slots, since it wants a multiple of 4 of them, or of 8 in some releases. */
#ifndef CLI_CUBLASLT_OPERANDS_H
#define CLI_CUBLASLT_OPERANDS_H

#include "trial/problem.h"

enum { LT_DIMENSION_STEP = 16 }; /* With 8-bit operands, n and k are multiples of this. */

struct block_scaled_operands {
  uint8_t *input;       /* [slots, k]. */
  float *input_scales;  /* VEC128_32F: for each segment [groups, its slots]. */
  float *weight_scales; /* BLK128x128_32F: [experts, blocks, groups rounded up to 4]. */
  int64_t scales_per_expert;
};

static inline int64_t slots_of(const struct segment *segment) {
  return round_up(segment->rows, SLOT_ALIGNMENT);
}

struct block_scaled_operands arrange_block_scaled(const struct problem *problem, struct pool *pool);

/* [slots, k] of `type`. */
const char *dequantize_input(const struct problem *problem, moegemm_type type, struct pool *pool);
/* Fills `values`, which is [n, k] of `type`. */
void dequantize_expert(const struct problem *problem, int64_t expert, moegemm_type type,
                       void *values);

/* ---- INT8 (groups.c): an integer GEMM for each expert and scale group, scaled and added in FP32.
 * Each group is copied out and padded, so its operands are dense and aligned in any shape. ---- */

struct group_operands {
  int64_t n, k;      /* Of each GEMM: multiples of 16. Its rows are its segment's slots. */
  uint64_t *weights; /* INT8 [n, k]. */
  uint64_t *input;   /* INT8 [rows, k]. */
  int32_t *sums;     /* [rows, n]. */
  float *output;     /* Of the whole problem, by slot. It starts at zero. */
};

struct group_operands allocate_group_operands(const struct problem *problem, struct pool *pool);

/* Groups start at the multiples of operands->k. These go before and after each one's GEMM. */
void load_group(const struct problem *problem, const struct group_operands *operands,
                const struct segment *segment, int64_t first_col);
void add_group(const struct problem *problem, const struct group_operands *operands,
               const struct segment *segment, int64_t first_col);

#endif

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
  const uint8_t *input;       /* [slots, k]. */
  const float *input_scales;  /* VEC128_32F: for each segment [groups, its slots]. */
  const float *weight_scales; /* BLK128x128_32F: [experts, blocks, groups rounded up to 4]. */
  int64_t scales_per_expert;
};

static inline int64_t slots_of(const struct segment *segment) {
  return round_up(segment->rows, SLOT_ALIGNMENT);
}

struct block_scaled_operands arrange_block_scaled(const struct problem *problem, struct pool *pool);

/* [slots, k]. */
const float *dequantize_input(const struct problem *problem, struct pool *pool);
/* Fills `values`, which is [n, k]. */
void dequantize_expert(const struct problem *problem, int64_t expert, float *values);

#endif

/* An INT8 problem as integer GEMMs, one for each expert and scale group, which are scaled and added
 * in FP32. Each group is copied out and padded, so the GEMM sees dense and aligned operands
 * whatever the shape. */
#ifndef CLI_CUBLASLT_GROUPS_H
#define CLI_CUBLASLT_GROUPS_H

#include "cublaslt/operands.h"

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

/* cuBLASLt as a second reference and a yardstick: its plain GEMM, on each expert that has rows. */
#ifndef CLI_CUBLASLT_CUBLASLT_H
#define CLI_CUBLASLT_CUBLASLT_H

#include "trial/problem.h"

enum cublaslt_route {
  BLOCK_SCALED_FP8,    /* The same FP8 operands, with 1x128 and 128x128 scales. */
  GROUPED_INT8,        /* The same INT8 operands, a scale group at a time. */
  DEQUANTIZED_16_BITS, /* The same 16-bit input, and weights rounded to its type. */
  DEQUANTIZED_FP32     /* For the formats, cards and shapes that those do not serve. */
};

struct cublaslt_gemm;

struct cublaslt {
  const char *version;
  /* Computes the problem once, and says where the result is. NULL on failure. */
  struct cublaslt_gemm *(*multiply)(const struct problem *problem, enum cublaslt_route route,
                                    struct result *result, struct failure *failure);
  /* Launches the calls of a struct cublaslt_gemm again, as the `run` of a struct call. Only for
   * BLOCK_SCALED_FP8. */
  void (*rerun)(const void *gemm);
  /* Frees the result too. NULL is allowed. */
  void (*destroy)(struct cublaslt_gemm *gemm);
};

/* Loads the library at run time, so that the command works without it. NULL on failure. */
const struct cublaslt *open_cublaslt(struct failure *failure);

#endif

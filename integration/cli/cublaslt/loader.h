/* The functions of libcublasLt that the command uses, found with dlopen. */
#ifndef CLI_CUBLASLT_LOADER_H
#define CLI_CUBLASLT_LOADER_H

#include <cublasLt.h>

#include "text/console.h"

#define FOR_EACH_LT_FUNCTION(X)                                                                    \
  X(Create)                                                                                        \
  X(GetVersion)                                                                                    \
  X(GetStatusName)                                                                                 \
  X(MatmulDescCreate)                                                                              \
  X(MatmulDescSetAttribute)                                                                        \
  X(MatmulDescDestroy)                                                                             \
  X(MatrixLayoutCreate)                                                                            \
  X(MatrixLayoutDestroy)                                                                           \
  X(MatmulPreferenceCreate)                                                                        \
  X(MatmulPreferenceSetAttribute)                                                                  \
  X(MatmulAlgoGetHeuristic)                                                                        \
  X(Matmul)

enum { LT_WORKSPACE_BYTES = 32 << 20 }; /* What NVIDIA recommends for Hopper. */

/* It lasts as long as the process. */
extern struct lt_library {
#define DECLARE_POINTER(name) __typeof__(cublasLt##name) *(name);
  FOR_EACH_LT_FUNCTION(DECLARE_POINTER)
#undef DECLARE_POINTER
  cublasLtHandle_t handle;
  cublasLtMatmulPreference_t preference;
} lt;

bool load_lt_library(struct failure *failure);

bool lt_succeeded(const char *function, cublasStatus_t status, struct failure *failure);

/* Calls a function of the library. On failure, names it and its status. */
#define TRY_LT(failure, name, ...) lt_succeeded("cublasLt" #name, lt.name(__VA_ARGS__), failure)

#endif

/* Takes the place of loader.c and gemm.c in a build without cuBLASLt's header. */
#include "cublaslt/cublaslt.h"

const struct cublaslt *open_cublaslt(struct failure *failure) {
  describe_failure(failure, "this command was built without cublasLt.h of CUDA 12.9 or later");
  return NULL;
}

#include "cublaslt/loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define TEXT_OF(token) #token
#define LIBRARY_NAME_OF(major) "libcublasLt.so." TEXT_OF(major)
/* Only the major version of the header is sure to match the types that it declares. */
#define LIBRARY_NAME LIBRARY_NAME_OF(CUBLAS_VER_MAJOR)

struct lt_library lt;

static void *find_library(void) {
  const char *const roots[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
  void *library = dlopen(LIBRARY_NAME, RTLD_LAZY);
  char path[PATH_MAX];
  for (int i = 0; i < LENGTH_OF(roots) && !library; i++)
    if (roots[i] && snprintf(path, sizeof path, "%s/lib64/" LIBRARY_NAME, roots[i]) > 0)
      library = dlopen(path, RTLD_LAZY);
  return library;
}

static bool find_functions(void *library, struct failure *failure) {
#define FIND_FUNCTION(name)                                                                        \
  lt.name = (__typeof__(lt.name))dlsym(library, "cublasLt" #name);                                 \
  if (!lt.name)                                                                                    \
    return FAIL(failure, LIBRARY_NAME " has no cublasLt" #name);
  FOR_EACH_LT_FUNCTION(FIND_FUNCTION)
  return true;
}

bool lt_succeeded(const char *function, cublasStatus_t status, struct failure *failure) {
  return status == CUBLAS_STATUS_SUCCESS ||
         FAIL(failure, "%s returned %s", function, lt.GetStatusName(status));
}

bool load_lt_library(struct failure *failure) {
  void *library = find_library();
  if (!library)
    return FAIL(failure, LIBRARY_NAME " is not on the loader's path, nor under $CUDA_HOME or "
                                      "/usr/local/cuda");
  const uint64_t workspace_bytes = LT_WORKSPACE_BYTES;
  return find_functions(library, failure) && TRY_LT(failure, Create, &lt.handle) &&
         TRY_LT(failure, MatmulPreferenceCreate, &lt.preference) &&
         TRY_LT(failure, MatmulPreferenceSetAttribute, lt.preference,
                CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace_bytes, sizeof workspace_bytes);
}

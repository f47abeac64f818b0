#include "tests/support/backend.h"

#include <stdlib.h>

#if MG_CUDA
#include <cuda_runtime_api.h>
#define ON_GPU(call)                                                                               \
  do {                                                                                             \
    const cudaError_t failure = (call);                                                            \
    cr_assert_eq(failure, cudaSuccess, "%s: %s", #call, cudaGetErrorString(failure));              \
  } while (0)
#else
#define ON_GPU(call) cr_assert_fail("built without CUDA")
#endif

enum { HOPPER = 90 };

const moegemm_api *api(void) {
  return moegemm_get_api(MOEGEMM_API_MAJOR);
}

void need_gpu(void) {
  moegemm_context *context = NULL;
  moegemm_context_info info = {.struct_size = sizeof info};
  if (api()->create_context(NULL, &context, NULL) == MOEGEMM_OK)
    api()->describe_context(context, &info, NULL);
  api()->destroy_context(context, NULL);
  if (info.compute_capability != HOPPER)
    cr_skip_test("no Hopper GPU");
}

static moegemm_context *open_described(moegemm_context_desc desc) {
  desc.struct_size = sizeof desc;
  moegemm_context *context = NULL;
  EXPECT_OK(api()->create_context(&desc, &context, &error));
  return context;
}

moegemm_context *open_context(moegemm_backend backend, int32_t sm_limit) {
  return open_described((moegemm_context_desc){.backend = backend, .sm_limit = sm_limit});
}

moegemm_context *open_model(const char *device, int32_t sm_limit) {
  return open_described((moegemm_context_desc){.modelled_device = device, .sm_limit = sm_limit});
}

void *backend_alloc(moegemm_backend backend, size_t bytes) {
  void *memory = NULL;
  if (backend == MOEGEMM_BACKEND_CPU)
    memory = malloc(bytes);
  else
    ON_GPU(cudaMalloc(&memory, bytes));
  cr_assert_not_null(memory);
  return memory;
}

void backend_free(moegemm_backend backend, void *memory) {
  if (backend == MOEGEMM_BACKEND_CPU)
    free(memory);
  else
    ON_GPU(cudaFree(memory));
}

void backend_copy(moegemm_backend backend, void *to, const void *from, size_t bytes) {
  if (backend == MOEGEMM_BACKEND_CPU) {
    memcpy(to, from, bytes);
    return;
  }
  ON_GPU(cudaDeviceSynchronize());
  ON_GPU(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  ON_GPU(cudaDeviceSynchronize());
}

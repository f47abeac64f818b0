#include "tests/support/backend.h"

#include "tests/support/skip.h"

enum { OLDEST_GPU = 75, HOPPER = 90, SM_LIMITS = 256 };

const moegemm_api *api(void) {
  return moegemm_get_api(MOEGEMM_API_MAJOR);
}

static moegemm_error open_failure;

/* 0 without a GPU, and `open_failure` then says why. */
static int32_t compute_capability(void) {
  static moegemm_context_info info;
  if (!info.struct_size) {
    moegemm_context *context = NULL;
    info.struct_size = sizeof info;
    if (api()->create_context(NULL, &context, &open_failure) == MOEGEMM_OK)
      api()->describe_context(context, &info, NULL);
    api()->destroy_context(context, NULL);
  }
  return info.compute_capability;
}

bool is_hopper(moegemm_backend backend) {
  return backend == MOEGEMM_BACKEND_CUDA && compute_capability() == HOPPER;
}

void need_gpu(void) {
  if (compute_capability() < OLDEST_GPU)
    skip_for_lack_of_gpu(*open_failure.message ? open_failure.message : "the GPU is too old");
}

void need_hopper(void) {
  need_gpu();
  if (!is_hopper(MOEGEMM_BACKEND_CUDA))
    skip_for_lack_of_gpu("no Hopper GPU");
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

const moegemm_context *shared_context(moegemm_backend backend, int32_t sm_limit) {
  static moegemm_context *contexts[2][SM_LIMITS];
  cr_assert_lt(sm_limit, SM_LIMITS);
  if (!contexts[backend][sm_limit])
    contexts[backend][sm_limit] = open_context(backend, sm_limit);
  return contexts[backend][sm_limit];
}

const moegemm_context *hopper_context(moegemm_backend backend, int32_t sm_limit) {
  static moegemm_context *models[SM_LIMITS];
  if (is_hopper(backend))
    return shared_context(backend, sm_limit);
  cr_assert_lt(sm_limit, SM_LIMITS);
  if (!models[sm_limit])
    models[sm_limit] = open_model("h100", sm_limit);
  return models[sm_limit];
}

#include "tests/support/backend.h"

#include "moe/profile.h"
#include "plugin/context.h"
#include "tests/support/skip.h"

#include <stdlib.h>

enum { OLDEST_GPU = 75, AMPERE = 80, HOPPER = 90, SM_LIMITS = 256 };

const moegemm_api *api(void) {
  return moegemm_get_api(MOEGEMM_API_MAJOR);
}

static moegemm_error open_failure;

/* A context on a GPU then plans as on that card, with no more than its shared memory. */
static void imitate_card(moegemm_context *context) {
  const char *card = getenv(IMITATED_CARD);
  if (!card || context->target.is_cpu || context->modelled)
    return;
  const mg_profile real = context->target.profile;
  mg_profile *profile = &context->target.profile;
  cr_assert(mg_named_profile(card, profile), "no card is named %s", card);
  profile->sm_limit = real.sm_limit;
  profile->shared_bytes = mg_min(profile->shared_bytes, real.shared_bytes);
  if (real.compute_capability < HOPPER) /* It cannot start kernels early. */
    profile->compute_capability = mg_min(profile->compute_capability, real.compute_capability);
}

/* 0 without a GPU, and `open_failure` then says why. */
static int32_t compute_capability(void) {
  static moegemm_context_info info;
  if (!info.struct_size) {
    moegemm_context *context = NULL;
    info.struct_size = sizeof info;
    if (api()->create_context(NULL, &context, &open_failure) == MOEGEMM_OK) {
      imitate_card(context);
      api()->describe_context(context, &info, NULL);
    }
    api()->destroy_context(context, NULL);
  }
  return info.compute_capability;
}

bool is_hopper(moegemm_backend backend) {
  return backend == MOEGEMM_BACKEND_CUDA && compute_capability() == HOPPER;
}

bool has_tensor_cores(moegemm_backend backend) {
  return backend == MOEGEMM_BACKEND_CUDA && compute_capability() >= AMPERE;
}

void need_gpu(void) {
  if (compute_capability() < OLDEST_GPU)
    skip_for_lack_of_gpu(*open_failure.message ? open_failure.message : "the GPU is too old");
}

void need_ampere(void) {
  need_gpu();
  if (!has_tensor_cores(MOEGEMM_BACKEND_CUDA))
    skip_for_lack_of_gpu("the GPU is older than Ampere");
}

void need_hopper(void) {
  need_gpu();
  if (!is_hopper(MOEGEMM_BACKEND_CUDA))
    cr_skip_test("the GPU is not a Hopper");
}

static moegemm_context *open_described(moegemm_context_desc desc) {
  desc.struct_size = sizeof desc;
  moegemm_context *context = NULL;
  EXPECT_OK(api()->create_context(&desc, &context, &error));
  imitate_card(context);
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

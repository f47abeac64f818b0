#include "plugin/context.h"

#include "plugin/error.h"
#include "plugin/structs.h"

#include <stdio.h>
#include <stdlib.h>

static moegemm_status find_profile(const moegemm_context_desc *desc, moegemm_context *context,
                                   moegemm_error *error) {
  if (desc->modelled_device) {
    if (desc->backend != MOEGEMM_BACKEND_CUDA)
      return mg_fail(error, MOEGEMM_INVALID, "modelled_device is set, but backend is not CUDA");
    if (!mg_named_profile(desc->modelled_device, &context->target.profile))
      return mg_fail(error, MOEGEMM_INVALID,
                     "modelled_device is \"%.64s\"; allowed: " MG_PROFILE_NAMES,
                     desc->modelled_device);
  } else if (desc->backend == MOEGEMM_BACKEND_CUDA) {
    MG_TRY(mg_cuda_status(mg_device_open(&context->target.device), MOEGEMM_NO_DEVICE, error));
    context->target.profile = mg_device_profile(&context->target.device);
    MG_TRY(mg_run_status(mg_target_load_stages(&context->target), error));
  } else {
    context->target.profile = mg_cpu_profile();
  }
  context->target.profile.sm_limit = desc->sm_limit;
  return MOEGEMM_OK;
}

moegemm_status mg_create_context(const moegemm_context_desc *desc, moegemm_context **context,
                                 moegemm_error *error) {
  MG_REQUIRE(context);
  *context = NULL;
  moegemm_context_desc known = {0};
  if (desc)
    MG_TRY(mg_read_struct(&mg_context_desc_struct, desc, &known, error));
  MG_TRY(mg_check_range("backend", known.backend, 0, MOEGEMM_BACKEND_CPU, error));
  MG_TRY(mg_check_range("sm_limit", known.sm_limit, 0, INT32_MAX, error));

  moegemm_context made = {.target.is_cpu = known.backend == MOEGEMM_BACKEND_CPU,
                          .modelled = known.modelled_device != NULL};
  MG_TRY(find_profile(&known, &made, error));
  *context = malloc(sizeof made);
  if (!*context)
    return mg_fail(error, MOEGEMM_OUT_OF_MEMORY, "there is no host memory for a context");
  **context = made;
  return mg_succeed(error);
}

moegemm_status mg_destroy_context(moegemm_context *context, moegemm_error *error) {
  if (context)
    mg_tuning_free(&context->tuning);
  free(context);
  return mg_succeed(error);
}

moegemm_status mg_describe_context(const moegemm_context *context, moegemm_context_info *info,
                                   moegemm_error *error) {
  MG_REQUIRE(context);
  const mg_profile *profile = &context->target.profile;
  moegemm_context_info facts = {.backend = context->target.is_cpu ? MOEGEMM_BACKEND_CPU
                                                                  : MOEGEMM_BACKEND_CUDA,
                                .compute_capability = profile->compute_capability,
                                .sm_count = profile->sm_count,
                                .usable_sms = mg_usable_sms(profile),
                                .memory_gbps = profile->memory_gbps,
                                .fp8_tflops = profile->fp8_tflops,
                                .launch_us = profile->launch_us};
  (void)snprintf(facts.device_name, sizeof facts.device_name, "%s", profile->device_name);
  (void)snprintf(facts.profile, sizeof facts.profile, "%s", profile->name);
  return mg_write_struct(&mg_context_info_struct, &facts, info, error);
}

moegemm_status mg_require_device(const moegemm_context *context, const char *what,
                                 moegemm_error *error) {
  if (context->modelled)
    return mg_fail(error, MOEGEMM_NO_DEVICE, "a context with a modelled_device %s", what);
  return MOEGEMM_OK;
}

moegemm_status mg_load_tuning(moegemm_context *context, const char *path, moegemm_error *error) {
  MG_REQUIRE(context);
  MG_REQUIRE(path);
  mg_reason why;
  if (!mg_tuning_load(&context->tuning, path, &context->target.profile, &why))
    return mg_fail(error, MOEGEMM_BAD_FILE, "tuning cache %.200s was not loaded: %s", path,
                   why.text);
  return mg_succeed(error);
}

#include "host.h"

const moegemm_api *open_library(void) {
  const moegemm_api *api = moegemm_get_api(MOEGEMM_API_MAJOR);
  if (!api)
    die("the library does not offer version %d of the API", MOEGEMM_API_MAJOR);
  return api;
}

moegemm_gemm_desc probe_problem(void) {
  return (moegemm_gemm_desc){
      .struct_size = sizeof(moegemm_gemm_desc), .experts = 8, .n = 256, .k = 256, .max_rows = 128};
}

enum support support_of_gemm(const struct host *host, const moegemm_gemm_desc *desc,
                             moegemm_error *error) {
  moegemm_gemm_info info = {.struct_size = sizeof info};
  if (host->api->query_gemm(host->context, desc, &info, error))
    return UNSUPPORTED;
  return info.portable ? PORTABLE_KERNEL : OWN_KERNEL;
}

enum support support_of_layer(const struct host *host, const moegemm_layer_desc *desc) {
  moegemm_layer_info info = {.struct_size = sizeof info};
  if (host->api->query_layer(host->context, desc, &info, NULL))
    return UNSUPPORTED;
  return info.portable ? PORTABLE_KERNEL : OWN_KERNEL;
}

static bool open_context(struct host *host, moegemm_backend backend, moegemm_error *error) {
  const moegemm_context_desc desc = {
      .struct_size = sizeof desc,
      .backend = backend,
      .sm_limit = (int32_t)host->options->sm_limit,
      .modelled_device = modelled_device(host->options),
  };
  host->info = (moegemm_context_info){.struct_size = sizeof host->info};
  return host->api->create_context(&desc, &host->context, error) == MOEGEMM_OK &&
         host->api->describe_context(host->context, &host->info, error) == MOEGEMM_OK;
}

static bool open_requested_context(struct host *host, moegemm_error *error) {
  if (host->options->backend != NOT_GIVEN)
    return open_context(host, host->options->backend, error);
  if (modelled_device(host->options))
    return open_context(host, MOEGEMM_BACKEND_CUDA, error);
  const moegemm_gemm_desc probe = probe_problem();
  if (open_context(host, MOEGEMM_BACKEND_CUDA, error) &&
      support_of_gemm(host, &probe, error) != UNSUPPORTED)
    return true;
  note("using the CPU backend (%s)", error->message);
  close_host(host);
  return open_context(host, MOEGEMM_BACKEND_CPU, error);
}

bool open_host(struct host *host, const struct options *options, struct failure *failure) {
  *host = (struct host){.options = options, .api = open_library()};
  moegemm_error error;
  if (!open_requested_context(host, &error))
    return FAIL(failure, "%s", error.message);

  if (!modelled_device(options)) {
    host->device = on_gpu(host) ? open_cuda_device() : open_cpu_device();
    if (!host->device)
      return FAIL(failure, "this command was built without CUDA; use --backend cpu");
  }
  /* The tuner measures the heuristics, which an earlier cache would override. */
  if (options->cache && options->command != TUNE &&
      host->api->load_tuning(host->context, options->cache, &error) != MOEGEMM_OK)
    note("the heuristics serve, since the cache cannot be used: %s", error.message);
  return true;
}

void close_host(struct host *host) {
  if (host->context)
    host->api->destroy_context(host->context, NULL);
  host->context = NULL;
}

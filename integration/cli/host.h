/* The library, with a context on the backend that the options ask for. */
#ifndef CLI_HOST_H
#define CLI_HOST_H

#include "device/device.h"
#include "options.h"

struct host {
  const struct options *options;
  const moegemm_api *api;
  moegemm_context *context;
  moegemm_context_info info;
  const struct device *device; /* NULL for a modelled card. */
};

const moegemm_api *open_library(void);

/* Says so if it turns to the CPU, or cannot use the tuning cache. */
bool open_host(struct host *host, const struct options *options, struct failure *failure);
void close_host(struct host *host);

static inline bool on_gpu(const struct host *host) {
  return host->info.backend == MOEGEMM_BACKEND_CUDA;
}

/* A small problem that any usable backend runs. Vary it to learn what else one supports. */
moegemm_gemm_desc probe_problem(void);

enum support { UNSUPPORTED, PORTABLE_KERNEL, OWN_KERNEL };
enum support support_of_gemm(const struct host *host, const moegemm_gemm_desc *desc,
                             moegemm_error *error);
enum support support_of_layer(const struct host *host, const moegemm_layer_desc *desc);

#endif

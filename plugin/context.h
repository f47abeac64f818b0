/* Contexts: a device, its profile and its tuning cache. */
#ifndef MG_PLUGIN_CONTEXT_H
#define MG_PLUGIN_CONTEXT_H

#include "kernels/target.h"
#include "moe/tuning.h"

#include <moegemm.h>

struct moegemm_context {
  mg_target target;
  bool modelled; /* It has a profile, but no device. */
  mg_tuning tuning;
};

moegemm_status mg_create_context(const moegemm_context_desc *desc, moegemm_context **context,
                                 moegemm_error *error);
moegemm_status mg_destroy_context(moegemm_context *context, moegemm_error *error);
moegemm_status mg_describe_context(const moegemm_context *context, moegemm_context_info *info,
                                   moegemm_error *error);
moegemm_status mg_load_tuning(moegemm_context *context, const char *path, moegemm_error *error);

/* Fails unless the context can run kernels. `what` completes "A modelled context ...". */
moegemm_status mg_require_device(const moegemm_context *context, const char *what,
                                 moegemm_error *error);

#endif

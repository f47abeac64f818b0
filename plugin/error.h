/* Statuses and their messages. */
#ifndef MG_PLUGIN_ERROR_H
#define MG_PLUGIN_ERROR_H

#include "kernels/cuda/device.h"

#include <moegemm.h>

/* `error` may be NULL, here and throughout the plugin. */
__attribute__((format(printf, 2, 3))) void mg_describe(moegemm_error *error, const char *format,
                                                       ...);

/* For `return mg_fail(error, status, ...)`. A macro, so that compilers see which status it is. */
#define mg_fail(error, status, ...) (mg_describe(error, __VA_ARGS__), (moegemm_status)(status))

/* Leaves the calling function if `call` does not succeed. */
#define MG_TRY(call)                                                                               \
  do {                                                                                             \
    const moegemm_status tried = (call);                                                           \
    if (tried != MOEGEMM_OK)                                                                       \
      return tried;                                                                                \
  } while (0)

/* Leaves the calling function, which has an `error`, if the argument `pointer` is NULL. */
#define MG_REQUIRE(pointer)                                                                        \
  do {                                                                                             \
    if (!(pointer))                                                                                \
      return mg_fail(error, MOEGEMM_INVALID, "%s is NULL", #pointer);                              \
  } while (0)

moegemm_status mg_succeed(moegemm_error *error);

/* Succeeds if `result` does, and fails with `status` otherwise. */
moegemm_status mg_cuda_status(mg_cuda_result result, moegemm_status status, moegemm_error *error);

/* The same, for work on a device that is open. */
moegemm_status mg_run_status(mg_cuda_result result, moegemm_error *error);

moegemm_status mg_check_range(const char *field, int64_t value, int64_t low, int64_t high,
                              moegemm_error *error);

#endif

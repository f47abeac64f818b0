#include "plugin/error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void mg_describe(moegemm_error *error, const char *format, ...) {
  if (!error)
    return;
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
}

moegemm_status mg_succeed(moegemm_error *error) {
  if (error)
    error->message[0] = '\0';
  return MOEGEMM_OK;
}

moegemm_status mg_cuda_status(mg_cuda_result result, moegemm_status status, moegemm_error *error) {
  if (!result.call)
    return mg_succeed(error);
  return mg_fail(error, status, "%s%s failed: %s",
                 status == MOEGEMM_NO_DEVICE ? "no usable GPU: " : "", result.call, result.cause);
}

moegemm_status mg_run_status(mg_cuda_result result, moegemm_error *error) {
  return mg_cuda_status(result, MOEGEMM_CUDA_FAILURE, error);
}

moegemm_status mg_check_range(const char *field, int64_t value, int64_t low, int64_t high,
                              moegemm_error *error) {
  if (value >= low && value <= high)
    return MOEGEMM_OK;
  return mg_fail(error, MOEGEMM_INVALID, "%s is %" PRId64 "; allowed: %" PRId64 " to %" PRId64,
                 field, value, low, high);
}

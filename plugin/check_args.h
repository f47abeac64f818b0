/* Checks the buffers and strides of a call, and fills in their defaults. */
#ifndef MG_PLUGIN_CHECK_ARGS_H
#define MG_PLUGIN_CHECK_ARGS_H

#include "kernels/segments.h"
#include "plugin/context.h"
#include "scales/quantize.h"

enum { MG_ALIGNMENT_BYTES = 16 }; /* TMA's. The CPU backend asks the same, to find faults early. */

/* Checks that the field of `args` is a buffer on `target`. Needs all three, and `error`, in scope.
 */
#define MG_CHECK_BUFFER(field, alignment_bytes)                                                    \
  MG_TRY(mg_check_buffer(target, #field, args->field, alignment_bytes, error))

moegemm_status mg_check_buffer(const mg_target *target, const char *field, const void *pointer,
                               int32_t alignment_bytes, moegemm_error *error);

/* `status` may be NULL. */
moegemm_status mg_check_scratch(const mg_target *target, const void *workspace, int64_t bytes,
                                int64_t needed_bytes, const uint32_t *status, moegemm_error *error);

/* Checks the row stride of a [rows, cols] matrix. Zero becomes `cols`. */
moegemm_status mg_resolve_stride(const char *field, int64_t *stride, int32_t rows, int32_t cols,
                                 mg_type type, moegemm_error *error);

/* The scales of the rows of `routing`, which have `k` columns. */
moegemm_status mg_resolve_input_scales(const char *field, const void *data, moegemm_strides given,
                                       const mg_routing *routing, int32_t k, mg_scales *scales,
                                       moegemm_error *error);

/* The scales of [experts, n, k] weights. */
moegemm_status mg_resolve_weight_scales(const char *field, const void *data, moegemm_strides given,
                                        int32_t experts, int32_t n, int32_t k, mg_scales *scales,
                                        moegemm_error *error);

#endif

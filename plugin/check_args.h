/* Checks the buffers and strides of a call, and fills in their defaults. */
#ifndef MG_PLUGIN_CHECK_ARGS_H
#define MG_PLUGIN_CHECK_ARGS_H

#include "plugin/context.h"
#include "scales/quantize.h"

enum { MG_ALIGNMENT_BYTES = 16 }; /* TMA's. The CPU backend asks the same, to find faults early. */

/* Of the operands of a GEMM. Shapes that TMA cannot take anyway are free of its demands. */
int32_t mg_operand_alignment(const mg_problem *problem);

/* Checks that the field of `args` is a buffer on `target`. Needs all three, and `error`, in scope.
 */
#define MG_CHECK_BUFFER(field, alignment_bytes)                                                    \
  MG_TRY(mg_check_buffer(target, #field, args->field, alignment_bytes, error))

/* As MG_CHECK_BUFFER, for a field that may be NULL, and for one that must be. */
#define MG_CHECK_OPTIONAL(field, alignment_bytes)                                                  \
  MG_TRY(args->field ? mg_check_buffer(target, #field, args->field, alignment_bytes, error)        \
                     : MOEGEMM_OK)
#define MG_CHECK_ABSENT(field, layer)                                                              \
  MG_TRY(args->field                                                                               \
             ? mg_fail(error, MOEGEMM_INVALID, "%s is set, but %s has none", #field, layer)        \
             : MOEGEMM_OK)

moegemm_status mg_check_buffer(const mg_target *target, const char *field, const void *pointer,
                               int32_t alignment_bytes, moegemm_error *error);

/* `status` may be NULL. */
moegemm_status mg_check_scratch(const mg_target *target, const void *workspace, int64_t bytes,
                                int64_t needed_bytes, const uint32_t *status, moegemm_error *error);

/* Checks the row stride of a [rows, cols] matrix. Zero becomes `cols`. */
moegemm_status mg_resolve_stride(const char *field, int64_t *stride, int32_t rows, int32_t cols,
                                 mg_type type, int32_t alignment_bytes, moegemm_error *error);

/* The scales of the rows of `routing`, which have `k` columns. */
moegemm_status mg_resolve_input_scales(const char *field, const void *data, moegemm_strides given,
                                       mg_grouping grouping, const mg_routing *routing, int32_t k,
                                       mg_scales *scales, moegemm_error *error);

/* A GEMM's weights as a call gives them, with the names of their fields. */
typedef struct {
  const char *names[3];
  const void *data;
  const void *scales;
  moegemm_strides scale_strides;
} mg_weight_args;

#define MG_WEIGHT_ARGS(data, scales, strides)                                                      \
  ((mg_weight_args){{#data, #scales, #strides}, args->data, args->scales, args->strides})

/* Checks them, and puts them in `gemm`, which has its experts, n and k. */
moegemm_status mg_take_weights(const mg_target *target, mg_weight_args given,
                               const mg_formats *formats, int32_t alignment_bytes, mg_gemm *gemm,
                               moegemm_error *error);

#endif

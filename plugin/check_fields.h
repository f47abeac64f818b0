/* Checks of the fields that several descriptions have. */
#ifndef MG_PLUGIN_CHECK_FIELDS_H
#define MG_PLUGIN_CHECK_FIELDS_H

#include "moe/config.h"
#include "scales/numbers.h"

#include <moegemm.h>

/* No tensor has as many elements. It bounds TMA's strides, and keeps tile counts within 31 bits. */
#define MG_MAX_ELEMENTS (INT64_C(1) << 40)

/* Sets of types. */
#define MG_ONLY(type) (1U << (type))
#define MG_16_BIT_TYPES (MG_ONLY(MG_BF16) | MG_ONLY(MG_FP16))
#define MG_FLOAT_TYPES (MG_16_BIT_TYPES | MG_ONLY(MG_FP32))

/* The fields that say how weights and scales are stored, from any description that has them. */
typedef struct {
  moegemm_type weight_type;
  moegemm_type input_scale_type;
  moegemm_type weight_scale_type;
  int32_t input_group;
  int32_t weight_block_n;
  int32_t weight_block_k;
} mg_format_fields;

#define MG_FORMAT_FIELDS(desc)                                                                     \
  ((mg_format_fields){(desc)->weight_type, (desc)->input_scale_type, (desc)->weight_scale_type,    \
                      (desc)->input_group, (desc)->weight_block_n, (desc)->weight_block_k})

moegemm_status mg_check_formats(mg_format_fields fields, moegemm_error *error);

moegemm_status mg_check_dimension(const char *field, int64_t value, int64_t most,
                                  moegemm_error *error);

/* The default passes these two. */
moegemm_status mg_check_type(const char *field, moegemm_type type, unsigned supported,
                             moegemm_error *error);
moegemm_status mg_check_group(const char *field, int32_t size, int32_t supported,
                              moegemm_error *error);

moegemm_status mg_check_config(const char *field, const char *text, mg_config *pins,
                               moegemm_error *error);

/* For a type that has been checked. */
mg_type mg_type_or(moegemm_type type, mg_type usual);

/* A hint that has been checked, brought within 1 and `most_rows`. */
int32_t mg_expected_rows(int64_t hint, int32_t most_rows);

#endif

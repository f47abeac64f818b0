/* Checks of the fields that several descriptions have. */
#ifndef MG_PLUGIN_CHECK_FIELDS_H
#define MG_PLUGIN_CHECK_FIELDS_H

#include "moe/config.h"
#include "scales/format.h"
#include "scales/quantize.h"

#include <moegemm.h>

/* No tensor has as many elements. It bounds TMA's strides, and keeps tile counts within 31 bits. */
#define MG_MAX_ELEMENTS (INT64_C(1) << 40)

/* Sets of types. */
#define MG_ONLY(type) (1U << (type))
#define MG_16_BIT_TYPES (MG_ONLY(MG_BF16) | MG_ONLY(MG_FP16))
#define MG_FLOAT_TYPES (MG_16_BIT_TYPES | MG_ONLY(MG_FP32))
#define MG_8_BIT_TYPES (MG_ONLY(MG_E4M3) | MG_ONLY(MG_INT8))

enum { MG_VECTOR_STEP = 16 }; /* Layers and the quantizer take rows in multiples of this. */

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

/* `formats->input` becomes the quantized type that these weights take, or MG_NO_TYPE. */
moegemm_status mg_check_formats(mg_format_fields fields, mg_formats *formats, moegemm_error *error);

/* The type and the group of the scales of a packed format's checkpoint. */
moegemm_status mg_check_packed_scales(const mg_weight_format *format, const char *type_field,
                                      moegemm_type type, const char *group_field, int32_t group,
                                      mg_grouping *scales, moegemm_error *error);

/* A field that is `step` times something, up to `most`. */
moegemm_status mg_check_dimension(const char *field, int64_t value, int32_t step, int64_t most,
                                  moegemm_error *error);

/* What the columns of such weights must be a multiple of. */
int32_t mg_column_step(mg_type weights);

moegemm_status mg_check_weight_shape(int64_t experts, int64_t n, int64_t k, mg_type weights,
                                     moegemm_error *error);

/* The default passes. */
moegemm_status mg_check_type(const char *field, moegemm_type type, unsigned supported,
                             moegemm_error *error);

/* For the groups that the quantizer has. It is left to the caller to give a scale per tensor. */
moegemm_status mg_check_quantizer(const char *group_field, int32_t group,
                                  moegemm_scale_rounding rounding, mg_type type, mg_quantizer *rule,
                                  moegemm_error *error);

/* A field that a request does not use must be zero, so that none is silently ignored. */
moegemm_status mg_check_unused(const char *field, double value, const char *by,
                               moegemm_error *error);

moegemm_status mg_check_config(const char *field, const char *text, mg_config *pins,
                               moegemm_error *error);

/* For a type that has been checked. */
mg_type mg_type_or(moegemm_type type, mg_type usual);

/* A hint that has been checked, brought within 1 and `most_rows`. */
int32_t mg_expected_rows(int64_t hint, int32_t most_rows);

#endif

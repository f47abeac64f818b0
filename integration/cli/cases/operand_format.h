/* How inputs and weights are quantized. Every case of a run has the same format. */
#ifndef CLI_CASES_OPERAND_FORMAT_H
#define CLI_CASES_OPERAND_FORMAT_H

#include <moegemm.h>

#include "text/words.h"

enum { USUAL_GROUP = 128 }; /* The default of input groups, and of both sides of weight blocks. */

/* Groups and blocks are as in moegemm_gemm_desc, but MXFP4's 1x32 and E8M0 are spelled out. */
struct operand_format {
  moegemm_type weight_type, input_scale_type, weight_scale_type;
  int32_t input_group, weight_block_n, weight_block_k;
  int64_t outlier_period; /* See jobs/outliers.h. */
};

extern const struct choice WEIGHT_TYPES[];
extern const struct choice SCALE_TYPES[];
extern const struct choice INPUT_SCALE_TYPES[]; /* All but FP16. */

/* Sets the group and the block from their texts, which may be NULL, gives every other zero its
 * default, and refuses parts that do not go together. */
bool complete_format(struct operand_format *format, const char *input_group,
                     const char *weight_block, struct failure *failure);

static inline moegemm_type input_type_for(moegemm_type weight_type) {
  return weight_type == MOEGEMM_TYPE_INT8 ? MOEGEMM_TYPE_INT8 : MOEGEMM_TYPE_E4M3;
}

/* Tells the library of a format, in a moegemm_gemm_desc or a moegemm_layer_desc. */
#define DESCRIBE_FORMAT(format, desc)                                                              \
  do {                                                                                             \
    const bool packed = (format)->weight_type == MOEGEMM_TYPE_MXFP4;                               \
    (desc)->input_scale_type = (format)->input_scale_type;                                         \
    (desc)->input_group = (format)->input_group;                                                   \
    (desc)->weight_type = (format)->weight_type;                                                   \
    (desc)->weight_scale_type = packed ? 0 : (format)->weight_scale_type;                          \
    (desc)->weight_block_n = packed ? 0 : (format)->weight_block_n;                                \
    (desc)->weight_block_k = packed ? 0 : (format)->weight_block_k;                                \
  } while (false)

/* As the options take them. */
struct size_text {
  char text[32];
};
struct size_text spell_input_group(const struct operand_format *format);
struct size_text spell_weight_block(const struct operand_format *format);

#endif

/* How inputs and weights are quantized. Every case of a run has the same format. */
#ifndef CLI_CASES_OPERAND_FORMAT_H
#define CLI_CASES_OPERAND_FORMAT_H

#include "reference/numbers.h"
#include "text/words.h"

enum { USUAL_GROUP = 128 }; /* The default of input groups, and of both sides of weight blocks. */
enum { PACKED_K_STEP = 32 };

/* From NVFP4 on, inputs usually have 16 bits. */
enum weights { FP8 = 1, MXFP4, INT8, NVFP4, INT4, UINT4, MXFP8 };

/* As in moegemm_gemm_desc, but the blocks and scales of packed weights are spelled out. */
struct operand_format {
  int32_t weights; /* Its enum, which decides weight_type. */
  int32_t weight_block_n, weight_block_k;
  moegemm_type input_type, weight_type, input_scale_type, weight_scale_type;
  int32_t input_group;
  int64_t outlier_period; /* See jobs/outliers.h. */
};

extern const struct choice WEIGHTS[], TYPES[];

/* Sets the group and the block from their texts, which may be NULL, gives every other zero its
 * default, and refuses parts that do not go together. With `quantizes`, inputs default to 8 bits if
 * the weights take those. */
bool complete_format(struct operand_format *format, const char *input_group,
                     const char *weight_block, bool quantizes, struct failure *failure);

/* Whether the weights have only one block and one type of scales. */
bool has_fixed_scales(const struct operand_format *format);

static inline bool has_narrow_input_scales(const struct operand_format *format) {
  return format->input_scale_type && format->input_scale_type != MOEGEMM_TYPE_FP32;
}

/* Tells the library of a format, in a moegemm_gemm_desc or a moegemm_layer_desc. */
#define DESCRIBE_FORMAT(format, desc)                                                              \
  do {                                                                                             \
    const moegemm_type type = (desc)->weight_type = (format)->weight_type;                         \
    (desc)->input_scale_type = (format)->input_scale_type;                                         \
    (desc)->input_group = (format)->input_group;                                                   \
    (desc)->weight_scale_type = has_e2m1_codes(type) ? 0 : (format)->weight_scale_type;            \
    (desc)->weight_block_n = has_4_bits(type) ? 0 : (format)->weight_block_n;                      \
    (desc)->weight_block_k = has_e2m1_codes(type) ? 0 : (format)->weight_block_k;                  \
  } while (false)

/* As the options take them. */
struct size_text {
  char text[32];
};
struct size_text spell_input_group(const struct operand_format *format);
struct size_text spell_weight_block(const struct operand_format *format);

#endif

#include "cases/operand_format.h"

#include <stdio.h>

#include "reference/numbers.h"

enum { GROUP_STEP = 16 }; /* Along k, groups and blocks are multiples of this. */

const struct choice WEIGHT_TYPES[] = {{"fp8", MOEGEMM_TYPE_E4M3},
                                      {"mxfp4", MOEGEMM_TYPE_MXFP4},
                                      {"int8", MOEGEMM_TYPE_INT8},
                                      {NULL, 0}};
const struct choice INPUT_SCALE_TYPES[] = {{"fp32", MOEGEMM_TYPE_FP32},
                                           {"bf16", MOEGEMM_TYPE_BF16},
                                           {"e8m0", MOEGEMM_TYPE_E8M0},
                                           {NULL, 0}};
const struct choice SCALE_TYPES[] = {{"fp32", MOEGEMM_TYPE_FP32},
                                     {"bf16", MOEGEMM_TYPE_BF16},
                                     {"fp16", MOEGEMM_TYPE_FP16},
                                     {"e8m0", MOEGEMM_TYPE_E8M0},
                                     {NULL, 0}};
static const struct choice NAMED_GROUPS[] = {
    {"token", MOEGEMM_WHOLE}, {"tensor", MOEGEMM_PER_TENSOR}, {NULL, 0}};
/* By their rows. They span all of k. */
static const struct choice NAMED_BLOCKS[] = {{"channel", 1}, {"expert", MOEGEMM_WHOLE}, {NULL, 0}};

static bool read_size(const char *text, int64_t step, int32_t *size) {
  struct failure ignored;
  int64_t value;
  if (!parse_integer("", text, (struct range){step, MOEGEMM_MAX_DIMENSION}, &value, &ignored))
    return false;
  *size = (int32_t)value;
  return value % step == 0;
}

static bool parse_input_group(const char *text, struct operand_format *format,
                              struct failure *failure) {
  return parse_choice("", text, NAMED_GROUPS, &format->input_group, failure) ||
         read_size(text, GROUP_STEP, &format->input_group) ||
         FAIL(failure,
              "--input-group is \"%.40s\"; it must be token, tensor or a multiple of %d up to %d",
              text, GROUP_STEP, MOEGEMM_MAX_DIMENSION);
}

static bool parse_weight_block(const char *text, struct operand_format *format,
                               struct failure *failure) {
  format->weight_block_k = MOEGEMM_WHOLE;
  if (parse_choice("", text, NAMED_BLOCKS, &format->weight_block_n, failure))
    return true;
  struct size_text rows;
  const size_t length = strcspn(text, "xX");
  snprintf(rows.text, sizeof rows.text, "%.*s", (int)length, text);
  if (length < sizeof rows.text && text[length] &&
      read_size(rows.text, 1, &format->weight_block_n) &&
      read_size(text + length + 1, GROUP_STEP, &format->weight_block_k))
    return true;
  return FAIL(failure,
              "--weight-block is \"%.40s\"; it must be channel, expert, or ROWSxCOLS such as "
              "128x128, with COLS a multiple of %d and both at most %d",
              text, GROUP_STEP, MOEGEMM_MAX_DIMENSION);
}

static void set_default(int32_t *field, int32_t value) {
  if (*field == 0)
    *field = value;
}

static bool check_format(const struct operand_format *format, struct failure *failure) {
  if (format->weight_type != MOEGEMM_TYPE_MXFP4)
    return format->outlier_period == 0 || FAIL(failure, "--outliers needs --weights mxfp4");
  if (format->weight_block_n != 1 || format->weight_block_k != MXFP4_GROUP)
    return FAIL(failure, "--weight-block is %s, but the blocks of MXFP4 are always 1x%d",
                spell_weight_block(format).text, MXFP4_GROUP);
  if (format->weight_scale_type != MOEGEMM_TYPE_E8M0)
    return FAIL(failure, "--weight-scales is %s, but the scales of MXFP4 are always e8m0",
                word_for(SCALE_TYPES, format->weight_scale_type));
  if (format->outlier_period != 0 && format->input_group == MOEGEMM_PER_TENSOR)
    return FAIL(failure, "--outliers cannot go with --input-group tensor: one scale cannot span "
                         "ordinary tokens and those that probe the outliers");
  return true;
}

bool complete_format(struct operand_format *format, const char *input_group,
                     const char *weight_block, struct failure *failure) {
  if ((input_group && !parse_input_group(input_group, format, failure)) ||
      (weight_block && !parse_weight_block(weight_block, format, failure)))
    return false;
  const bool mxfp4 = format->weight_type == MOEGEMM_TYPE_MXFP4;
  set_default(&format->weight_type, MOEGEMM_TYPE_E4M3);
  set_default(&format->input_scale_type, MOEGEMM_TYPE_FP32);
  set_default(&format->weight_scale_type, mxfp4 ? MOEGEMM_TYPE_E8M0 : MOEGEMM_TYPE_FP32);
  set_default(&format->input_group, USUAL_GROUP);
  set_default(&format->weight_block_n, mxfp4 ? 1 : USUAL_GROUP);
  set_default(&format->weight_block_k, mxfp4 ? MXFP4_GROUP : USUAL_GROUP);
  return check_format(format, failure);
}

struct size_text spell_input_group(const struct operand_format *format) {
  struct size_text size;
  if (format->input_group > 0)
    snprintf(size.text, sizeof size.text, "%d", format->input_group);
  else
    snprintf(size.text, sizeof size.text, "%s", word_for(NAMED_GROUPS, format->input_group));
  return size;
}

struct size_text spell_weight_block(const struct operand_format *format) {
  struct size_text size;
  if (format->weight_block_k > 0)
    snprintf(size.text, sizeof size.text, "%dx%d", format->weight_block_n, format->weight_block_k);
  else
    snprintf(size.text, sizeof size.text, "%s", word_for(NAMED_BLOCKS, format->weight_block_n));
  return size;
}

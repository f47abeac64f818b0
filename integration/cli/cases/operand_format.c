#include "cases/operand_format.h"

#include <stdio.h>

enum { GROUP_STEP = 16 }; /* Along k, groups and blocks are multiples of this. */

const struct choice WEIGHTS[] =
    CHOICES({"fp8", FP8}, {"mxfp4", MXFP4}, {"int8", INT8}, {"nvfp4", NVFP4}, {"int4", INT4},
            {"uint4", UINT4}, {"mxfp8", MXFP8});

#define TYPE(name) MOEGEMM_TYPE_##name
const struct choice TYPES[] =
    CHOICES({"e4m3", TYPE(E4M3)}, {"int8", TYPE(INT8)}, {"mxfp4", TYPE(MXFP4)},
            {"nvfp4", TYPE(NVFP4)}, {"int4", TYPE(INT4)}, {"uint4", TYPE(UINT4)},
            {"fp32", TYPE(FP32)}, {"bf16", TYPE(BF16)}, {"fp16", TYPE(FP16)}, {"e8m0", TYPE(E8M0)});

static const struct defaults {
  moegemm_type type, input, input_if_quantized;
  moegemm_type scale_type; /* With 0 it is FP16 for such inputs, and else BF16. */
  int32_t block_n, block_k;
  bool fixed; /* Options cannot change those three. */
} DEFAULTS[] = {
    [FP8] = {TYPE(E4M3), TYPE(E4M3), TYPE(E4M3), TYPE(FP32), 128, 128, false},
    [INT8] = {TYPE(INT8), TYPE(INT8), TYPE(INT8), TYPE(FP32), 128, 128, false},
    [MXFP4] = {TYPE(MXFP4), TYPE(E4M3), TYPE(E4M3), TYPE(E8M0), 1, 32, true},
    [MXFP8] = {TYPE(E4M3), TYPE(BF16), TYPE(E4M3), TYPE(E8M0), 1, 32, true},
    [NVFP4] = {TYPE(NVFP4), TYPE(BF16), TYPE(BF16), TYPE(E4M3), 1, 16, true},
    [INT4] = {TYPE(INT4), TYPE(BF16), TYPE(E4M3), 0, 1, 128, false},
    [UINT4] = {TYPE(UINT4), TYPE(BF16), TYPE(BF16), 0, 1, 128, false},
};

static const struct choice NAMED_GROUPS[] =
    CHOICES({"token", MOEGEMM_WHOLE}, {"tensor", MOEGEMM_PER_TENSOR});
/* By their rows. They span all of k. */
static const struct choice NAMED_BLOCKS[] = CHOICES({"channel", 1}, {"expert", MOEGEMM_WHOLE});

static bool read_size(const char *text, int64_t step, int32_t *size) {
  int64_t value;
  if (!parse_integer("", text, (struct range){step, MOEGEMM_MAX_DIMENSION}, &value,
                     &(struct failure){0}))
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

bool has_fixed_scales(const struct operand_format *format) {
  return DEFAULTS[format->weights].fixed;
}

static bool check_format(const struct operand_format *format, struct failure *failure) {
  const struct defaults *usual = &DEFAULTS[format->weights];
  const int32_t rows = format->weight_block_n, cols = format->weight_block_k;
  const moegemm_type scales = format->weight_scale_type;
  char allowed[64] = "1x32, 1x64, 1x128 or channel with bf16 or fp16";
  bool fits = !has_int4_codes(usual->type) ||
              (rows == 1 && has_16_bits(scales) && cols != GROUP_STEP && USUAL_GROUP % cols == 0);
  if (usual->fixed) {
    snprintf(allowed, sizeof allowed, "1x%d with %s", usual->block_k,
             word_for(TYPES, usual->scale_type));
    fits = rows == 1 && cols == usual->block_k && scales == usual->scale_type;
  }
  if (!fits)
    return FAIL(failure, "--weight-block is %s and --weight-scales %s, but %s always has %s",
                spell_weight_block(format).text, word_for(TYPES, scales),
                word_for(WEIGHTS, format->weights), allowed);
  if (format->outlier_period && format->weights != MXFP4)
    return FAIL(failure, "--outliers needs --weights mxfp4");
  if (format->outlier_period &&
      (format->input_group == MOEGEMM_PER_TENSOR || format->input_type == TYPE(FP16)))
    return FAIL(failure, "--outliers cannot go with --input-group tensor or --compute fp16, which "
                         "cannot span ordinary tokens and those that probe the outliers");
  return true;
}

bool complete_format(struct operand_format *format, const char *input_group,
                     const char *weight_block, bool quantizes, struct failure *failure) {
  if ((input_group && !parse_input_group(input_group, format, failure)) ||
      (weight_block && !parse_weight_block(weight_block, format, failure)))
    return false;
  set_default(&format->weights, FP8);
  const struct defaults *usual = &DEFAULTS[format->weights];
  format->weight_type = usual->type;
  set_default(&format->input_type, quantizes ? usual->input_if_quantized : usual->input);
  set_default(&format->input_scale_type, TYPE(FP32));
  set_default(&format->input_group, USUAL_GROUP);
  if (has_16_bits(format->input_type))
    format->input_scale_type = format->input_group = 0;
  set_default(&format->weight_scale_type, usual->scale_type);
  set_default(&format->weight_scale_type,
              format->input_type == TYPE(FP16) ? TYPE(FP16) : TYPE(BF16));
  set_default(&format->weight_block_n, usual->block_n);
  set_default(&format->weight_block_k, usual->block_k);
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

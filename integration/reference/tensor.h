/* Operands in any format, and the job that expands one to FP32. */
#ifndef REFERENCE_TENSOR_H
#define REFERENCE_TENSOR_H

#include "reference/numbers.h"

/* Jobs move a row's codes in little-endian words of this many. No word spans two scales. */
enum { WORD_CODES = 8 };

/* Dense [slabs, rows, cols] with dense scales, as a checkpoint holds it. Weights have a slab for
 * each expert; the input is one slab. Functions below number the rows through all slabs. */
struct tensor {
  uint8_t *codes;
  void *scales;
  moegemm_type type;       /* E4M3, INT8 or MXFP4. */
  moegemm_type scale_type; /* FP32, BF16, FP16 or E8M0. */
  int64_t slabs, rows, cols;
  int64_t block_rows, block_cols; /* Those that share a scale. */
};

/* Where an expert's rows are. They have a place in the layout under test, and a place in the
 * references, which hold the owned rows alone. A row of a reference is called a slot. */
struct segment {
  int64_t expert, rows, first_row, first_slot;
};
enum { NO_SLOT = -1 }; /* Of a row that no expert owns. */

/* Values that are not quantized: a product, or what is about to be quantized. */
struct result {
  const void *values;
  moegemm_type type; /* BF16, FP16 or FP32. */
  bool by_slot;      /* Otherwise it has the rows of the layout, and a 16-bit type. */
};

PORTABLE float value_at(const struct result *result, int64_t index) {
  return (float)get_number(result->values, result->type, index);
}

/* ---- Scales ---- */

PORTABLE int64_t scale_rows(const struct tensor *tensor) {
  return divide_up(tensor->rows, tensor->block_rows);
}

PORTABLE int64_t scale_cols(const struct tensor *tensor) {
  return divide_up(tensor->cols, tensor->block_cols);
}

PORTABLE int64_t scale_count(const struct tensor *tensor) {
  return tensor->slabs * scale_rows(tensor) * scale_cols(tensor);
}

PORTABLE int64_t scale_index(const struct tensor *tensor, int64_t row, int64_t col) {
  const int64_t slab = row / tensor->rows;
  const int64_t block = row % tensor->rows / tensor->block_rows;
  return (slab * scale_rows(tensor) + block) * scale_cols(tensor) + col / tensor->block_cols;
}

PORTABLE float load_scale(const struct tensor *tensor, int64_t index) {
  return (float)get_number(tensor->scales, tensor->scale_type, index);
}

/* Rounds it to the nearest of the scales' type, or up for E8M0. */
PORTABLE void store_scale(const struct tensor *tensor, int64_t index, float scale) {
  const moegemm_type type = tensor->scale_type;
  put_number(tensor->scales, type, index,
             type == MOEGEMM_TYPE_E8M0 ? power_of_two_above(scale) : scale);
}

PORTABLE float scale_at(const struct tensor *tensor, int64_t row, int64_t col) {
  return load_scale(tensor, scale_index(tensor, row, col));
}

/* ---- Codes ---- */

PORTABLE int code_bits(moegemm_type type) {
  return type == MOEGEMM_TYPE_MXFP4 ? 4 : 8;
}

PORTABLE int64_t row_bytes(const struct tensor *tensor) {
  return tensor->cols * code_bits(tensor->type) / 8;
}

PORTABLE int64_t row_words(const struct tensor *tensor) {
  return divide_up(tensor->cols, WORD_CODES);
}

PORTABLE uint8_t *codes_of_row(const struct tensor *tensor, int64_t row) {
  return tensor->codes + row * row_bytes(tensor);
}

/* The word that starts at `col` of a row of `cols`. Past the row's end it has zeros. */
PORTABLE uint64_t load_word(moegemm_type type, const uint8_t *row, int64_t col, int64_t cols) {
  if (type == MOEGEMM_TYPE_MXFP4)
    return *(const uint32_t *)(row + col / 2);
  if (cols % WORD_CODES == 0)
    return *(const uint64_t *)(row + col);
  uint64_t word = 0;
  for (int64_t at = smaller(col + WORD_CODES, cols) - 1; at >= col; at--)
    word = word << 8 | row[at];
  return word;
}

/* Drops what lies past the row's end. */
PORTABLE void store_word(const struct tensor *tensor, int64_t row, int64_t col, uint64_t word) {
  uint8_t *codes = codes_of_row(tensor, row);
  if (tensor->type == MOEGEMM_TYPE_MXFP4)
    *(uint32_t *)(codes + col / 2) = (uint32_t)word;
  else if (tensor->cols % WORD_CODES == 0)
    *(uint64_t *)(codes + col) = word;
  else
    for (int64_t at = col; at < smaller(col + WORD_CODES, tensor->cols); at++, word >>= 8)
      codes[at] = (uint8_t)word;
}

PORTABLE double unscaled_value(moegemm_type type, uint64_t word, int position) {
  const uint8_t code = (uint8_t)(word >> code_bits(type) * position);
  if (type == MOEGEMM_TYPE_MXFP4)
    return e2m1_value(code & 0xf);
  return type == MOEGEMM_TYPE_INT8 ? (double)(int8_t)code : e4m3_to_double(code);
}

/* A word that holds this value at `position`, and zeros elsewhere. */
PORTABLE uint64_t word_with(moegemm_type type, float value, int position) {
  uint64_t code;
  if (type == MOEGEMM_TYPE_MXFP4)
    code = e2m1_from_float(value);
  else
    code = type == MOEGEMM_TYPE_INT8 ? int8_from_float(value) : e4m3_from_float(value);
  return code << code_bits(type) * position;
}

/* Expands the rows from `first_row` on. An item is one word. */
struct dequantize_job {
  struct tensor tensor;
  int64_t first_row;
  float *values;
};

PORTABLE void dequantize_item(const struct dequantize_job *job, int64_t item) {
  const struct tensor *tensor = &job->tensor;
  const int64_t row = item / row_words(tensor), col = item % row_words(tensor) * WORD_CODES;
  const uint64_t word =
      load_word(tensor->type, codes_of_row(tensor, job->first_row + row), col, tensor->cols);
  const float scale = scale_at(tensor, job->first_row + row, col);
  float *values = job->values + row * tensor->cols + col;
  for (int i = 0; i < smaller(WORD_CODES, tensor->cols - col); i++)
    values[i] = (float)unscaled_value(tensor->type, word, i) * scale;
}

#endif

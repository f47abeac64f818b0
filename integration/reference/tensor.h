/* Operands in any format, and the job that decodes one. */
#ifndef REFERENCE_TENSOR_H
#define REFERENCE_TENSOR_H

#include "reference/numbers.h"

/* Jobs move a row's codes in little-endian words of this many. No word spans two scales. */
enum { WORD_CODES = 8 };

/* Dense [slabs, rows, cols] with dense scales, as a checkpoint holds it. Weights have a slab for
 * each expert; the input is one slab. Functions below number the rows through all slabs. */
struct tensor {
  uint8_t *codes;
  void *scales;         /* NULL if the type has 16 bits. */
  float *global_scales; /* Of NVFP4 alone, and */
  uint8_t *zero_points; /* of UINT4 alone: as in moegemm_pack_args. */
  moegemm_type type, scale_type;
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
  return tensor->scales ? (float)get_number(tensor->scales, tensor->scale_type, index) : 1;
}

/* Rounds it to the nearest of the scales' type, or up for E8M0. */
PORTABLE void store_scale(const struct tensor *tensor, int64_t index, float scale) {
  const moegemm_type type = tensor->scale_type;
  put_number(tensor->scales, type, index,
             type == MOEGEMM_TYPE_E8M0 ? power_of_two_above(scale) : scale);
}

PORTABLE float global_scale(const struct tensor *tensor, int64_t row) {
  if (!tensor->global_scales)
    return 1;
  return tensor->global_scales[2 * (row / tensor->rows) + (row % tensor->rows >= tensor->rows / 2)];
}

PORTABLE float scale_at(const struct tensor *tensor, int64_t row, int64_t col) {
  return load_scale(tensor, scale_index(tensor, row, col)) * global_scale(tensor, row);
}

/* ---- Zero points ---- */

PORTABLE int64_t zero_point_bytes(const struct tensor *tensor) {
  return tensor->slabs * divide_up(tensor->rows, 2) * scale_cols(tensor);
}

/* A row shares it with its neighbour. */
PORTABLE uint8_t *zero_point_pair(const struct tensor *tensor, int64_t row, int64_t group) {
  const int64_t pair = row / tensor->rows * divide_up(tensor->rows, 2) + row % tensor->rows / 2;
  return tensor->zero_points + pair * scale_cols(tensor) + group;
}

PORTABLE int zero_point_at(const struct tensor *tensor, int64_t row, int64_t col) {
  if (!tensor->zero_points)
    return INT4_ZERO_POINT;
  const uint8_t pair = *zero_point_pair(tensor, row, col / tensor->block_cols);
  return row % tensor->rows % 2 ? pair >> 4 : pair & LARGEST_NIBBLE;
}

/* ---- Codes ---- */

PORTABLE int code_bits(moegemm_type type) {
  return has_4_bits(type) ? 4 : has_16_bits(type) ? 16 : 8;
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

/* The codes from `col` on, of a row of `cols`. Past the row's end they are zeros. */
struct word {
  uint64_t bits;          /* Of 4-bit and 8-bit codes. */
  const uint16_t *halves; /* Wider ones stay where they are, */
  int64_t count;          /* and the row has so many more. */
  int zero_point;
};

PORTABLE uint64_t load_bytes(const uint8_t *row, int64_t col, int64_t cols) {
  if (cols % WORD_CODES == 0)
    return *(const uint64_t *)(row + col);
  uint64_t bits = 0;
  for (int64_t at = smaller(col + WORD_CODES, cols) - 1; at >= col; at--)
    bits = bits << 8 | row[at];
  return bits;
}

PORTABLE struct word load_word(moegemm_type type, const uint8_t *row, int64_t col, int64_t cols,
                               int zero_point) {
  struct word word = {0, NULL, cols - col, zero_point};
  if (has_16_bits(type))
    word.halves = (const uint16_t *)row + col;
  else
    word.bits = has_4_bits(type) ? *(const uint32_t *)(row + col / 2) : load_bytes(row, col, cols);
  return word;
}

PORTABLE double unscaled_value(moegemm_type type, struct word word, int position) {
  if (has_16_bits(type))
    return position < word.count ? get_number(word.halves, type, position) : 0;
  const uint8_t code = (uint8_t)(word.bits >> code_bits(type) * position);
  if (has_e2m1_codes(type))
    return e2m1_value(code & LARGEST_NIBBLE);
  if (has_int4_codes(type))
    return (code & LARGEST_NIBBLE) - word.zero_point;
  return type == MOEGEMM_TYPE_INT8 ? (double)(int8_t)code : e4m3_to_double(code);
}

/* Rounds to nearest even, and saturates. */
PORTABLE uint64_t nearest_code(moegemm_type type, float value, int zero_point) {
  if (has_e2m1_codes(type))
    return e2m1_from_float(value);
  if (has_int4_codes(type))
    return (uint64_t)fminf(fmaxf(rintf(value) + (float)zero_point, 0), (float)LARGEST_NIBBLE);
  return type == MOEGEMM_TYPE_INT8 ? int8_from_float(value) : e4m3_from_float(value);
}

/* Of values that are already divided by their scale. Drops what lies past the row's end. */
PORTABLE void store_word(const struct tensor *tensor, int64_t row, int64_t col,
                         const float values[WORD_CODES]) {
  const moegemm_type type = tensor->type;
  uint8_t *codes = codes_of_row(tensor, row);
  if (has_16_bits(type) || tensor->cols % WORD_CODES != 0) {
    for (int i = 0; i < WORD_CODES; i++)
      if (col + i < tensor->cols)
        put_number(codes, type, col + i, values[i]);
    return;
  }
  const int zero_point = zero_point_at(tensor, row, col);
  uint64_t bits = 0;
  for (int i = 0; i < WORD_CODES; i++)
    bits |= nearest_code(type, values[i], zero_point) << code_bits(type) * i;
  if (has_4_bits(type))
    *(uint32_t *)(codes + col / 2) = (uint32_t)bits;
  else
    *(uint64_t *)(codes + col) = bits;
}

/* Decodes the rows from `first_row` on, and rounds them to `type`. An item is one word. */
struct dequantize_job {
  struct tensor tensor;
  int64_t first_row;
  moegemm_type type;
  void *values;
};

PORTABLE void dequantize_item(const struct dequantize_job *job, int64_t item) {
  const struct tensor *tensor = &job->tensor;
  const int64_t row = job->first_row + item / row_words(tensor);
  const int64_t col = item % row_words(tensor) * WORD_CODES;
  const struct word word = load_word(tensor->type, codes_of_row(tensor, row), col, tensor->cols,
                                     zero_point_at(tensor, row, col));
  const float scale = scale_at(tensor, row, col);
  for (int i = 0; i < smaller(WORD_CODES, word.count); i++)
    put_number(job->values, job->type, (row - job->first_row) * tensor->cols + col + i,
               unscaled_value(tensor->type, word, i) * scale);
}

#endif

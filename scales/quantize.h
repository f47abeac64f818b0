/* The quantizer's rule and operands, which every backend shares, and the host's quantizer. */
#ifndef MG_SCALES_QUANTIZE_H
#define MG_SCALES_QUANTIZE_H

#include "scales/layout.h"

#define MG_E4M3_TOP 448.0F
#define MG_INT8_TOP 127.0F
#define MG_LEAST_AMAX 1e-4F

typedef struct {
  const void *data;
  int64_t stride;
  mg_type type;
} mg_matrix;

/* Of a matrix of floats. Zero if it is absent. */
MG_PORTABLE_INLINE float mg_value_at(const mg_matrix *matrix, int32_t row, int32_t col) {
  return matrix->data ? mg_scale_value(matrix->data, matrix->type, row * matrix->stride + col) : 0;
}

typedef struct {
  mg_type type;      /* E4M3 or INT8. A layer that keeps 16 bits has that type, and no scales. */
  int32_t group;     /* 32, 64, 128 or MG_WHOLE. */
  bool power_of_two; /* Scales are rounded up to one. */
  const float *given_scale; /* With MG_WHOLE, that of all rows. If NULL, each row gets its own. */
} mg_quantizer;

/* Where quantized rows go, and how they are made. */
typedef struct {
  mg_quantizer rule;
  uint8_t *values;
  int64_t stride;
  float *scales; /* May be NULL. */
  int64_t scale_row_stride;
  int64_t scale_group_stride;
  int32_t scale_shift; /* A scale is stored for every 2^scale_shift columns. */
} mg_quantized;

typedef struct {
  mg_matrix input;
  mg_quantized output;
  int32_t rows;
  int32_t cols;
} mg_quantization;

MG_PORTABLE bool mg_measures_rows(const mg_quantizer *rule) {
  return rule->group == MG_WHOLE && !rule->given_scale;
}

MG_PORTABLE int32_t mg_log2(int32_t power_of_two) {
  int32_t shift = 0;
  while (1 << shift < power_of_two)
    shift++;
  return shift;
}

MG_PORTABLE bool mg_stores_scale(const mg_quantized *to, int32_t col) {
  return to->scales && (col & ((1 << to->scale_shift) - 1)) == 0;
}

MG_PORTABLE float *mg_quantized_scale(const mg_quantized *to, int32_t row, int32_t col) {
  return to->scales +
         (row * to->scale_row_stride + ((uint32_t)col >> to->scale_shift) * to->scale_group_stride);
}

/* For a positive, normal number. */
MG_PORTABLE_INLINE float mg_next_power_of_two(float value) {
  const uint32_t fraction = (1U << 23) - 1;
  return mg_float_of_bits((mg_bits_of_float(value) + fraction) & ~fraction);
}

/* Gives the value in a column of some row. It may be asked more than once. */
typedef float (*mg_row_reader)(const void *source, int32_t col);

void mg_quantize_row(mg_row_reader read, const void *source, int32_t cols, const mg_quantized *to,
                     int32_t row);

#endif

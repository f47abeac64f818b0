/* The quantizer's rule and operands, which every backend shares, and the host's quantizer. */
#ifndef MG_SCALES_QUANTIZE_H
#define MG_SCALES_QUANTIZE_H

#include "scales/layout.h"
#include "scales/numbers.h"

#define MG_E4M3_MAX 448.0F
#define MG_LEAST_AMAX 1e-4F

typedef struct {
  const void *data;
  int64_t stride;
  mg_type type;
} mg_matrix;

/* Where quantized rows go. */
typedef struct {
  uint8_t *values;
  int64_t stride;
  float *scales;
  int64_t scale_row_stride;
  int64_t scale_group_stride;
  bool power_of_two; /* Scales are rounded up to one. */
} mg_quantized;

typedef struct {
  mg_matrix input;
  mg_quantized output;
  int32_t rows;
  int32_t cols;
} mg_quantization;

MG_PORTABLE float *mg_quantized_scale(const mg_quantized *to, int32_t row, int32_t col) {
  return to->scales +
         (row * to->scale_row_stride + mg_div(col, MG_GROUP_K) * to->scale_group_stride);
}

/* Takes and returns the bits of a positive, normal or infinite FP32 number. */
MG_PORTABLE uint32_t mg_next_power_of_two(uint32_t bits) {
  const uint32_t fraction = (1U << 23) - 1;
  return (bits + fraction) & ~fraction;
}

/* Quantizes the `count` values of the group that starts at `col`. */
void mg_quantize_group(const float *values, int32_t count, const mg_quantized *to, int32_t row,
                       int32_t col);

void mg_quantize_row(const mg_matrix *from, int32_t from_row, int32_t cols, const mg_quantized *to,
                     int32_t row);

#endif

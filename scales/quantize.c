#include "scales/quantize.h"

#include <math.h>

static float group_scale(const float *values, int32_t count, bool power_of_two) {
  float amax = MG_LEAST_AMAX;
  for (int32_t i = 0; i < count; i++)
    if (fabsf(values[i]) > amax)
      amax = fabsf(values[i]);
  union {
    float value;
    uint32_t bits;
  } scale = {amax / MG_E4M3_MAX};
  if (power_of_two)
    scale.bits = mg_next_power_of_two(scale.bits);
  return scale.value;
}

void mg_quantize_group(const float *values, int32_t count, const mg_quantized *to, int32_t row,
                       int32_t col) {
  const float scale = group_scale(values, count, to->power_of_two);
  *mg_quantized_scale(to, row, col) = scale;
  for (int32_t i = 0; i < count; i++)
    to->values[row * to->stride + col + i] =
        mg_round_to_e4m3(isinf(scale) ? NAN : values[i] / scale);
}

void mg_quantize_row(const mg_matrix *from, int32_t from_row, int32_t cols, const mg_quantized *to,
                     int32_t row) {
  for (int32_t col = 0; col < cols; col += MG_GROUP_K) {
    float values[MG_GROUP_K];
    const int32_t count = mg_min(MG_GROUP_K, cols - col);
    for (int32_t i = 0; i < count; i++)
      values[i] = mg_float_at(from->data, from->type, from_row * from->stride + col + i);
    mg_quantize_group(values, count, to, row, col);
  }
}

#include "scales/quantize.h"

#include <math.h>

static float find_scale(const mg_quantizer *rule, mg_row_reader read, const void *source,
                        int32_t begin, int32_t end) {
  float amax = MG_LEAST_AMAX;
  for (int32_t col = begin; col < end; col++) {
    const float value = read(source, col);
    if (!isfinite(value))
      return mg_float_of_bits(MG_NAN_BITS);
    amax = fmaxf(amax, fabsf(value));
  }
  if (rule->given_scale)
    return *rule->given_scale;
  const float scale = amax / (rule->type == MG_INT8 ? MG_INT8_TOP : MG_E4M3_TOP);
  return rule->power_of_two ? mg_next_power_of_two(scale) : scale;
}

/* Only a given scale can make a quotient overflow. */
static uint8_t round_quotient(float quotient, mg_type type) {
  if (type == MG_E4M3)
    return mg_round_to_e4m3(isfinite(quotient) ? quotient : NAN);
  const float kept = isfinite(quotient) ? fmaxf(fminf(quotient, MG_INT8_TOP), -MG_INT8_TOP) : 0;
  return (uint8_t)(int8_t)nearbyintf(kept);
}

void mg_quantize_row(mg_row_reader read, const void *source, int32_t cols, const mg_quantized *to,
                     int32_t row) {
  const int32_t group = to->rule.given_scale ? MG_GROUP_K : to->rule.group;
  for (int32_t begin = 0; begin < cols; begin += group) {
    const int32_t end = mg_min(begin + group, cols);
    const float scale = find_scale(&to->rule, read, source, begin, end);
    for (int32_t col = begin; col < end; col++) {
      if (mg_stores_scale(to, col))
        *mg_quantized_scale(to, row, col) = scale;
      to->values[row * to->stride + col] = round_quotient(read(source, col) / scale, to->rule.type);
    }
  }
}

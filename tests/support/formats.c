#include "tests/support/formats.h"

double output_value(uint16_t bits, moegemm_type type) {
  return type == MOEGEMM_TYPE_FP16 ? fp16_to_float(bits) : bf16_to_float(bits);
}

double round_to(double value, moegemm_type type) {
  union {
    float fp32;
    uint16_t half;
  } stored;
  put_number(&stored, type, 0, value);
  return get_number(&stored, type, 0);
}

void read_bytes(const uint8_t *bytes, moegemm_type type, double scale, int64_t count, double *to) {
  static double e4m3_values[256];
  for (int bits = 255; bits > 0 && e4m3_values[1] == 0; bits--)
    e4m3_values[bits] = e4m3_value((uint8_t)bits);
  for (int64_t i = 0; i < count; i++)
    to[i] = scale * (type == MOEGEMM_TYPE_INT8 ? (int8_t)bytes[i] : e4m3_values[bytes[i]]);
}

exact_sum dot_product(const double *a, const double *b, int64_t count) {
  enum { LANES = 4 }; /* Independent sums, which the processor can overlap. */
  double values[LANES] = {0};
  double magnitudes[LANES] = {0};
  int64_t i = 0;
  for (; i + LANES <= count; i += LANES)
    for (int lane = 0; lane < LANES; lane++) {
      values[lane] += a[i + lane] * b[i + lane];
      magnitudes[lane] += fabs(a[i + lane] * b[i + lane]);
    }
  exact_sum sum = {values[0] + values[1] + values[2] + values[3],
                   magnitudes[0] + magnitudes[1] + magnitudes[2] + magnitudes[3]};
  for (; i < count; i++) {
    sum.value += a[i] * b[i];
    sum.magnitude += fabs(a[i] * b[i]);
  }
  return sum;
}

double quantized_value(double value, float scale, moegemm_type type) {
  return round_to((float)value / scale, type);
}

float quantize_values(double *values, int64_t count, moegemm_type type, bool power_of_two,
                      float given) {
  double amax = 0;
  for (int64_t i = 0; i < count; i++)
    amax = fmax(amax, fabs(values[i]));
  const float scale = given > 0 ? given : quantizer_scale(amax, type, power_of_two);
  for (int64_t i = 0; i < count; i++)
    values[i] = quantized_value(values[i], scale, type);
  return scale;
}

int64_t group_size(int32_t size, int64_t extent) {
  return size < 0 ? extent : size ? size : GROUP;
}

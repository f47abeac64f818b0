/* What the tests' checks need beside integration/reference, which shares no code with the library.
 */
#ifndef MG_TESTS_FORMATS_H
#define MG_TESTS_FORMATS_H

#include "reference/activation.h"
#include "reference/quantize.h"

enum { GROUP = 128 };

double output_value(uint16_t bits, moegemm_type type);

/* The nearest value of a type, as put_number stores it. */
double round_to(double value, moegemm_type type);

/* `count` E4M3 or INT8 values, times `scale`. */
void read_bytes(const uint8_t *bytes, moegemm_type type, double scale, int64_t count, double *to);

typedef struct {
  double value;
  double magnitude; /* The sum of the terms' absolute values, on which the bounds depend. */
} exact_sum;

exact_sum dot_product(const double *a, const double *b, int64_t count);

/* The E4M3 or INT8 value that the quantizer makes. */
double quantized_value(double value, float scale, moegemm_type type);

/* Replaces finite values by those, and returns their scale: `given`, unless 0. */
float quantize_values(double *values, int64_t count, moegemm_type type, bool power_of_two,
                      float given);

/* The elements that a group or block size of the header stands for, on an axis of `extent`. */
int64_t group_size(int32_t size, int64_t extent);

#endif

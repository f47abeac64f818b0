/* Number formats and the quantizer, written anew so that tests share no code with the backends. */
#ifndef MG_TESTS_FORMATS_H
#define MG_TESTS_FORMATS_H

#include <moegemm.h>
#include <stdbool.h>

enum { GROUP = 128 };

double e4m3_value(uint8_t bits);
double output_value(uint16_t bits, moegemm_type type);

/* The nearest value of a floating-point type, ties to even, given that it does not overflow. */
double round_to(double value, moegemm_type type);

size_t type_bytes(moegemm_type type);

/* Elements of an array of any floating-point type, E8M0 or INT8. Storing rounds. */
double get_number(const void *array, moegemm_type type, int64_t index);
void put_number(void *array, moegemm_type type, int64_t index, double value);

/* `count` E4M3 or INT8 values, times `scale`. */
void read_bytes(const uint8_t *bytes, moegemm_type type, double scale, int64_t count, double *to);

typedef struct {
  double value;
  double magnitude; /* The sum of the terms' absolute values. */
} exact_sum;

exact_sum dot_product(const double *a, const double *b, int64_t count);

double e2m1_value(unsigned nibble);

/* The quantizer's two steps, for E4M3 or INT8. */
float quantizer_scale(double amax, moegemm_type type, bool power_of_two);
double quantized_value(double value, float scale, moegemm_type type);

/* Replaces finite values by their E4M3 or INT8 values, and returns their scale: `given`, unless 0.
 */
float quantize_values(double *values, int64_t count, moegemm_type type, bool power_of_two,
                      float given);

/* The elements that a group or block size of the header stands for, on an axis of `extent`. */
int64_t group_size(int32_t size, int64_t extent);

/* Of the group that starts at `first`. The last one may be short. */
int64_t group_length(int64_t size, int64_t first, int64_t extent);

#endif

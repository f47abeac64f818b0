/* A job is a function of one item number, written once for both backends: the CPU calls it in a
 * loop, and the GPU gives each item a thread. Items never depend on each other. */
#ifndef REFERENCE_PORTABLE_H
#define REFERENCE_PORTABLE_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define PORTABLE static __host__ __device__ __forceinline__
#else
#define PORTABLE static inline __attribute__((always_inline))
#endif

/* Arrays stay in registers only if every loop over them is unrolled. */
#ifdef __CUDA_ARCH__
#define UNROLL _Pragma("unroll")
#else
#define UNROLL
#endif

PORTABLE int64_t smaller(int64_t a, int64_t b) {
  return a < b ? a : b;
}
PORTABLE int64_t larger(int64_t a, int64_t b) {
  return a > b ? a : b;
}
PORTABLE int64_t divide_up(int64_t value, int64_t step) {
  return (value + step - 1) / step;
}
PORTABLE int64_t round_up(int64_t value, int64_t step) {
  return divide_up(value, step) * step;
}
static inline int64_t common_divisor(int64_t a, int64_t b) {
  return b ? common_divisor(b, a % b) : a;
}

#endif

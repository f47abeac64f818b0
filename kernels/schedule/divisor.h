/* Division by a number that the host knows, which a GPU then does in three instructions. */
#ifndef MG_KERNELS_SCHEDULE_DIVISOR_H
#define MG_KERNELS_SCHEDULE_DIVISOR_H

#include "scales/portable.h"

typedef struct {
  int32_t value;
  uint32_t multiplier;
  uint32_t shift;
} mg_divisor;

/* `value` is at least 1. */
static inline mg_divisor mg_make_divisor(int32_t value) {
  mg_divisor divisor = {value, 0, 0};
  while (1U << divisor.shift < (uint32_t)value)
    divisor.shift++;
  // NOLINTNEXTLINE(clang-analyzer-core.DivideZero)
  divisor.multiplier = (uint32_t)(((1ULL << (31 + divisor.shift)) - 1) / (uint32_t)value + 1);
  return divisor;
}

/* Exact for any number that is not negative. */
MG_PORTABLE_INLINE int32_t mg_quotient(int32_t number, mg_divisor by) {
#ifdef __CUDA_ARCH__
  return (int32_t)(__umulhi(2 * (uint32_t)number, by.multiplier) >> by.shift);
#else
  return (int32_t)((uint64_t)number * by.multiplier >> (31 + by.shift));
#endif
}

#endif

/* Configs and formats from the kernel table, so that tests follow it as it changes. */
#ifndef MG_TESTS_PINS_H
#define MG_TESTS_PINS_H

#include "kernels/table.h"
#include "tests/support/weights.h"

#define FOR_EACH_HOPPER_KERNEL(kernel)                                                             \
  for (int32_t kernel = MG_FIRST_SM90_KERNEL; (kernel) < MG_KERNEL_COUNT; (kernel)++)

#define FOR_EACH_DEQUANT_KERNEL(kernel)                                                            \
  for (int32_t kernel = MG_FIRST_DEQUANT_KERNEL; (kernel) < MG_FIRST_SM90_KERNEL; (kernel)++)

#define FOR_EACH_MMA_KERNEL(kernel)                                                                \
  for (int32_t kernel = MG_FIRST_MMA_KERNEL; (kernel) < MG_FIRST_DEQUANT_KERNEL; (kernel)++)

/* Those of both of the last two. */
#define FOR_EACH_DEALT_KERNEL(kernel)                                                              \
  for (int32_t kernel = MG_FIRST_MMA_KERNEL; (kernel) < MG_FIRST_SM90_KERNEL; (kernel)++)

static inline bool is_mma_kernel(int kernel) {
  return mg_kernels[kernel].family == &mg_mma_family;
}

typedef struct {
  char text[192];
} pins;

/* "kernel=NAME," and then `choices`. */
pins pin_kernel(int kernel, const char *choices);

/* The kernel, and a random value for each other key. A device may refuse the whole. */
pins draw_pins(int kernel, uint64_t *state);

/* The format with the most scales, all FP32, of a tuned kernel. */
format format_of_kernel(int kernel);

/* The Hopper kernel of this format with the most rows, or the SIMT kernel if it has none. */
int tallest_kernel(const format *of);

#endif

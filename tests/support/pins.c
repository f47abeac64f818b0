#include "tests/support/pins.h"

#include "tests/support/random.h"

#include <stdio.h>

pins pin_kernel(int kernel, const char *choices) {
  pins p;
  (void)snprintf(p.text, sizeof p.text, "kernel=%s,%s", mg_kernels[kernel].name, choices);
  return p;
}

pins draw_pins(int kernel, uint64_t *state) {
  static const char *const splits[] = {"1", "auto", "2", "5", "16"};
  const uint64_t bits = random_bits(state);
  char choices[128];
  (void)snprintf(
      choices, sizeof choices,
      "trim=%d,evict=%d,cluster=%d,queue=%d,pdl=%d,prefetch=%d,cohort=%d,stages=%d,split=%s",
      (int)(bits >> 6 & 1), (int)(bits >> 7 & 1), 1 << (bits >> 40) % 3, (int)(bits >> 1 & 1),
      (int)(bits >> 2 & 1), (int)(bits >> 3 & 1), 1 + (int)(bits >> 4 & 3),
      3 + (int)((bits >> 8) % 10), splits[(bits >> 32) % 5]);
  return pin_kernel(kernel, kernel == MG_KERNEL_SIMT ? "" : choices);
}

format format_of_kernel(int kernel) {
  const mg_kernel *k = &mg_kernels[kernel];
  const int32_t block = k->weights == MG_MXFP4 || k->group == GROUP ? 0 : k->group;
  return (format){(moegemm_type)k->weights, .input_group = k->group, .weight_block_n = block,
                  .weight_block_k = block};
}

int tallest_kernel(const format *of) {
  int tallest = MG_KERNEL_SIMT;
  FOR_EACH_HOPPER_KERNEL (kernel) {
    const format its = format_of_kernel(kernel);
    if (memcmp(&its, of, sizeof its) == 0 &&
        (tallest == MG_KERNEL_SIMT || mg_kernels[kernel].tile_rows > mg_kernels[tallest].tile_rows))
      tallest = kernel;
  }
  return tallest;
}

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
  if (is_mma_kernel(kernel)) {
    const int warps = 4 << (bits & 1);
    (void)snprintf(choices, sizeof choices,
                   "warps=%d,ctas=%d,rows=%d,stages=%d,pdl=%d,cohort=%d,split=%s", warps,
                   warps == 4 ? 1 + (int)(bits >> 2 & 1) : 1, 16 << (bits >> 40) % 3,
                   2 + (warps == 4 && bits >> 8 & 1), (int)(bits >> 1 & 1),
                   1 + (int)(bits >> 4 & 3), splits[(bits >> 32) % 5]);
    return pin_kernel(kernel, choices);
  }
  if (mg_kernels[kernel].input) {
    (void)snprintf(choices, sizeof choices, "evict=%d,pdl=%d,balance=%d,cohort=%d,split=%s",
                   (int)(bits & 1), (int)(bits >> 1 & 1), (int)(bits >> 2 & 1),
                   1 + (int)(bits >> 4 & 3), splits[(bits >> 32) % 5]);
    return pin_kernel(kernel, choices);
  }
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
  if (mg_is_16_bit(k->input)) {
    const bool is_integer = k->weights == MG_INT4, is_plain = !is_packed((moegemm_type)k->weights);
    return (format){
        (moegemm_type)k->weights, .weight_scale_type = is_integer ? (moegemm_type)k->input : 0,
        .weight_block_n = is_plain, .weight_block_k = is_integer || is_plain ? k->group : 0,
        .input_type = (moegemm_type)k->input};
  }
  const int32_t block = is_packed((moegemm_type)k->weights) || k->group == GROUP ? 0 : k->group;
  return (format){(moegemm_type)k->weights, .input_group = k->group, .weight_block_n = block,
                  .weight_block_k = block};
}

int tallest_kernel(const format *of) {
  FOR_EACH_DEQUANT_KERNEL (kernel)
    if ((moegemm_type)mg_kernels[kernel].input == of->input_type &&
        (moegemm_type)mg_kernels[kernel].weights == smaller(of->weight_type, MOEGEMM_TYPE_INT4))
      return kernel;
  int tallest = MG_KERNEL_SIMT;
  FOR_EACH_HOPPER_KERNEL (kernel) {
    const format its = format_of_kernel(kernel);
    if (memcmp(&its, of, sizeof its) == 0 &&
        (tallest == MG_KERNEL_SIMT || mg_kernels[kernel].tile_rows > mg_kernels[tallest].tile_rows))
      tallest = kernel;
  }
  return tallest;
}

/* A combine that follows w2's stripes, on SMs that w2 spares. */
#include "tests/support/layer_fixture.h"
#include "tests/support/pins.h"

#include <stdio.h>
#include <stdlib.h>

TestSuite(gpu_stripes, .init = need_hopper);

static void expect_the_plain_bits(layer_spec spec, int kernel, const char *stripes) {
  char choices[64];
  (void)snprintf(choices, sizeof choices, "split=1,%s", stripes);
  const pins plain = pin_kernel(kernel, "split=1"), striped = pin_kernel(kernel, choices);
  spec.backend = MOEGEMM_BACKEND_CUDA;
  spec.desc.w2_config = plain.text;
  SET_FORMAT(spec.desc, format_of_kernel(kernel));
  layer_fixture *f = layer_create(spec);
  layer_run(f);
  cr_assert(layer_row_is_right(f, 0) && layer_row_is_right(f, f->rows - 1));
  void *bits = buffer_copy(&f->buffers[OUTPUT]);
  const moegemm_layer_info chosen = f->info;
  f->spec.desc.w2_config = striped.text;
  layer_replan(f, chosen.fuse ? MOEGEMM_ON : MOEGEMM_OFF, MOEGEMM_AUTO, chosen.w13_config);
  cr_assert(!strstr(f->info.w2_config, "spare=0"), "%s", f->info.w2_config);
  for (int run = 0; run < 3; run++) {
    layer_run(f);
    cr_assert_arr_eq(f->buffers[OUTPUT].host, bits, f->buffers[OUTPUT].bytes, "%s", striped.text);
  }
  free(bits);
  layer_destroy(f);
}

Test(gpu_stripes, every_kernel_gives_the_plain_bits) {
  static const char *const ways[] = {"stripe=1,spare=28,cluster=1,queue=1",
                                     "stripe=1,spare=64,cluster=2,queue=0",
                                     "stripe=2,spare=1,cluster=1,pdl=0"};
  FOR_EACH_HOPPER_KERNEL (kernel)
    for (int way = 0; way < 3; way++) {
      const layer_spec spec = {.desc = {.experts = 24,
                                        .hidden = way == 1 ? 2080 : 2048,
                                        .intermediate = 128,
                                        .top_k = 3 + kernel % 8,
                                        .max_tokens = 500},
                               .share = (expert_share)(kernel % 3),
                               .biases = kernel % 2,
                               .addend = way == 1};
      expect_the_plain_bits(spec, kernel, ways[way]);
    }
}

Test(gpu_stripes, each_lot_has_its_own) {
  const layer_spec spec = {.desc = {.experts = 8,
                                    .hidden = 1024,
                                    .intermediate = 128,
                                    .top_k = 4,
                                    .max_tokens = 900,
                                    .lot_tokens = 200},
                           .share = BY_RANGE};
  expect_the_plain_bits(spec, MG_FIRST_SM90_KERNEL, "stripe=1,spare=20");
}

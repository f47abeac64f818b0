/* Forces every Hopper kernel and tile height to gather and to activate. */
#include "tests/support/layer_fixture.h"
#include "tests/support/pins.h"
#include "tests/support/random.h"

#include <stdio.h>
#include <stdlib.h>

enum { KERNELS = MG_KERNEL_COUNT - MG_FIRST_SM90_KERNEL, CONFIG_BYTES = 192 };

TestSuite(gpu_sm90_layer, .init = need_hopper);

static void fit_format(moegemm_layer_desc *desc, int kernel) {
  SET_FORMAT(*desc, format_of_kernel(kernel));
  if (desc->input_type == MOEGEMM_TYPE_E4M3)
    desc->input_type = operand_type(desc->weight_type);
  if (is_packed(desc->weight_type)) {
    desc->hidden = mg_round_up((int32_t)desc->hidden, 32);
    desc->intermediate = mg_round_up((int32_t)desc->intermediate, 32);
  }
}

/* The plain form is checked against FP64. The others must give its very bits. */
static void check_every_way(layer_spec spec, int kernel, const char *choices) {
  char config[CONFIG_BYTES];
  (void)snprintf(config, sizeof config, "kernel=%s,split=1,%s", mg_kernels[kernel].name, choices);
  spec.backend = MOEGEMM_BACKEND_CUDA;
  spec.desc.fuse = spec.desc.gather = MOEGEMM_OFF;
  spec.desc.w13_config = config;
  fit_format(&spec.desc, kernel);
  layer_fixture *f = layer_create(spec);
  layer_spoil_unused(f);
  layer_run(f);
  layer_check(f);
  void *plain = buffer_copy(&f->buffers[OUTPUT]);
  for (int way = 1; way < (spec.desc.form == MOEGEMM_LAYER_MASKED ? 2 : 4); way++) {
    layer_replan(f, way & 1 ? MOEGEMM_ON : MOEGEMM_OFF, way & 2 ? MOEGEMM_ON : MOEGEMM_OFF, config);
    cr_assert(f->info.fuse == (way & 1) && f->info.gather == way / 2);
    layer_run(f);
    cr_assert_arr_eq(f->buffers[OUTPUT].host, plain, f->buffers[OUTPUT].bytes,
                     "seed %d, fuse %d, gather %d, %s", (int)spec.seed, f->info.fuse,
                     f->info.gather, f->info.w13_config);
  }
  free(plain);
  layer_destroy(f);
}

/* One expert for each multiple of 8 that the kernel can hold, full or up to 7 rows short. */
static void check_every_height(layer_spec spec, const char *choices) {
  FOR_EACH_HOPPER_KERNEL (kernel) {
    int32_t counts[64];
    spec.counts = counts;
    spec.desc.hidden = 144;
    spec.desc.intermediate = 128;
    spec.desc.experts = mg_kernels[kernel].tile_rows / 8;
    spec.desc.max_tokens = 0;
    for (int32_t e = 0; e < spec.desc.experts; e++)
      spec.desc.max_tokens += counts[e] = 8 * (e + 1) - e * 3 % 8;
    if (spec.desc.form == MOEGEMM_LAYER_MASKED)
      spec.desc.max_tokens = mg_kernels[kernel].tile_rows;
    check_every_way(spec, kernel, choices);
  }
}

Test(gpu_sm90_layer, every_height_stacked) {
  check_every_height((layer_spec){.desc = {.top_k = 1, .weighting = MOEGEMM_WEIGHT_BEFORE_W2}},
                     "queue=0");
}

Test(gpu_sm90_layer, every_height_alternating_on_few_sms) {
  check_every_height(
      (layer_spec){.desc = {.top_k = 1, .gate_order = MOEGEMM_GATE_ALTERNATING}, .sm_limit = 5},
      "queue=1");
}

Test(gpu_sm90_layer, every_height_without_a_gate) {
  check_every_height((layer_spec){.desc = {.top_k = 1,
                                           .activation = MOEGEMM_ACTIVATION_SQUARED_RELU,
                                           .gate_order = MOEGEMM_GATE_NONE}},
                     "queue=1");
}

Test(gpu_sm90_layer, every_height_masked) {
  check_every_height(
      (layer_spec){.desc = {.form = MOEGEMM_LAYER_MASKED, .input_type = MOEGEMM_TYPE_E4M3},
                   .biases = true,
                   .column_major_scales = true},
      "queue=1");
}

static void check_random_schedules(uint64_t first_seed) {
  for (uint64_t seed = first_seed; seed < first_seed + KERNELS; seed++) {
    uint64_t state = seed;
    const int kernel = MG_FIRST_SM90_KERNEL + (int)(seed % KERNELS);
    layer_spec spec = {.desc = {.experts = 3, .top_k = 2}, .seed = seed};
    spec.desc.gate_order = random_int(&state, 0, MOEGEMM_GATE_NONE);
    spec.desc.activation =
        random_int(&state, 0, 1) ? 0 : random_int(&state, 0, MOEGEMM_ACTIVATION_SITU);
    const mg_kernel *k = &mg_kernels[kernel];
    const int32_t step = spec.desc.gate_order       ? 16
                         : mg_is_packed(k->weights) ? 64
                                                    : mg_min(k->tile_n, k->group);
    spec.desc.intermediate = (int64_t)step * random_int(&state, 1, 384 / step);
    spec.desc.hidden = (int64_t)16 * random_int(&state, 1, 130);
    spec.desc.max_tokens = 1 + random_size(&state, 300);
    spec.desc.input_type = random_int(&state, MOEGEMM_TYPE_E4M3, MOEGEMM_TYPE_BF16);
    spec.biases = random_int(&state, 0, 1);
    spec.sm_limit = 4 + random_size(&state, 140);
    char choices[CONFIG_BYTES / 2];
    (void)snprintf(choices, sizeof choices, "queue=%d,pdl=%d,stages=%d", (int)(seed / 5 % 2),
                   (int)(seed / 3 % 2), random_int(&state, 3, 12));
    check_every_way(spec, kernel, choices);
  }
}

Test(gpu_sm90_layer, random_schedules_a) {
  check_random_schedules(0);
}
Test(gpu_sm90_layer, random_schedules_b) {
  check_random_schedules(100);
}
Test(gpu_sm90_layer, random_schedules_c) {
  check_random_schedules(200);
}

Test(gpu_sm90_layer, gathered_tiles_may_be_split) {
  FOR_EACH_HOPPER_KERNEL (kernel) {
    char config[CONFIG_BYTES];
    (void)snprintf(config, sizeof config, "kernel=%s,split=3,cluster=%d", mg_kernels[kernel].name,
                   1 + kernel % 2);
    layer_spec spec = {MOEGEMM_BACKEND_CUDA, .desc = {.experts = 3,
                                                      .hidden = 1040,
                                                      .intermediate = 80,
                                                      .top_k = 2,
                                                      .max_tokens = 50,
                                                      .gather = MOEGEMM_ON,
                                                      .w13_config = config}};
    fit_format(&spec.desc, kernel);
    check_layer(spec);
  }
}

/* Forces every Hopper kernel, tile height and schedule. The heuristics rarely pick some of them. */
#include "kernels/table.h"
#include "tests/support/fixture.h"
#include "tests/support/random.h"

#include <stdio.h>

enum { KERNELS = MG_KERNEL_COUNT - MG_FIRST_SM90_KERNEL, CONFIG_BYTES = 192 };

TestSuite(gpu_sm90, .init = need_gpu);

static void check_forced(fixture_spec spec, int kernel, const char *choices) {
  char config[CONFIG_BYTES];
  (void)snprintf(config, sizeof config, "kernel=%s,%s", mg_kernels[kernel].name, choices);
  spec.backend = MOEGEMM_BACKEND_CUDA;
  spec.config = config;
  spec.format.weight_type = (moegemm_type)mg_kernels[kernel].weights;
  spec.format.input_group =
      spec.format.input_group ? spec.format.input_group : mg_kernels[kernel].input_group;
  spec.k = mg_kernels[kernel].weights == MG_MXFP4 ? mg_round_up(spec.k, 32) : spec.k;
  check_gemm(spec);
}

/* One expert for each multiple of 8 that the kernel can hold, full or up to 7 rows short. */
static void check_every_height(fixture_spec spec, const char *choices) {
  for (int kernel = MG_FIRST_SM90_KERNEL; kernel < MG_KERNEL_COUNT; kernel++) {
    int32_t counts[64];
    const int32_t experts = mg_kernels[kernel].tile_rows / 8;
    for (int32_t e = 0; e < experts; e++)
      counts[e] = 8 * (e + 1) - (spec.output_type == MOEGEMM_TYPE_FP16 ? 0 : e * 3 % 8);
    spec.experts = experts;
    spec.counts = counts;
    spec.n = 128;
    spec.k = 528;
    const bool packed = mg_kernels[kernel].weights == MG_MXFP4;
    spec.format.weight_block_n = spec.exponent_spread && !packed ? 1 : 0;
    spec.format.weight_block_k = spec.exponent_spread && !packed ? MOEGEMM_WHOLE : 0;
    check_forced(spec, kernel, choices);
  }
}

Test(gpu_sm90, every_height_in_bf16) {
  check_every_height((fixture_spec){0}, "split=1");
}
Test(gpu_sm90, every_height_in_fp16) {
  check_every_height((fixture_spec){.output_type = MOEGEMM_TYPE_FP16}, "split=1");
}
Test(gpu_sm90, every_height_per_channel_or_wide) {
  check_every_height((fixture_spec){.exponent_spread = 20}, "split=1");
}
Test(gpu_sm90, every_height_split) {
  check_every_height((fixture_spec){0}, "split=3");
}
Test(gpu_sm90, every_height_on_one_sm) {
  check_every_height((fixture_spec){.sm_limit = 1}, "queue=1");
}
Test(gpu_sm90, every_height_multicast) {
  check_every_height((fixture_spec){.sm_limit = 5}, "cluster=2");
}
Test(gpu_sm90, every_height_in_clusters_of_4) {
  check_every_height((fixture_spec){.sm_limit = 9}, "cluster=4");
}

static void check_random_schedules(uint64_t first_seed, bool any_scales) {
  for (uint64_t seed = first_seed; seed < first_seed + (uint64_t)4 * KERNELS; seed++) {
    uint64_t state = seed;
    int32_t counts[5];
    for (int e = 0; e < 5; e++)
      counts[e] = random_size(&state, 700);
    fixture_spec spec = {.experts = 5, .counts = counts, .seed = seed};
    spec.layout = random_int(&state, 0, MOEGEMM_LAYOUT_MASKED);
    spec.n = 16 + 16 * random_size(&state, 40);
    spec.k = 16 + 16 * random_size(&state, 160);
    spec.sm_limit = 4 + random_size(&state, 140);

    static const char *const splits[] = {"1", "auto", "2", "5", "16"};
    const uint64_t bits = random_bits(&state);
    char choices[CONFIG_BYTES - 64];
    (void)snprintf(
        choices, sizeof choices,
        "trim=%d,evict=%d,cluster=%d,queue=%d,pdl=%d,prefetch=%d,cohort=%d,stages=%d,split=%s",
        (int)(bits >> 6 & 1), (int)(bits >> 7 & 1), 1 << (bits >> 40) % 3, (int)(bits >> 1 & 1),
        (int)(bits >> 2 & 1), (int)(bits >> 3 & 1), 1 + (int)(bits >> 4 & 3),
        3 + (int)((bits >> 8) % 10), splits[(bits >> 32) % 5]);
    const int kernel = MG_FIRST_SM90_KERNEL + (int)(seed % KERNELS);
    if (any_scales) {
      spec.format = draw_tuned_format((moegemm_type)mg_kernels[kernel].weights,
                                      mg_kernels[kernel].input_group, &state);
      spec.scales = (scale_order)random_int(&state, 0, SCALE_ORDERS - 1);
      spec.exponent_spread = random_int(&state, 0, 13);
    }
    check_forced(spec, kernel, choices);
  }
}

Test(gpu_sm90, random_schedules_a) {
  check_random_schedules(0, false);
}
Test(gpu_sm90, random_schedules_b) {
  check_random_schedules(100, false);
}
Test(gpu_sm90, random_schedules_c) {
  check_random_schedules(200, false);
}
Test(gpu_sm90, random_schedules_and_scales_a) {
  check_random_schedules(300, true);
}
Test(gpu_sm90, random_schedules_and_scales_b) {
  check_random_schedules(400, true);
}
Test(gpu_sm90, random_schedules_and_scales_c) {
  check_random_schedules(500, true);
}

/* Small enough to run under compute-sanitizer, and it reaches every kernel and role. */
Test(gpu_sm90, smoke) {
  static const int32_t counts[] = {270, 0, 5, 200};
  for (int kernel = MG_FIRST_SM90_KERNEL; kernel < MG_KERNEL_COUNT; kernel++) {
    fixture_spec spec = {.experts = 4, .n = 144, .k = 400, .counts = counts, .sm_limit = 8};
    check_forced(spec, kernel, "cluster=1,split=2,queue=1");
    spec.layout = MOEGEMM_LAYOUT_ROW_IDS;
    check_forced(spec, kernel, "cluster=2,split=1,queue=0");
  }
}

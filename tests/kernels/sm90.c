/* Forces every Hopper kernel and tile height. The heuristics rarely pick some of them. */
#include "kernels/sm90/workspace.h"
#include "tests/support/fixture.h"
#include "tests/support/pins.h"

TestSuite(gpu_sm90, .init = need_hopper);

/* One expert for each multiple of 8 that the kernel can hold, full or up to 7 rows short. */
static int32_t count_every_height(int kernel, bool are_full, int32_t *counts) {
  const int32_t experts = mg_kernels[kernel].tile_rows / 8;
  for (int32_t e = 0; e < experts; e++)
    counts[e] = 8 * (e + 1) - (are_full ? 0 : e * 3 % 8);
  return experts;
}

static void check_every_height(fixture_spec spec, const char *choices) {
  FOR_EACH_HOPPER_KERNEL (kernel) {
    int32_t counts[64];
    spec.experts = count_every_height(kernel, spec.output_type == MOEGEMM_TYPE_FP16, counts);
    spec.counts = counts;
    spec.n = 128;
    spec.format = format_of_kernel(kernel);
    const bool packed = is_packed(spec.format.weight_type);
    spec.k = packed ? 544 : 528;
    if (spec.exponent_spread && spec.format.weight_type != MOEGEMM_TYPE_MXFP4) {
      spec.format.weight_block_n = !packed;
      spec.format.weight_block_k = MOEGEMM_WHOLE;
    }
    const pins config = pin_kernel(kernel, choices);
    spec.backend = MOEGEMM_BACKEND_CUDA;
    spec.config = config.text;
    check_gemm(spec);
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
Test(gpu_sm90, every_height_in_the_full_instance_split_and_per_channel_or_wide) {
  check_every_height((fixture_spec){.output_type = MOEGEMM_TYPE_FP16, .exponent_spread = 20},
                     "split=2");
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

Test(gpu_sm90, every_height_of_int8_with_scales_per_token) {
  FOR_EACH_HOPPER_KERNEL (kernel)
    for (int way = 0; way < 4; way++) {
      const mg_kernel *its = &mg_kernels[kernel];
      const pins config = pin_kernel(kernel, way % 2 ? "split=2,cluster=2" : "split=1");
      int32_t counts[64];
      const int32_t experts = count_every_height(kernel, false, counts);
      if (its->weights == MG_INT8 && its->group == 128)
        check_gemm(
            (fixture_spec){MOEGEMM_BACKEND_CUDA, .experts = experts, .n = 144, .k = 528,
                           .counts = counts, .scale_spread = 10, .config = config.text,
                           .format = {MOEGEMM_TYPE_INT8, .input_group = MOEGEMM_WHOLE,
                                      .weight_block_n = way / 2, .weight_block_k = MOEGEMM_WHOLE}});
    }
}

/* An expert's last block may be a short one, which its consumers decode. */
Test(gpu_sm90, experts_of_a_little_more_than_whole_tiles) {
  FOR_EACH_HOPPER_KERNEL (kernel)
    if (mg_kernels[kernel].tall) {
      const pins config = pin_kernel(kernel, "cluster=2");
      check_gemm((fixture_spec){MOEGEMM_BACKEND_CUDA, COUNTS(265, 344, 345, 521, 600, 601),
                                .n = 144, .k = 288, .format = format_of_kernel(kernel),
                                .config = config.text});
    }
}

/* The storer lags furthest behind such jobs, so steps are released out of order. */
Test(gpu_sm90, many_jobs_of_one_step) {
  enum { EXPERTS = 48, RUNS = 300 };
  int32_t counts[EXPERTS];
  for (int32_t e = 0; e < EXPERTS; e++)
    counts[e] = 1 + e * e % 41;
  FOR_EACH_HOPPER_KERNEL (kernel) {
    const pins config = pin_kernel(kernel, "split=16,queue=0");
    fixture *f = fixture_create((fixture_spec){
        MOEGEMM_BACKEND_CUDA, MOEGEMM_LAYOUT_OFFSETS, EXPERTS, 1024, 128 + 128 * (kernel % 2),
        counts, .format = format_of_kernel(kernel), .config = config.text});
    fixture_upload(f);
    for (int run = 0; run < RUNS; run++)
      EXPECT_OK(api()->run_gemm(f->plan, &f->args, &error));
    fixture_download(f);
    fixture_check(f);
    fixture_destroy(f);
  }
}

Test(gpu_sm90, as_many_experts_as_a_cta_can_number_and_one_more) {
  static int32_t counts[1025];
  for (int32_t e = 0; e < 1025; e++)
    counts[e] = e % 128 == 0 || e % 128 == 127 ? 1 + e % 9 : 0;
  FOR_EACH_HOPPER_KERNEL (kernel)
    for (int32_t more = 0; more < 2; more++) {
      const pins config = pin_kernel(kernel, "split=1");
      check_gemm((fixture_spec){MOEGEMM_BACKEND_CUDA, MOEGEMM_LAYOUT_OFFSETS,
                                mg_resident_segments(mg_kernels[kernel].tall) + more, 16, 32,
                                counts, .format = format_of_kernel(kernel), .config = config.text});
    }
}

/* The runs fill whole rounds of loads of every kernel, or are a row short of that or over. */
Test(gpu_sm90, unpadded_row_ids_with_more_runs_than_threads) {
  enum { RUNS = 600, ROWS = 8192 };
  static int32_t counts[RUNS];
  FOR_EACH_HOPPER_KERNEL (kernel)
    for (int32_t more = -1; more < 2; more++) {
      counts[RUNS - 1] = ROWS + more;
      for (int32_t e = 0; e < RUNS - 1; e++) {
        counts[e] = e % 7 ? e % 3 : 32;
        counts[RUNS - 1] -= counts[e];
      }
      const pins config = pin_kernel(kernel, more ? "cluster=1" : "cluster=2");
      check_gemm((fixture_spec){MOEGEMM_BACKEND_CUDA, MOEGEMM_LAYOUT_ROW_IDS, RUNS, 16, 32, counts,
                                .alignment = 1, .format = format_of_kernel(kernel),
                                .config = config.text});
    }
}

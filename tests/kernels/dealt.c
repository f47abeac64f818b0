/* Forces every kernel of the families dequant and mma, at each tile height and for each weight. */
#include "kernels/dealing.h"
#include "tests/support/fixture.h"
#include "tests/support/layer_fixture.h"
#include "tests/support/pins.h"

TestSuite(gpu_dealt, .init = need_ampere);

/* One expert for each multiple of 8, full or up to 7 rows short. k ends in either panel. */
static void check_every_height(fixture_spec spec, const char *choices) {
  enum { EXPERTS = MG_DEQUANT_ROWS / 8 };
  int32_t counts[EXPERTS];
  for (int32_t e = 0; e < EXPERTS; e++)
    counts[e] = 8 * (e + 1) - e * 3 % 8;
  FOR_EACH_DEALT_KERNEL (kernel) {
    const pins config = pin_kernel(kernel, choices);
    spec.backend = MOEGEMM_BACKEND_CUDA;
    spec.experts = EXPERTS;
    spec.counts = counts;
    spec.n = 272;
    spec.format = format_of_kernel(kernel);
    spec.config = config.text;
    check_gemm(spec);
  }
}

Test(gpu_dealt, every_height_in_bf16) {
  check_every_height((fixture_spec){.k = 544}, "split=1");
}
Test(gpu_dealt, every_height_split_in_fp16) {
  check_every_height((fixture_spec){.k = 608, .output_type = MOEGEMM_TYPE_FP16}, "split=3");
}
Test(gpu_dealt, every_height_in_many_short_jobs_on_one_sm) {
  check_every_height((fixture_spec){.k = 64, .sm_limit = 1}, "split=1");
}

/* A row's scales for a step may lie in one word, or straddle two, or lie far apart. */
Test(gpu_dealt, mxfp8_scales_in_any_order) {
  FOR_EACH_DEALT_KERNEL (kernel)
    for (int way = 0; way < 2 * SCALE_ORDERS; way++) {
      const pins config = pin_kernel(kernel, way % 3 ? "split=1" : "split=2");
      format mxfp8 = mxfp8_format;
      mxfp8.input_type = (moegemm_type)mg_kernels[kernel].input;
      if (mg_kernels[kernel].weights == MG_E4M3 && mg_is_16_bit(mg_kernels[kernel].input))
        check_gemm((fixture_spec){MOEGEMM_BACKEND_CUDA, COUNTS(3, 0, 14, 150), .n = 272,
                                  .k = way % 2 ? 640 : 608, .scales = (scale_order)(way / 2),
                                  .format = mxfp8, .config = config.text});
    }
}

/* Their batches of four steps start anew with each slice, and go round the ring many times. */
Test(gpu_dealt, mxfp8_scales_reach_their_steps_in_jobs_of_any_length) {
  FOR_EACH_DEQUANT_KERNEL (kernel)
    for (int32_t steps = 1; steps < 40; steps += 1 + steps / 3) {
      const pins config = pin_kernel(kernel, steps % 2 ? "split=3" : "split=1");
      if (mg_kernels[kernel].weights == MG_E4M3 && mg_kernels[kernel].input == MG_BF16)
        check_gemm((fixture_spec){MOEGEMM_BACKEND_CUDA, COUNTS(3, 70, 14), .n = 272,
                                  .k = 128 * steps, .scale_spread = 10, .sm_limit = 4,
                                  .format = mxfp8_format, .config = config.text});
    }
}

/* Scales of 2^8 and more take another decoding, and NaN is only noticed on the way. */
Test(gpu_dealt, mxfp8_takes_any_scale_and_a_nan_spoils_only_its_column) {
  enum { N = 272, K = 384, SPOILT = 137 };
  FOR_EACH_DEALT_KERNEL (kernel)
    for (int32_t rows = 5; rows < 200; rows *= 3) {
      if (mg_kernels[kernel].weights != MG_E4M3 || mg_kernels[kernel].input != MG_BF16)
        continue;
      const pins config = pin_kernel(kernel, rows % 4 == 1 ? "split=1" : "split=2");
      fixture *f = fixture_create((fixture_spec){MOEGEMM_BACKEND_CUDA, COUNTS(rows), .n = N, .k = K,
                                                 .format = mxfp8_format, .config = config.text});
      for (int32_t col = 0; col < N; col += 5)
        *(uint8_t *)fixture_weight_scale(f, 0, col, col % 12) =
            (uint8_t)(col % 2 ? 135 + col / 4 : 0);
      fixture_run(f);
      fixture_check(f);
      ((uint8_t *)f->weights.host)[SPOILT * K + rows] = rows % 4 == 1 ? 0x7F : 0xFF;
      fixture_run(f);
      for (int32_t i = 0; i < rows * N; i++)
        if ((i % N == SPOILT) != !!isnan(output_value(fixture_output(f, 0)[i], MOEGEMM_TYPE_BF16)))
          cr_assert_fail("%s, %d rows: output %d", config.text, rows, i);
      fixture_destroy(f);
    }
}

Test(gpu_dealt, as_many_experts_as_a_cta_can_number_and_one_more) {
  static int32_t counts[MG_DEALT_SEGMENTS + 1];
  for (int32_t e = 0; e <= MG_DEALT_SEGMENTS; e++)
    counts[e] = e % 128 == 0 || e % 128 == 127 ? 1 + e % 9 : 0;
  for (int32_t way = 0; way < 4; way++)
    check_gemm((fixture_spec){MOEGEMM_BACKEND_CUDA, MOEGEMM_LAYOUT_OFFSETS,
                              MG_DEALT_SEGMENTS + way % 2, 16, 32, counts,
                              .format = format_of_kernel(MG_FIRST_DEQUANT_KERNEL),
                              .config = way / 2 ? "family=mma" : "family=dequant"});
}

Test(gpu_dealt, as_many_experts_of_all_heights_as_a_cta_can_sort_and_one_more) {
  static int32_t counts[MG_SORTED_SEGMENTS + 1];
  for (int32_t e = 0; e <= MG_SORTED_SEGMENTS; e++)
    counts[e] = e % 3 == 0 ? 0 : e * 37 % 151;
  FOR_EACH_DEQUANT_KERNEL (kernel) {
    const pins config = pin_kernel(kernel, kernel % 3 ? "balance=1,split=1" : "balance=1,split=2");
    for (int32_t more = 0; more < 2; more++)
      check_gemm((fixture_spec){MOEGEMM_BACKEND_CUDA, MOEGEMM_LAYOUT_OFFSETS,
                                MG_SORTED_SEGMENTS + more, 16, 160, counts,
                                .format = format_of_kernel(kernel), .config = config.text});
  }
}

Test(gpu_dealt, a_cta_may_have_more_jobs_than_it_lists_at_once) {
  for (int32_t rows = 63 * 16; rows <= 66 * 16; rows += 16)
    check_gemm((fixture_spec){MOEGEMM_BACKEND_CUDA, COUNTS(rows, 1000), .n = 16, .k = 288,
                              .sm_limit = 2, .config = "family=mma,rows=16,split=2"});
  for (int32_t tiles = 13; tiles <= 67; tiles += 3)
    check_gemm((fixture_spec){MOEGEMM_BACKEND_CUDA, COUNTS(2), .n = 128 * tiles, .k = 288,
                              .sm_limit = 2,
                              .format = format_of_kernel(MG_KERNEL_dequant_int4_bf16_n128),
                              .config = "kernel=dequant_int4_bf16_n128,split=2"});
}

Test(gpu_dealt, every_kernel_activates_in_every_gate_order) {
  FOR_EACH_DEALT_KERNEL (kernel)
    for (int way = 0; way < 6 && mg_is_16_bit(mg_kernels[kernel].input); way++) {
      const pins config = pin_kernel(kernel, way / 3 ? "split=2" : "split=1");
      layer_spec spec = {MOEGEMM_BACKEND_CUDA,
                         {.experts = 3,
                          .hidden = 288,
                          .intermediate = 320,
                          .top_k = way % 2 ? 0 : 2,
                          .max_tokens = 120,
                          .form = way % 2,
                          .gate_order = way % 3,
                          .fuse = MOEGEMM_ON,
                          .w13_config = config.text},
                         .biases = kernel % 2};
      SET_FORMAT(spec.desc, format_of_kernel(kernel));
      check_layer(spec);
    }
}

/* Token t holds a single 1, at k = t, so the check's bound is that of one weight. Scales take all
 * their type's values that give a finite weight, and a NaN spoils only its own column. */
static void check_each_weight(moegemm_backend backend, int kernel) {
  enum { K = 160, SPOILT = 77 };
  const pins config = pin_kernel(kernel, "");
  fixture *f = fixture_create((fixture_spec){backend, COUNTS(K), .n = 144, .k = K,
                                             .format = format_of_kernel(kernel),
                                             .exponent_spread = 100, .config = config.text});
  for (int32_t row = 0; row < K; row++) {
    memset(fixture_input(f, row), 0, fixture_row_bytes(f));
    put_number(fixture_input(f, row), fixture_input_type(f), row, 1);
  }
  const buffer *scales = f->source.experts ? &f->source.scales : &f->weight_scales;
  if (f->source.global_scales.bytes)
    for (size_t i = 0; i < scales->bytes; i++)
      ((uint8_t *)scales->host)[i] = (uint8_t)(i % 128 == 127 ? 0 : i);
  for (int spoil = 0; spoil < 2; spoil++) {
    const size_t row_bytes = scales->bytes / (size_t)f->spec.n;
    memset((char *)scales->host + SPOILT * row_bytes, POISON, spoil ? row_bytes : 0);
    if (f->source.experts)
      checkpoint_pack(&f->source, &f->weights);
    fixture_run(f);
    for (int32_t i = 0; spoil && i < K * f->spec.n; i++)
      if ((i % f->spec.n == SPOILT) !=
          !!isnan(output_value(fixture_output(f, 0)[i], MOEGEMM_TYPE_BF16)))
        cr_assert_fail("%s: output %d", mg_kernels[kernel].name, i);
    if (!spoil)
      fixture_check(f);
  }
  fixture_destroy(f);
}

BACKEND_TEST(decoding, each_weight_is_exact_or_rounded_once) {
  FOR_EACH_DEALT_KERNEL (kernel)
    if (mg_is_16_bit(mg_kernels[kernel].input))
      check_each_weight(backend, kernel);
}

Test(decoding, only_tuned_formats_escape_the_portable_kernel) {
  fixture_spec spec = {MOEGEMM_BACKEND_CPU, COUNTS(5), .n = 64, .k = 64};
  uint64_t state = 0;
  FOR_EACH_DEQUANT_KERNEL (kernel) {
    const format plain = format_of_kernel(kernel);
    spec.format = draw_16_bit_format(plain.weight_type, plain.input_type, &state);
    cr_assert(strstr(fixture_on_hopper(spec).kernel, "dequant_"));
  }
  spec.format = (format){MOEGEMM_TYPE_INT4, .weight_scale_type = MOEGEMM_TYPE_FP16,
                         .input_type = MOEGEMM_TYPE_BF16};
  cr_assert(fixture_on_hopper(spec).portable);
  spec.format = (format){MOEGEMM_TYPE_E4M3, .weight_block_k = 48, .input_type = MOEGEMM_TYPE_BF16};
  cr_assert(fixture_on_hopper(spec).portable);
}

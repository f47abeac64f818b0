/* Layers whose experts each take the input's columns in an order of their own. */
#include "tests/support/graph.h"
#include "tests/support/pins.h"

#include <math.h>

static const format int4 = {MOEGEMM_TYPE_INT4, .weight_block_k = 32,
                            .input_type = MOEGEMM_TYPE_BF16};

static layer_spec reordered(moegemm_backend backend, moegemm_layer_form form, format of) {
  const bool routed = form == MOEGEMM_LAYER_ROUTED;
  layer_spec spec = {backend,
                     {.experts = 4,
                      .hidden = 256,
                      .intermediate = 128,
                      .top_k = routed ? 3 : 0,
                      .max_tokens = 37,
                      .form = form,
                      .reordered = 1},
                     .share = routed ? BY_MAP : ALL_LOCAL,
                     .biases = true,
                     .row_padding = 16};
  SET_FORMAT(spec.desc, of);
  return spec;
}

BACKEND_TEST(reordering, every_kernel_of_16_bits_in_both_forms_fused_or_not) {
  for (int32_t kernel = MG_FIRST_MMA_KERNEL; kernel < MG_FIRST_SM90_KERNEL; kernel++)
    for (int way = 0; way < 4 && format_of_kernel(kernel).input_type; way++) {
      if (backend == MOEGEMM_BACKEND_CPU && way != kernel % 4) /* It has one kernel. */
        continue;
      const pins config = pin_kernel(kernel, "");
      layer_spec spec = reordered(backend, way / 2, format_of_kernel(kernel));
      spec.desc.gate_order = kernel % 3;
      spec.desc.fuse = way % 2 ? MOEGEMM_ON : MOEGEMM_OFF;
      spec.desc.w13_config = config.text;
      spec.seed = (uint64_t)kernel;
      check_layer(spec);
    }
}

BACKEND_TEST(reordering, the_simt_kernel_in_both_forms) {
  for (moegemm_layer_form form = 0; form <= MOEGEMM_LAYER_MASKED; form++) {
    layer_spec spec = reordered(backend, form, int4);
    spec.desc.w13_config = spec.desc.w2_config = "kernel=simt";
    check_layer(spec);
  }
}

/* With one SM, a CTA takes many rows, and those of several experts. */
BACKEND_TEST(reordering, rows_of_any_width_on_any_number_of_sms) {
  static const int64_t widths[] = {32, 2080, 7168, MOEGEMM_MAX_REORDERED_HIDDEN};
  for (int at = 0; at < 8; at++) {
    layer_spec spec = reordered(backend, MOEGEMM_LAYER_ROUTED, int4);
    spec.desc.hidden = widths[at / 2];
    spec.desc.intermediate = 32;
    spec.tokens = 9;
    spec.sm_limit = at % 2;
    check_layer(spec);
  }
}

BACKEND_TEST(reordering, experts_may_have_no_rows) {
  static const int32_t counts[][4] = {{0, 0, 0, 0}, {0, 30, 0, 1}, {1, 0, 0, 0}};
  for (int at = 0; at < 6; at++) {
    layer_spec spec = reordered(backend, at % 2, int4);
    spec.desc.top_k = spec.desc.form == MOEGEMM_LAYER_ROUTED;
    spec.share = ALL_LOCAL;
    spec.counts = counts[at / 2];
    check_layer(spec);
  }
}

BACKEND_TEST(reordering, lots_may_write_over_the_input) {
  layer_spec spec = reordered(backend, MOEGEMM_LAYER_ROUTED, int4);
  spec.share = ALL_LOCAL;
  spec.desc.lot_tokens = 10;
  layer_fixture *f = layer_create(spec);
  layer_run(f);
  layer_check(f);
  const buffer *both = &f->buffers[INPUT];
  f->args.output = both->twin;
  EXPECT_OK(api()->run_layer(f->plan, &f->args, &error));
  buffer_download(both);
  for (int32_t row = 0; row < f->rows; row++)
    cr_assert_arr_eq((uint16_t *)both->host + row * f->args.input_row_stride, layer_output(f, row),
                     (size_t)spec.desc.hidden * sizeof(uint16_t));
  layer_destroy(f);
}

/* A w13 that started too soon would find poison in place of the index. */
BACKEND_TEST(reordering, a_graph_follows_new_routing) {
  for (moegemm_layer_form form = 0; form <= MOEGEMM_LAYER_MASKED; form++) {
    subject s = subject_of_layer(layer_create(reordered(backend, form, int4)));
    const graph g = graph_capture(&s, 1);
    for (uint64_t seed = 1; seed <= (backend == MOEGEMM_BACKEND_CPU ? 2 : 50); seed++) {
      subject_route(&s, seed);
      subject_upload(&s);
      graph_replay(&g);
      subject_download(&s);
      subject_check(&s);
    }
    graph_destroy(&g);
    subject_destroy(&s);
  }
}

BACKEND_TEST(reordering, a_corrupt_order_spoils_only_its_expert_and_is_reported) {
  static const int32_t corrupt[] = {-1, 256, INT32_MAX, INT32_MIN};
  layer_spec spec = reordered(backend, MOEGEMM_LAYER_MASKED, int4);
  spec.counts = (int32_t[]){3, 3, 3, 3};
  layer_fixture *f = layer_create(spec);
  for (int32_t expert = 0; expert < 4; expert++) {
    int32_t *entry = (int32_t *)f->buffers[INPUT_ORDER].host + (ptrdiff_t)expert * (256 + 85);
    const int32_t sound = *entry;
    *entry = corrupt[expert];
    layer_run(f);
    *entry = sound;
    cr_assert_eq(*(uint32_t *)f->buffers[STATUS].host, MOEGEMM_DEVICE_CLAMPED);
    for (int32_t other = 0; other < 4; other++) {
      const int32_t row = other * f->spec.tokens + 2;
      cr_assert(other == expert ? isnan(output_value(*layer_output(f, row), MOEGEMM_TYPE_BF16))
                                : layer_row_is_right(f, row));
    }
  }
  layer_destroy(f);
}

BACKEND_TEST(reordering, a_run_has_an_order_exactly_if_its_plan_does) {
  layer_spec spec = reordered(backend, MOEGEMM_LAYER_ROUTED, int4);
  layer_fixture *f = layer_create(spec);
  moegemm_layer_args args = f->args;
  const int32_t *const wrong[] = {NULL, args.input_order + 1, args.workspace};
  static const char *const words[] = {"input_order is NULL", "input_order", "overlaps input_order"};
  for (int i = 0; i < 3; i++) {
    args.input_order = wrong[i];
    EXPECT_REFUSAL(api()->run_layer(f->plan, &args, &error), MOEGEMM_INVALID, words[i]);
  }
  f->spec.desc.reordered = 0;
  layer_replan(f, MOEGEMM_AUTO, MOEGEMM_AUTO, NULL);
  EXPECT_REFUSAL(api()->run_layer(f->plan, &f->args, &error), MOEGEMM_INVALID,
                 "input_order is set, but a layer that is not reordered has none");
  layer_destroy(f);
}

/* These weights could take FP8, and so few tokens would take one launch. */
static const moegemm_layer_desc kimi = {sizeof kimi,
                                        384,
                                        7168,
                                        256,
                                        8,
                                        1,
                                        .weight_type = MOEGEMM_TYPE_INT4,
                                        .precision = MOEGEMM_PRECISION_FASTEST,
                                        .reordered = 1};

static moegemm_status query(moegemm_layer_desc desc, moegemm_layer_info *info,
                            moegemm_error *error) {
  *info = (moegemm_layer_info){.struct_size = sizeof *info};
  return api()->query_layer(hopper_context(MOEGEMM_BACKEND_CPU, 0), &desc, info, error);
}

Test(reordering, the_plan_has_a_stage_for_it_and_tuned_kernels_of_16_bits) {
  moegemm_layer_desc desc = kimi;
  moegemm_layer_info info;
  for (; desc.max_tokens <= 4096; desc.max_tokens *= 64) {
    EXPECT_OK(query(desc, &info, &error));
    cr_assert(info.precision == MOEGEMM_PRECISION_UNQUANTIZED && !info.gather);
    cr_assert(strstr(info.w13_config, "dequant_int4"), "%s", info.w13_config);
    cr_assert_eq(info.stage_count, 6 - info.fuse);
    cr_assert_str_eq(info.stages[1], "reorder");
    cr_assert_str_eq(info.stages[2], "w13");
    cr_assert_str_eq(info.stages[info.stage_count - 1], "combine");
  }
}

#define REFUSES(change, status, words)                                                             \
  do {                                                                                             \
    moegemm_layer_desc desc = kimi;                                                                \
    desc.change;                                                                                   \
    EXPECT_REFUSAL(query(desc, &(moegemm_layer_info){0}, &error), status, words);                  \
  } while (0)

Test(reordering, what_cannot_run_says_why) {
  REFUSES(reordered = 2, MOEGEMM_INVALID, "reordered is 2");
  REFUSES(reserved_1_1 = 1, MOEGEMM_INVALID, "reserved_1_1 is 1");
  REFUSES(precision = MOEGEMM_PRECISION_QUANTIZED, MOEGEMM_UNSUPPORTED, "only 16-bit input");
  REFUSES(input_type = MOEGEMM_TYPE_E4M3, MOEGEMM_UNSUPPORTED, "only 16-bit input");
  REFUSES(gather = MOEGEMM_ON, MOEGEMM_UNSUPPORTED, "a reordered layer copies its rows");
  REFUSES(hidden = 16512, MOEGEMM_UNSUPPORTED, "hidden is 16512; a reordered layer takes at most");
  REFUSES(strategy = "one_launch", MOEGEMM_UNSUPPORTED, "each take their own order");
}

/* What the layer's calls refuse, and what a query promises. None of it needs a GPU. */
#include "tests/support/layer_fixture.h"

#include <math.h>

static const moegemm_layer_desc v4pro = {.struct_size = sizeof v4pro,
                                         .experts = 48,
                                         .hidden = 7168,
                                         .intermediate = 3072,
                                         .top_k = 6,
                                         .max_tokens = 8192};

static moegemm_status query_on_h100(const moegemm_layer_desc *desc, int32_t sm_limit,
                                    moegemm_layer_info *info, moegemm_error *error) {
  moegemm_context *context = open_model("h100", sm_limit);
  *info = (moegemm_layer_info){.struct_size = sizeof *info};
  const moegemm_status status = api()->query_layer(context, desc, info, error);
  api()->destroy_context(context, NULL);
  return status;
}

static moegemm_layer_info needs(moegemm_layer_desc desc) {
  moegemm_layer_info info;
  EXPECT_OK(query_on_h100(&desc, 0, &info, &error));
  return info;
}

Test(layer_query, v4pro_needs_under_1250_mb_and_grows_with_the_tokens) {
  for (int way = 0; way < 4; way++) {
    moegemm_layer_desc desc = v4pro;
    desc.fuse = MOEGEMM_ON + way % 2;
    desc.gather = MOEGEMM_ON + way / 2;
    const int64_t bytes = needs(desc).workspace_bytes;
    cr_assert_lt(bytes, 1250000000);
    desc.max_tokens *= 10;
    cr_assert_leq(needs(desc).workspace_bytes, 10 * bytes);
  }
}

Test(layer_query, a_masked_workspace_follows_max_live_rows) {
  moegemm_layer_desc desc = v4pro;
  desc.form = MOEGEMM_LAYER_MASKED;
  desc.top_k = 0;
  const int64_t by_default = needs(desc).workspace_bytes;
  desc.max_live_rows = desc.experts * desc.max_tokens;
  cr_assert_eq(needs(desc).workspace_bytes, by_default);
  desc.max_live_rows = 1024;
  cr_assert_lt(needs(desc).workspace_bytes, 64000000);
}

/* DeepSeek-V3 on one of 16 ranks, which have 8,192 tokens each. 4 in 10 of them have a slot here.
 */
Test(layer_query, a_routed_workspace_follows_max_live_rows) {
  moegemm_layer_desc desc = {
      sizeof desc, 16, 7168, 2048, 8, 57344, .input_type = MOEGEMM_TYPE_E4M3};
  desc.max_live_rows = desc.max_tokens * desc.top_k;
  cr_assert_gt(needs(desc).workspace_bytes, 7000000000);
  desc.max_live_rows = 81920;
  cr_assert_lt(needs(desc).workspace_bytes, 1500000000);
}

/* One rank of 8, with and without the hint that says so. */
Test(layer_query, lots_keep_v4pro_under_500_mb_at_16384_tokens) {
  moegemm_layer_desc desc = v4pro;
  desc.max_tokens = 16384;
  for (desc.expected_rows = 0; desc.expected_rows <= 16384; desc.expected_rows += 8192)
    cr_assert_lt(needs(desc).workspace_bytes, 500000000);
  desc.lot_tokens = desc.max_tokens;
  cr_assert_gt(needs(desc).workspace_bytes, 1700000000);
}

Test(layer_query, short_experts_are_not_read_again_for_lots) {
  moegemm_layer_desc desc = {sizeof desc, 256, 7168, 256, 8, 8192};
  const int64_t by_default = needs(desc).workspace_bytes;
  desc.lot_tokens = desc.max_tokens;
  cr_assert_eq(needs(desc).workspace_bytes, by_default);
}

Test(layer_query, stripes_are_chosen_for_narrow_experts_if_they_fit_l2) {
  moegemm_layer_desc desc = {sizeof desc, 256, 7168, 256, 8};
  for (desc.max_tokens = 256; desc.max_tokens <= 16384; desc.max_tokens *= 4)
    if (desc.max_tokens != 1024) /* There it is even. */
      cr_assert_eq(!strstr(needs(desc).w2_config, "spare=0"), desc.max_tokens == 4096);
  cr_assert(strstr(needs(v4pro).w2_config, "spare=0"));
}

Test(layer_query, what_it_reports_pins_the_same_plan) {
  moegemm_layer_desc desc = v4pro;
  for (desc.max_tokens = 1; desc.max_tokens < 20000; desc.max_tokens *= 3) {
    const moegemm_layer_info chosen = needs(desc);
    moegemm_layer_desc pinned = desc;
    pinned.fuse = chosen.fuse ? MOEGEMM_ON : MOEGEMM_OFF;
    pinned.gather = chosen.gather ? MOEGEMM_ON : MOEGEMM_OFF;
    pinned.w13_config = chosen.w13_config;
    pinned.w2_config = chosen.w2_config;
    const moegemm_layer_info again = needs(pinned);
    cr_assert_arr_eq(&again, &chosen, sizeof chosen);
    cr_assert_eq(chosen.stage_count, 5 - chosen.fuse);
    cr_assert_str_eq(chosen.stages[2], chosen.fuse ? "w2" : "activation");
  }
}

/* A second kernel costs more than a small layer can gain by it. */
Test(layer_query, a_tiny_w2_takes_the_kernel_of_w13) {
  static const char *const kernels[] = {"kernel=sm90_e4m3_n64_m128_x2",
                                        "kernel=sm90_e4m3_n64_m32_k2_raked"};
  moegemm_layer_desc desc = v4pro;
  desc.hidden = desc.intermediate = 512;
  desc.max_tokens = 1;
  for (int i = 0; i < 2; i++) {
    desc.w13_config = kernels[i];
    const moegemm_layer_info info = needs(desc);
    cr_assert_not_null(strstr(info.w2_config, kernels[i]), "%s", info.w2_config);
  }
}

Test(layer_query, it_says_when_the_simt_kernel_will_run) {
  moegemm_layer_desc desc = v4pro;
  desc.weight_type = MOEGEMM_TYPE_MXFP4;
  cr_assert(!needs(desc).portable && needs(desc).weight_layout == MOEGEMM_WEIGHTS_MXFP4_V1);
  desc.input_group = 32;
  cr_assert(!needs(desc).portable && needs(desc).input_scale_cols == 224);
  desc.input_group = MOEGEMM_WHOLE;
  cr_assert(!needs(desc).portable && !needs(desc).fuse);
  desc.weight_type = MOEGEMM_TYPE_E4M3;
  desc.weight_block_k = 16;
  cr_assert(needs(desc).portable);
}

Test(layer_query, it_does_not_fuse_where_it_cannot) {
  moegemm_layer_info info;
  moegemm_layer_desc desc = v4pro;
  EXPECT_OK(query_on_h100(&desc, 1, &info, &error));
  cr_assert_not(info.fuse);
  desc.intermediate = 3088;
  cr_assert_not(needs(desc).fuse);
  desc.fuse = MOEGEMM_ON;
  EXPECT_REFUSAL(query_on_h100(&desc, 0, &info, &error), MOEGEMM_UNSUPPORTED, "stacked up rows");
  desc.gate_order = MOEGEMM_GATE_ALTERNATING;
  cr_assert(needs(desc).fuse);
  desc.weight_block_k = 64;
  EXPECT_REFUSAL(query_on_h100(&desc, 0, &info, &error), MOEGEMM_UNSUPPORTED,
                 "smaller than an input group");
  desc.input_group = 64;
  cr_assert(needs(desc).fuse);
  desc.w13_config = "split=2";
  EXPECT_REFUSAL(query_on_h100(&desc, 0, &info, &error), MOEGEMM_UNSUPPORTED, "split tile");
}

#define REFUSES_DESC(change, status, words)                                                        \
  do {                                                                                             \
    moegemm_layer_info info;                                                                       \
    moegemm_layer_desc desc = base;                                                                \
    desc.change;                                                                                   \
    EXPECT_REFUSAL(query_on_h100(&desc, 0, &info, &error), status, words);                         \
  } while (0)

Test(layer_arguments, of_a_description) {
  moegemm_layer_desc base = v4pro;
  REFUSES_DESC(struct_size = 16, MOEGEMM_INVALID, "moegemm_layer_desc.struct_size is 16");
  REFUSES_DESC(form = 2, MOEGEMM_INVALID, "form is 2");
  REFUSES_DESC(hidden = 100, MOEGEMM_UNSUPPORTED, "hidden is 100");
  REFUSES_DESC(intermediate = 0, MOEGEMM_INVALID, "intermediate is 0");
  REFUSES_DESC(max_tokens = INT64_MAX, MOEGEMM_INVALID, "max_tokens is");
  REFUSES_DESC(max_live_rows = -9, MOEGEMM_INVALID, "max_live_rows is -9");
  REFUSES_DESC(lot_tokens = -1, MOEGEMM_INVALID, "lot_tokens is -1");
  REFUSES_DESC(w13_config = "stripe=1", MOEGEMM_UNSUPPORTED, "only a routed layer's w2 has");
  REFUSES_DESC(w2_config = "spare=8,stripe=0", MOEGEMM_UNSUPPORTED, "must be whole stripes");
  REFUSES_DESC(w2_config = "spare=8,stripe=1,split=2", MOEGEMM_UNSUPPORTED, "split tiles");
  REFUSES_DESC(w2_config = "family=mma,spare=8", MOEGEMM_UNSUPPORTED, "spares no SMs");
  REFUSES_DESC(activation = 8, MOEGEMM_INVALID, "activation is 8");
  REFUSES_DESC(gate_order = 3, MOEGEMM_INVALID, "gate_order is 3");
  REFUSES_DESC(activation_limit = 10, MOEGEMM_INVALID, "activation_limit is 10, but");
  REFUSES_DESC(input_type = MOEGEMM_TYPE_FP32, MOEGEMM_UNSUPPORTED, "input_type is 4 (fp32)");
  REFUSES_DESC(id_type = MOEGEMM_TYPE_FP32, MOEGEMM_UNSUPPORTED, "supported: int32, int64");
  REFUSES_DESC(bias_type = -7, MOEGEMM_INVALID, "bias_type is -7");
  REFUSES_DESC(input_group = 256, MOEGEMM_UNSUPPORTED,
               "input_group is 256; the quantizer supports");
  REFUSES_DESC(input_type = MOEGEMM_TYPE_INT8, MOEGEMM_UNSUPPORTED, "input_type is 7 (int8)");
  REFUSES_DESC(input_scale_type = MOEGEMM_TYPE_E8M0, MOEGEMM_UNSUPPORTED, "input_scale_type is 8");
  REFUSES_DESC(fuse = 3, MOEGEMM_INVALID, "fuse is 3");
  REFUSES_DESC(w2_config = "tiles=1", MOEGEMM_INVALID, "w2_config: ");
  REFUSES_DESC(w13_config = "kernel=simt,cluster=2", MOEGEMM_INVALID, "simt has no cluster to pin");
  REFUSES_DESC(w2_config = "kernel=cpu", MOEGEMM_UNSUPPORTED, "w2_config kernel=cpu cannot");
  base.activation = MOEGEMM_ACTIVATION_CLAMPED_SILU;
  REFUSES_DESC(activation_offset = INFINITY, MOEGEMM_INVALID, "activation_offset is inf");
  REFUSES_DESC(activation_up_limit = 1, MOEGEMM_INVALID, "activation_up_limit is 1, but");
  base.activation = MOEGEMM_ACTIVATION_GPT_OSS;
  REFUSES_DESC(activation_offset = 2, MOEGEMM_INVALID, "activation_offset is 2, but");
  REFUSES_DESC(activation_limit = NAN, MOEGEMM_INVALID, "activation_limit is nan");
  REFUSES_DESC(activation_alpha = -1, MOEGEMM_INVALID, "activation_alpha is -1");
  REFUSES_DESC(form = MOEGEMM_LAYER_MASKED, MOEGEMM_INVALID, "top_k is 6, but a masked layer");
  base.form = MOEGEMM_LAYER_MASKED;
  base.top_k = 0;
  REFUSES_DESC(gather = MOEGEMM_ON, MOEGEMM_UNSUPPORTED, "only a routed layer gathers");
  REFUSES_DESC(lot_tokens = 8, MOEGEMM_INVALID, "lot_tokens is 8");
  REFUSES_DESC(max_live_rows = -1, MOEGEMM_INVALID, "max_live_rows is -1");
}

static void expect_refused(const layer_fixture *f, const moegemm_layer_args *args,
                           const char *words) {
  EXPECT_REFUSAL(api()->run_layer(f->plan, args, &error), MOEGEMM_INVALID, words);
}

#define REFUSES_RUN(change, words)                                                                 \
  do {                                                                                             \
    moegemm_layer_args args = f->args;                                                             \
    args.change;                                                                                   \
    expect_refused(f, &args, words);                                                               \
  } while (0)

BACKEND_TEST(layer_arguments, of_a_run) {
  layer_spec spec = {backend,
                     {.experts = 2, .hidden = 32, .intermediate = 16, .top_k = 2, .max_tokens = 4},
                     .share = BY_MAP,
                     .addend = true};
  layer_fixture *f = layer_create(spec);
  char *somewhere = f->args.workspace;
  layer_upload(f);
  REFUSES_RUN(tokens = 5, "max_tokens) is 5");
  REFUSES_RUN(topk_ids = NULL, "topk_ids is NULL");
  REFUSES_RUN(w2.scales = NULL, "w2.scales is NULL");
  REFUSES_RUN(w13.bias = somewhere + 4, "w13.bias is 0x");
  REFUSES_RUN(input_scales = somewhere, "input_scales is set, but");
  REFUSES_RUN(activation_scale = f->args.topk_weights, "activation_scale is set, but");
  REFUSES_RUN(counts = f->args.expert_map, "counts is set, but a routed layer");
  REFUSES_RUN(first_expert = 1, "first_expert is set, but a layer with an expert_map");
  REFUSES_RUN(expert_map_length = 0, "expert_map_length is 0");
  REFUSES_RUN(expert_map = NULL, "expert_map is NULL");
  REFUSES_RUN(input_row_stride = 36, "input_row_stride is 36");
  REFUSES_RUN(addend_row_stride = 16, "addend_row_stride is 16");
  REFUSES_RUN(workspace_bytes--, "the plan needs");
  REFUSES_RUN(stage_limit = -1, "stage_limit is -1");
  layer_download(f);
  cr_assert_eq(*layer_output(f, 0), 0xFFFF);
  layer_destroy(f);
}

BACKEND_TEST(layer_arguments, of_a_masked_run) {
  layer_fixture *f = layer_create((layer_spec){backend, .desc = {.experts = 2,
                                                                 .hidden = 32,
                                                                 .intermediate = 16,
                                                                 .max_tokens = 4,
                                                                 .form = MOEGEMM_LAYER_MASKED,
                                                                 .input_type = MOEGEMM_TYPE_E4M3}});
  REFUSES_RUN(counts = NULL, "counts is NULL");
  REFUSES_RUN(input_scales = NULL, "input_scales is NULL");
  REFUSES_RUN(addend = f->args.output, "addend is set, but a masked layer");
  layer_destroy(f);
}

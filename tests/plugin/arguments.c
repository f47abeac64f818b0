/* Bad arguments get a status and a message that names the cause, and nothing runs. */
#include "tests/support/fixture.h"

static const moegemm_gemm_desc good = {sizeof good, .experts = 4, .n = 64, .k = 128,
                                       .max_rows = 32};

static void expect_desc_refused(const moegemm_context *context, const moegemm_gemm_desc *desc,
                                moegemm_status status, const char *words) {
  moegemm_gemm_info info = {.struct_size = sizeof info};
  moegemm_plan *plan = (moegemm_plan *)&info;
  EXPECT_REFUSAL(api()->query_gemm(context, desc, &info, &error), status, words);
  EXPECT_REFUSAL(api()->plan_gemm(context, desc, &plan, &error), status, words);
  cr_assert_null(plan);
  cr_assert_eq(api()->query_gemm(context, desc, &info, NULL), status);
}

#define REFUSE_DESC(change, status, words)                                                         \
  do {                                                                                             \
    moegemm_gemm_desc desc = good;                                                                 \
    change;                                                                                        \
    expect_desc_refused(context, &desc, MOEGEMM_##status, words);                                  \
  } while (0)

BACKEND_TEST(arguments, of_a_problem) {
  moegemm_context *context = open_context(backend, 0);
  expect_desc_refused(NULL, &good, MOEGEMM_INVALID, "context is NULL");
  expect_desc_refused(context, NULL, MOEGEMM_INVALID, "moegemm_gemm_desc is NULL");
  REFUSE_DESC(desc.struct_size -= 8, INVALID, "struct_size");
  REFUSE_DESC(desc.struct_size = SIZE_MAX, INVALID, "struct_size");
  REFUSE_DESC(desc.experts = 0, INVALID, "experts is 0; allowed: 1 to 65536");
  REFUSE_DESC((desc.weight_type = MOEGEMM_TYPE_MXFP4, desc.k = 48), UNSUPPORTED,
              "k is 48; supported: multiples of 32");
  REFUSE_DESC((desc.weight_type = MOEGEMM_TYPE_MXFP4, desc.weight_block_k = 32), INVALID,
              "weight_block_k is 32, but this packed format");
  REFUSE_DESC(desc.input_type = MOEGEMM_TYPE_INT8, UNSUPPORTED, "(int8); supported: e4m3");
  REFUSE_DESC(desc.k = -16, INVALID, "k is -16");
  REFUSE_DESC(desc.n = INT64_MAX, INVALID, "n is 9223372036854775807");
  REFUSE_DESC(desc.n = desc.k = 1 << 20, INVALID, "experts * n * k");
  REFUSE_DESC((desc.layout = MOEGEMM_LAYOUT_MASKED, desc.max_rows = 1 << 30), INVALID, "max_rows");
  REFUSE_DESC(desc.expected_rows = -1, INVALID, "expected_rows is -1");
  REFUSE_DESC(desc.layout = 4, INVALID, "layout is 4");
  REFUSE_DESC(desc.alignment = -128, INVALID, "alignment is -128");
  REFUSE_DESC(desc.input_type = 99, INVALID, "input_type is 99");
  REFUSE_DESC(desc.output_type = MOEGEMM_TYPE_FP32, UNSUPPORTED, "supported: bf16, fp16");
  REFUSE_DESC(desc.weight_scale_type = MOEGEMM_TYPE_INT8, UNSUPPORTED, "weight_scale_type");
  REFUSE_DESC(desc.input_group = 24, UNSUPPORTED, "input_group is 24; supported: multiples of 16");
  REFUSE_DESC(desc.weight_block_n = MOEGEMM_PER_TENSOR, INVALID, "weight_block_n is -2");
  REFUSE_DESC(desc.reserved = 1, INVALID, "reserved is 1");
  REFUSE_DESC(desc.config = "cluster=3", INVALID, "cluster is \"3\"; allowed: 1, 2, 4");
  REFUSE_DESC(desc.config = "kernel=best", INVALID, "which names no kernel");
  REFUSE_DESC(desc.config = "stages", INVALID, "not key=value");
  REFUSE_DESC(desc.config =
                  backend == MOEGEMM_BACKEND_CPU ? "kernel=sm90_e4m3_n128_m280" : "kernel=cpu",
              UNSUPPORTED, "cannot run this");
  api()->destroy_context(context, NULL);
}

static void expect_run_refused(const fixture *f, const moegemm_gemm_args *args, const char *words) {
  EXPECT_REFUSAL(api()->run_gemm(f->plan, args, &error), MOEGEMM_INVALID, words);
}

#define REFUSE_RUN(change, words)                                                                  \
  do {                                                                                             \
    moegemm_gemm_args args = f->args;                                                              \
    change;                                                                                        \
    expect_run_refused(f, &args, words);                                                           \
  } while (0)

BACKEND_TEST(arguments, of_a_run) {
  fixture *f = fixture_create((fixture_spec){backend, MOEGEMM_LAYOUT_OFFSETS, 1, 64, 128,
                                             (const int32_t[]){5}, .config = "queue=1"});
  fixture_upload(f);
  EXPECT_REFUSAL(api()->run_gemm(NULL, &f->args, &error), MOEGEMM_INVALID, "plan is NULL");
  REFUSE_RUN(args.struct_size = 0, "struct_size is 0");
  REFUSE_RUN(args.rows++, "max_rows) is 9; allowed: 0 to 8");
  REFUSE_RUN(args.rows = -1, "is -1");
  REFUSE_RUN(args.expert_index = NULL, "expert_index is NULL");
  REFUSE_RUN(args.weight_scales = NULL, "weight_scales is NULL");
  REFUSE_RUN(args.input = (const char *)args.input + 8, "aligned to 16 bytes");
  REFUSE_RUN(args.input_scales = (const char *)args.input_scales + 2, "aligned to 4 bytes");
  REFUSE_RUN(args.input_row_stride = 112, "input_row_stride is 112");
  REFUSE_RUN(args.output_row_stride = 68, "multiples of 8");
  REFUSE_RUN(args.input_row_stride = INT64_C(1) << 39, "span more than 2^40");
  REFUSE_RUN(args.input_scale_strides.row = INT64_MIN, "input_scale_strides.row");
  REFUSE_RUN(args.workspace_bytes--, "workspace_bytes");
  if (f->args.workspace_bytes)
    REFUSE_RUN(args.workspace = NULL, "workspace is NULL");
  fixture_download(f);
  fixture_route(f, (const int32_t[]){0});
  fixture_check(f);
  fixture_destroy(f);
}

Test(arguments, longer_structs_are_accepted_if_their_tail_is_zero) {
  moegemm_context *context = open_context(MOEGEMM_BACKEND_CPU, 0);
  struct {
    moegemm_gemm_desc desc;
    int64_t newer;
  } longer = {good, 0};
  struct {
    moegemm_gemm_info info;
    int64_t newer;
  } answer = {{.struct_size = sizeof answer}, -1};
  longer.desc.struct_size = sizeof longer;
  EXPECT_OK(api()->query_gemm(context, &longer.desc, &answer.info, &error));
  cr_assert(answer.info.struct_size == sizeof answer && answer.newer == 0);
  cr_assert(answer.info.index_length == 5 && answer.info.weight_bytes == 8192);
  longer.newer = 1;
  expect_desc_refused(context, &longer.desc, MOEGEMM_UNSUPPORTED, "is not zero");
  api()->destroy_context(context, NULL);
}

Test(arguments, of_a_context) {
  cr_assert_null(moegemm_get_api(MOEGEMM_API_MAJOR + 1));
  cr_assert_eq(api()->struct_size, sizeof(moegemm_api));
  moegemm_context *context = NULL;
  moegemm_context_desc desc = {sizeof desc, .backend = 7};
  EXPECT_REFUSAL(api()->create_context(&desc, &context, &error), MOEGEMM_INVALID, "backend is 7");
  desc = (moegemm_context_desc){sizeof desc, .sm_limit = -1};
  EXPECT_REFUSAL(api()->create_context(&desc, &context, &error), MOEGEMM_INVALID, "sm_limit is -1");
  desc = (moegemm_context_desc){sizeof desc, .modelled_device = "v100"};
  EXPECT_REFUSAL(api()->create_context(&desc, &context, &error), MOEGEMM_INVALID,
                 "h100, h200, h20");

  context = open_model("h200", 0);
  moegemm_plan *plan = NULL;
  EXPECT_REFUSAL(api()->plan_gemm(context, &good, &plan, &error), MOEGEMM_NO_DEVICE, "no plan");
  moegemm_config_info info = {.struct_size = sizeof info};
  EXPECT_REFUSAL(api()->rank_gemm_configs(context, &good, 999, &info, NULL, &error),
                 MOEGEMM_INVALID, "rank is 999");
  api()->destroy_context(context, NULL);
}

Test(arguments, a_cuda_context_never_falls_back_to_the_cpu) {
  moegemm_context *context = NULL;
  moegemm_error failure;
  moegemm_context_info info = {.struct_size = sizeof info};
  const moegemm_status status = api()->create_context(NULL, &context, &failure);
  if (status == MOEGEMM_OK) {
    EXPECT_OK(api()->describe_context(context, &info, &error));
    cr_assert(info.backend == MOEGEMM_BACKEND_CUDA && info.sm_count > 0);
  } else {
    cr_assert(status == MOEGEMM_NO_DEVICE && !context && strstr(failure.message, "no usable GPU"));
  }
  api()->destroy_context(context, NULL);
}

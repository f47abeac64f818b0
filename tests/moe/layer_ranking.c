/* A layer's candidates are ranked, pinned, explained and tuned like a GEMM's. */
#include "tests/support/backend.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char folder[] = "/tmp/moegemm-layers-XXXXXX";
static const char path[] = "cache.txt";

static void enter_folder(void) {
  cr_assert(mkdtemp(folder) && chdir(folder) == 0);
}

static void leave_folder(void) {
  unlink(path);
  unlink("cache.txt.lock");
  rmdir(folder);
}

TestSuite(layer_ranking, .init = enter_folder, .fini = leave_folder);

static moegemm_layer_desc qwen(int64_t tokens) {
  return (moegemm_layer_desc){sizeof(moegemm_layer_desc), 128, 2048, 768, 8, tokens};
}

static int32_t count_of(const moegemm_context *context, moegemm_layer_desc desc) {
  int32_t count = 0;
  EXPECT_OK(api()->rank_layer_configs(context, &desc, 0, NULL, &count, &error));
  return count;
}

static moegemm_layer_config_info at_rank(const moegemm_context *context, moegemm_layer_desc desc,
                                         int32_t rank) {
  moegemm_layer_config_info info = {.struct_size = sizeof info};
  EXPECT_OK(api()->rank_layer_configs(context, &desc, rank, &info, NULL, &error));
  return info;
}

static moegemm_layer_desc pinned_to(moegemm_layer_desc desc, const moegemm_layer_config_info *to) {
  desc.strategy = to->strategy;
  desc.fuse = to->fuse ? MOEGEMM_ON : MOEGEMM_OFF;
  desc.gather = to->gather ? MOEGEMM_ON : MOEGEMM_OFF;
  desc.w13_config = to->w13_config;
  desc.w2_config = to->w2_config;
  return desc;
}

static bool plans_as(const moegemm_context *context, moegemm_layer_desc desc,
                     const moegemm_layer_config_info *candidate) {
  moegemm_layer_info info = {.struct_size = sizeof info};
  EXPECT_OK(api()->query_layer(context, &desc, &info, &error));
  return info.fuse == candidate->fuse && info.gather == candidate->gather &&
         strcmp(info.strategy, candidate->strategy) == 0 &&
         strcmp(info.w13_config, candidate->w13_config) == 0 &&
         strcmp(info.w2_config, candidate->w2_config) == 0;
}

Test(layer_ranking, the_first_is_the_plan_and_each_can_be_pinned) {
  moegemm_context *context = open_model("h100", 0);
  for (int64_t tokens = 1; tokens <= 4096; tokens *= 64) {
    const moegemm_layer_desc desc = qwen(tokens);
    moegemm_layer_config_info ahead = at_rank(context, desc, 0);
    cr_assert(plans_as(context, desc, &ahead) && strstr(ahead.verdict, "chosen"));
    unsigned ways = 0;
    for (int32_t rank = 1; rank < count_of(context, desc); rank++) {
      const moegemm_layer_config_info info = at_rank(context, desc, rank);
      cr_assert(info.legal && info.predicted_us >= ahead.predicted_us, "rank %d", rank);
      cr_assert(plans_as(context, pinned_to(desc, &info), &info) &&
                strstr(info.verdict, "lost by"));
      ways |= 1U << (info.fuse + 2 * info.gather);
      ahead = info;
    }
    cr_assert_eq(ways, 0xF, "%d tokens", (int)tokens);
  }
  api()->destroy_context(context, NULL);
}

Test(layer_ranking, pinning_all_else_ranks_the_launches_of_w2) {
  moegemm_context *context = open_model("h100", 0);
  const moegemm_layer_config_info best = at_rank(context, qwen(64), 0);
  moegemm_layer_desc desc = pinned_to(qwen(64), &best);
  cr_assert_eq(count_of(context, desc), 1);
  desc.w2_config = NULL;
  cr_assert_gt(count_of(context, desc), 20);
  const moegemm_layer_config_info other = at_rank(context, desc, 20);
  cr_assert_str_eq(other.w13_config, best.w13_config);
  cr_assert_str_neq(other.w2_config, best.w2_config);
  api()->destroy_context(context, NULL);
}

Test(layer_ranking, what_cannot_run_says_why) {
  moegemm_context *context = open_model("h100", 0);
  moegemm_layer_desc desc = qwen(64);
  desc.input_group = MOEGEMM_WHOLE;
  const moegemm_layer_config_info last = at_rank(context, desc, count_of(context, desc) - 1);
  cr_assert(!last.legal && last.fuse &&
            strstr(last.verdict, "w13 is not legal: a scale per token"));
  moegemm_layer_config_info info = {.struct_size = sizeof info};
  EXPECT_REFUSAL(api()->rank_layer_configs(context, &desc, 1000, &info, NULL, &error),
                 MOEGEMM_INVALID, "rank is 1000");
  desc.strategy = "whole";
  EXPECT_REFUSAL(api()->rank_layer_configs(context, &desc, 0, &info, NULL, &error), MOEGEMM_INVALID,
                 "strategy is \"whole\"; allowed: staged");
  api()->destroy_context(context, NULL);
}

Test(layer_ranking, a_tuned_layer_serves_nearby_batches_of_its_shape_unless_it_is_pinned) {
  moegemm_context *context = open_model("h100", 0);
  const moegemm_layer_config_info odd = at_rank(context, qwen(64), 40);
  const moegemm_layer_desc stored = pinned_to(qwen(64), &odd);
  const moegemm_gemm_desc gemm = {sizeof gemm, 8, 512, 512, 64};
  EXPECT_OK(api()->store_layer_tuning(context, path, &stored, 200, &error));
  EXPECT_OK(api()->store_tuning(context, path, &gemm, 10, &error));
  EXPECT_OK(api()->load_tuning(context, path, &error));

  cr_assert(plans_as(context, qwen(64), &odd) && plans_as(context, qwen(80), &odd));
  cr_assert(at_rank(context, qwen(64), 0).tuned && !at_rank(context, qwen(64), 1).tuned);
  moegemm_layer_desc others[] = {qwen(128), qwen(64), qwen(64), qwen(64)};
  others[1].gate_order = MOEGEMM_GATE_NONE;
  others[2].weight_type = MOEGEMM_TYPE_INT8;
  others[3].fuse = odd.fuse ? MOEGEMM_OFF : MOEGEMM_ON;
  for (size_t i = 0; i < sizeof others / sizeof *others; i++)
    cr_assert_not(at_rank(context, others[i], 0).tuned, "case %zu", i);
  api()->destroy_context(context, NULL);
}

Test(layer_ranking, a_reordered_layer_is_tuned_apart) {
  moegemm_context *context = open_model("h100", 0);
  moegemm_layer_desc descs[] = {qwen(64), qwen(64)};
  descs[1].reordered = 1;
  for (int i = 0; i < 2; i++) {
    descs[i].precision = MOEGEMM_PRECISION_UNQUANTIZED;
    cr_assert_not(at_rank(context, descs[i], 0).tuned);
    EXPECT_OK(api()->store_layer_tuning(context, path, &descs[i], 200, &error));
    EXPECT_OK(api()->load_tuning(context, path, &error));
  }
  cr_assert(at_rank(context, descs[0], 0).tuned && at_rank(context, descs[1], 0).tuned);
  api()->destroy_context(context, NULL);
}

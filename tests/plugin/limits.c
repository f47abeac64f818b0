/* The documented limits: a problem at one is taken, and one past it is refused by name. Only
 * queries are made, which take no memory. */
#include "tests/support/fixture.h"

#define LIMIT(query, field, most, step, words)                                                     \
  do {                                                                                             \
    desc = small;                                                                                  \
    desc.field = (most);                                                                           \
    EXPECT_OK(api()->query(context, &desc, &info, &error));                                        \
    desc.field += (step);                                                                          \
    EXPECT_REFUSAL(api()->query(context, &desc, &info, &error), MOEGEMM_INVALID, words);           \
  } while (0)

static const moegemm_context *context;

static void model_a_hopper(void) {
  context = hopper_context(MOEGEMM_BACKEND_CPU, 0);
}

TestSuite(limits, .init = model_a_hopper, .timeout = 60);

Test(limits, of_a_gemm) {
  moegemm_gemm_info info = {.struct_size = sizeof info};
  moegemm_gemm_desc small = {sizeof small, .experts = 4, .n = 64, .k = 64, .max_rows = 8};
  moegemm_gemm_desc desc;
  FOR_EACH_SAMPLE(sample) {
    SET_FORMAT(small, *sample);
    FOR_EACH_LAYOUT (layout) {
      small.layout = layout;
      LIMIT(query_gemm, experts, 65536, 1, "experts is 65537; allowed: 1 to 65536");
      LIMIT(query_gemm, n, 1 << 20, 32, "n is 1048608; allowed: 1 to 1048576");
      LIMIT(query_gemm, k, 1 << 20, 32, "k is 1048608; allowed: ");
      LIMIT(query_gemm, max_rows, 1 << (layout == MOEGEMM_LAYOUT_MASKED ? 28 : 30), 1,
            "max_rows is");
    }
  }
  small.n = small.k = 1 << 16;
  LIMIT(query_gemm, experts, 255, 1, "experts * n * k");
}

Test(limits, of_a_layer) {
  moegemm_layer_info info = {.struct_size = sizeof info};
  moegemm_layer_desc small = {sizeof small,       .experts = 4, .hidden = 64,
                              .intermediate = 64, .top_k = 2,   .max_tokens = 8};
  moegemm_layer_desc desc;
  FOR_EACH_SAMPLE(sample) {
    SET_FORMAT(small, *sample);
    LIMIT(query_layer, experts, 4096, 1, "experts is 4097; allowed: 1 to 4096");
    LIMIT(query_layer, top_k, 32, 1, "top_k is 33; allowed: 1 to 32");
    LIMIT(query_layer, hidden, 1 << 20, 32, "hidden is 1048608; allowed: ");
    LIMIT(query_layer, intermediate, 1 << 19, 32, "intermediate is 524320; allowed: ");
    LIMIT(query_layer, max_tokens, 1 << 29, 1, "max_tokens is 536870913; allowed: 0 to 536870912");
  }
  small.hidden = 1 << 12;
  LIMIT(query_layer, max_tokens, 1 << 27, 1, "the rows of max_tokens");
}

static const int64_t gemm_workspace_limit = 64000000;

Test(limits, a_gemm_workspace_is_under_64_mb_whatever_the_rows) {
  moegemm_gemm_info info = {.struct_size = sizeof info};
  moegemm_gemm_desc desc = {sizeof desc, .experts = 48, .n = 6144, .k = 7168};
  FOR_EACH_SAMPLE(sample)
  FOR_EACH_LAYOUT (layout)
    for (desc.max_rows = 1; desc.max_rows <= 10000000; desc.max_rows *= 10) {
      SET_FORMAT(desc, *sample);
      desc.layout = layout;
      EXPECT_OK(api()->query_gemm(context, &desc, &info, &error));
      cr_assert_lt(info.workspace_bytes, gemm_workspace_limit);
    }
}

static int64_t workspace_of(moegemm_layer_desc desc, int64_t tokens) {
  moegemm_layer_info info = {.struct_size = sizeof info};
  desc.max_tokens = tokens;
  EXPECT_OK(api()->query_layer(context, &desc, &info, &error));
  return info.workspace_bytes;
}

/* Apart from the two GEMMs' workspace, which is bounded but comes and goes with their schedules. */
Test(limits, ten_times_the_tokens_take_at_most_ten_times_the_workspace) {
  moegemm_layer_desc desc = {sizeof desc, .experts = 48, .hidden = 7168, .intermediate = 3072};
  FOR_EACH_SAMPLE(sample)
  for (desc.form = 0; desc.form <= MOEGEMM_LAYER_MASKED; desc.form++)
    for (int64_t tokens = 1; tokens <= 8192; tokens *= 2) {
      SET_FORMAT(desc, *sample);
      desc.top_k = desc.form == MOEGEMM_LAYER_ROUTED ? 6 : 0;
      cr_assert_leq(workspace_of(desc, 10 * tokens),
                    10 * workspace_of(desc, tokens) + gemm_workspace_limit, "%d tokens, form %d",
                    (int)tokens, desc.form);
    }
}

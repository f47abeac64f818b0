/* From a command line to a layer's shape, routing and pins. None of this needs the library. */
#include "layer/pins.h"
#include "support.h"

static struct options options;
static struct case_list list;
static struct draw draw;

static void free_both(void) {
  free_draw(&draw);
  free_cases(&list);
}

TestSuite(layer_cases, .fini = free_both);

static void draw_first(const char *const *words) {
  struct failure failure;
  cr_assert(load_words(words, &options, &list, &failure), "%s", failure.text);
  cr_assert_eq(list.kind, LAYER_CASES);
  free_draw(&draw);
  draw = draw_layer(&list.cases->layer, &options);
}

Test(layer_cases, a_model_is_sharded_and_keeps_its_recipe) {
  draw_first(WORDS("bench", "--model=v4pro", "--ep=8", "--tp=2", "--tokens=128,1"));
  cr_assert_eq(list.count, 2);
  cr_expect_str_eq(list.cases[1].name, "v4pro-ep8-tp2-1");
  const moegemm_layer_desc *desc = &draw.desc;
  cr_expect(desc->experts == 48 && desc->hidden == 7168 && desc->intermediate == 1536);
  cr_expect(desc->top_k == 6 && desc->max_tokens == 128 && desc->expected_rows == 128 * 6 / 8);
  cr_expect_eq(desc->activation, MOEGEMM_ACTIVATION_CLAMPED_SILU);
  cr_expect_eq(desc->weighting, MOEGEMM_WEIGHT_BEFORE_W2);
  cr_expect_eq(desc->scale_rounding, MOEGEMM_SCALES_POWER_OF_TWO);

  draw_first(WORDS("bench", "--only=qwen30b-1", "--like=gptoss"));
  cr_expect(desc->hidden == 2048 && desc->gate_order == MOEGEMM_GATE_ALTERNATING && draw.biases);
}

Test(layer_cases, a_share_of_mxfp4_is_rounded_up_to_whole_groups) {
  draw_first(WORDS("bench", "--model=gptoss", "--tp=4"));
  cr_expect_eq(draw.desc.intermediate, 720);
  draw_first(WORDS("bench", "--model=gptoss", "--tp=4", "--weights=mxfp4"));
  cr_expect_eq(draw.desc.intermediate, 736);
  draw_first(WORDS("bench", "--model=gptoss", "--tp=8", "--weights=mxfp4"));
  cr_expect_eq(draw.desc.intermediate, 384);
}

Test(layer_cases, only_prefers_gemms_unless_layers_are_asked_for) {
  struct failure failure;
  cr_assert(load_words(WORDS("bench", "--only=v4pro-*"), &options, &list, &failure));
  cr_expect_eq(list.kind, GEMM_CASES);
  draw_first(WORDS("bench", "--only=v4pro-*", "--layers"));
  cr_expect_eq(list.count, 5);
  draw_first(WORDS("bench", "--layers"));
  cr_expect_eq(list.count, 14);
}

static int64_t busiest_expert(const char *routing) {
  draw_first(WORDS("bench", "--only=v4pro-8192", "--routing", routing));
  cr_expect_eq(draw.w13.owned_rows, INT64_C(8192) * 6);
  for (const int32_t *ids = draw.ids; ids < draw.ids + draw.top_k_length; ids += 6)
    for (int i = 0; i < 6; i++)
      for (int j = 0; j < i; j++)
        cr_assert_neq(ids[i], ids[j]);
  int64_t most = 0;
  for (int64_t i = 0; i < draw.w13.segment_count; i++)
    most = larger(most, draw.w13.segments[i].rows);
  return most;
}

Test(layer_cases, tokens_pick_distinct_experts) {
  cr_expect_eq(busiest_expert("even"), 1024);
  const int64_t random = busiest_expert("random");
  cr_expect(random > 1024 && random < 1200);
  cr_expect_gt(busiest_expert("skewed"), 2000);
}

Test(layer_cases, the_busiest_rank_is_measured) {
  draw_first(WORDS("bench", "--model=v4pro", "--ep=8", "--tokens=128"));
  int64_t rows[8] = {0};
  for (int64_t i = 0; i < draw.top_k_length; i++)
    rows[draw.ids[i] / 48]++;
  cr_expect_eq(draw.w13.owned_rows, rows[draw.first_expert / 48]);
  for (int rank = 0; rank < 8; rank++)
    cr_expect(rows[rank] > 0 && rows[rank] <= draw.w13.owned_rows);

  draw_first(WORDS("bench", "--model=v4pro", "--ep=8", "--tokens=128", "--routing=even"));
  cr_expect(draw.w13.owned_rows == 96 && draw.w13.segment_count == 48);
}

Test(layer_cases, only_live_experts_and_needed_tokens_count_as_traffic) {
  const double expert = 3.0 * 7168 * 3072, row = 7168 * 2;
  draw_first(WORDS("bench", "--only=v4pro-1"));
  cr_expect_eq(touched_bytes(&draw), 6 * expert + 2 * row);
  draw_first(WORDS("bench", "--only=v4pro-1", "--weights=mxfp4"));
  cr_expect_eq(touched_bytes(&draw), 6 * expert * 4.25 / 8 + 2 * row);
  /* In turns, three of four tokens reach the first of eight ranks. */
  draw_first(WORDS("bench", "--model=v4pro", "--ep=8", "--tokens=4", "--routing=even"));
  cr_expect_eq(touched_bytes(&draw), 3 * expert + (3 + 4) * row);
}

Test(layer_cases, a_plan_is_spelled_as_the_config_that_pins_it) {
  const moegemm_layer_info info = {
      .fuse = 1, .w13_config = "kernel=wide,split=auto", .w2_config = "ctas=2,kernel=slim"};
  struct pins pins;
  struct failure failure;
  cr_assert(parse_pins(spell_plan(&info).text, &pins, &failure), "%s", failure.text);
  const moegemm_layer_desc desc = pinned((moegemm_layer_desc){0}, &pins);
  cr_expect(desc.fuse == MOEGEMM_ON && desc.gather == MOEGEMM_OFF);
  cr_expect_str_eq(desc.w13_config, info.w13_config);
  cr_expect_str_eq(desc.w2_config, info.w2_config);
  const struct config_text kernel = kernel_in(info.w2_config);
  cr_expect_str_eq(kernel.text, "slim");
}

/* A layer that chooses its experts from logits, in either strategy. */
#include "reference/router.h"
#include "tests/support/layer_fixture.h"
#include "tests/support/random.h"

#include <stdlib.h>

enum { LOGITS, BIAS, IS_PADDING, CHOSEN_IDS, CHOSEN_WEIGHTS, SCRATCH, ROUTER_BUFFERS };
enum { TOKENS = 7, FEW_TOKENS = 4, PADDING = 3 };

typedef struct {
  layer_fixture *plain; /* The same layer, for ids that the caller brings. */
  moegemm_layer_desc desc;
  moegemm_layer_plan *plan;
  moegemm_layer_args args;
  buffer buffers[ROUTER_BUFFERS];
} routed_layer;

/* Logits are multiples of 1/16, so many are equal. No two biased scores are close. */
static void draw_logits(routed_layer *r, uint64_t seed) {
  for (int64_t i = 0; i < TOKENS * r->args.router_logits_row_stride; i++)
    put_number(r->buffers[LOGITS].host, r->desc.logit_type, i, random_int(&seed, -64, 64) / 16.0);
  for (int32_t id = 0; id < r->desc.router_experts; id++)
    ((float *)r->buffers[BIAS].host)[id] = (float)random_int(&seed, -99999, 99999) / 4e5F;
  for (int32_t token = 0; token < TOKENS; token++)
    ((uint8_t *)r->buffers[IS_PADDING].host)[token] = (uint8_t)ANY_OF(&seed, 0, 0, 0, 1, 128);
}

/* `desc` has only its top_k, the router's fields, and perhaps max_tokens. */
static routed_layer create(moegemm_backend backend, moegemm_layer_desc desc, bool biased) {
  if (desc.precision && backend == MOEGEMM_BACKEND_CUDA)
    need_ampere();
  desc.struct_size = sizeof desc;
  desc.strategy = desc.precision ? "one_launch" : NULL;
  desc.experts = desc.router_experts + desc.shared_slots;
  desc.hidden = desc.intermediate = 32;
  desc.max_tokens = desc.max_tokens ? desc.max_tokens : TOKENS;
  desc.logit_type = desc.logit_type ? desc.logit_type : MOEGEMM_TYPE_FP32;
  const layer_spec plain = {backend,
                            {0, desc.experts, 32, 32, desc.top_k, desc.max_tokens,
                             .id_type = desc.id_type, .strategy = desc.strategy,
                             .precision = desc.precision},
                            .biases = true};
  routed_layer r = {layer_create(plain), desc};
  moegemm_layer_info info = {.struct_size = sizeof info};
  EXPECT_OK(api()->query_layer(shared_context(backend, 0), &desc, &info, &error));
  EXPECT_OK(api()->plan_layer(shared_context(backend, 0), &desc, &r.plan, &error));
  cr_assert_str_eq(info.stages[0], desc.precision                  ? "layer"
                                   : desc.max_tokens <= FEW_TOKENS ? "dispatch"
                                                                   : "route");

  const int64_t stride = desc.router_experts + PADDING;
  r.buffers[LOGITS] = buffer_create(backend, TOKENS * stride, type_bytes(desc.logit_type));
  r.buffers[BIAS] = buffer_create(backend, desc.router_experts, sizeof(float));
  r.buffers[IS_PADDING] = buffer_create(backend, TOKENS, sizeof(uint8_t));
  r.buffers[CHOSEN_IDS] =
      buffer_create(backend, TOKENS * desc.top_k, type_bytes(r.plain->spec.desc.id_type));
  r.buffers[CHOSEN_WEIGHTS] = buffer_create(backend, TOKENS * desc.top_k, sizeof(float));
  r.buffers[SCRATCH] = buffer_create_scratch(backend, info.workspace_bytes);
  r.args = r.plain->args;
  r.args.topk_ids = r.args.topk_weights = NULL;
  r.args.router_logits = r.buffers[LOGITS].twin;
  r.args.router_logits_row_stride = stride;
  r.args.router_bias = biased ? r.buffers[BIAS].twin : NULL;
  r.args.chosen_ids = r.buffers[CHOSEN_IDS].twin;
  r.args.chosen_weights = r.buffers[CHOSEN_WEIGHTS].twin;
  r.args.workspace = r.buffers[SCRATCH].twin;
  r.args.workspace_bytes = info.workspace_bytes;
  draw_logits(&r, (uint64_t)desc.router_experts);
  return r;
}

static void destroy(routed_layer *r) {
  for (int i = 0; i < ROUTER_BUFFERS; i++)
    buffer_destroy(&r->buffers[i]);
  EXPECT_OK(api()->destroy_layer_plan(r->plan, &error));
  layer_destroy(r->plain);
}

static void run(routed_layer *r) {
  buffers_upload(r->buffers, ROUTER_BUFFERS);
  layer_upload(r->plain);
  EXPECT_OK(api()->run_layer(r->plan, &r->args, &error));
  layer_download(r->plain);
  buffer_fetch(&r->buffers[CHOSEN_IDS]);
  buffer_fetch(&r->buffers[CHOSEN_WEIGHTS]);
  buffers_check_guards(r->buffers, ROUTER_BUFFERS);
}

static int64_t chosen_id(const routed_layer *r, int32_t slot) {
  const void *ids = r->buffers[CHOSEN_IDS].host;
  return r->desc.id_type == MOEGEMM_TYPE_INT64 ? ((const int64_t *)ids)[slot]
                                               : ((const int32_t *)ids)[slot];
}

/* Also hands the token's choices to the plain layer. */
static void check_token(const routed_layer *r, int32_t token) {
  double logits[MOEGEMM_MAX_ROUTER_EXPERTS] = {0};
  double weights[MOEGEMM_MAX_TOP_K] = {0};
  int32_t ids[MOEGEMM_MAX_TOP_K] = {0};
  for (int32_t id = 0; id < r->desc.router_experts; id++)
    logits[id] = get_number(r->buffers[LOGITS].host, r->desc.logit_type,
                            token * r->args.router_logits_row_stride + id);
  route_logits(&r->desc, logits, r->args.router_bias ? r->buffers[BIAS].host : NULL, ids, weights);
  const bool is_padding = r->args.is_padding && ((uint8_t *)r->buffers[IS_PADDING].host)[token];
  for (int32_t i = 0, slot = token * (int32_t)r->desc.top_k; i < r->desc.top_k; i++, slot++) {
    ids[i] = is_padding ? -1 : ids[i];
    weights[i] = is_padding ? 0 : weights[i];
    const float weight = ((float *)r->buffers[CHOSEN_WEIGHTS].host)[slot];
    cr_assert_eq(chosen_id(r, slot), ids[i], "token %d, slot %d", token, i);
    cr_assert(fabs(weight - weights[i]) <= 1e-5 * fabs(weights[i]), "%g, not %g", weight,
              weights[i]);
    layer_set_id(r->plain, slot, ids[i], ids[i]);
    ((float *)r->plain->buffers[ROUTER_WEIGHTS].host)[slot] = weight;
  }
}

/* The output is that of the choices, whether or not the caller asks for them. */
static void check(routed_layer r) {
  const buffer *output = &r.plain->buffers[OUTPUT];
  run(&r);
  for (int32_t token = 0; token < r.desc.max_tokens; token++)
    check_token(&r, token);
  layer_check(r.plain);
  void *first = buffer_copy(output);
  r.args.chosen_ids = r.args.chosen_weights = NULL;
  run(&r);
  cr_assert_arr_eq(output->host, first, output->bytes);
  layer_run(r.plain);
  cr_assert_arr_eq(output->host, first, output->bytes);
  free(first);
  destroy(&r);
}

BACKEND_TEST(router, every_rule_chooses_as_the_header_says) {
  static const moegemm_layer_desc sizes[] = {
      {.top_k = 1, .router_experts = 1},
      {.top_k = 5, .router_experts = 5, .router_groups = 5, .router_top_groups = 5},
      {.top_k = 2, .router_experts = 6, .router_groups = 6, .router_top_groups = 3},
      {.top_k = 6,
       .router_experts = 60,
       .router_groups = 3,
       .router_top_groups = 1,
       .shared_slots = 2},
      {.top_k = 9,
       .router_experts = 256,
       .router_groups = 8,
       .router_top_groups = 4,
       .shared_slots = 1,
       .shared_weight = 0.4F},
      {.top_k = 32, .router_experts = 1024, .router_groups = 32, .router_top_groups = 2},
      {.top_k = 10, .router_experts = 513}};
  enum { SIZES = sizeof sizes / sizeof *sizes };
  for (int kind = 0; kind < 18 * SIZES; kind++) {
    uint64_t state = (uint64_t)kind;
    moegemm_layer_desc desc = sizes[kind / 6 % SIZES];
    desc.scoring = MOEGEMM_SCORING_SOFTMAX + kind % 3;
    desc.precision = kind / 6 / SIZES == 1;
    desc.max_tokens = kind / 6 / SIZES == 2 ? 1 + kind % FEW_TOKENS : TOKENS;
    desc.renormalize = ANY_OF(&state, 0, 1);
    desc.routed_scale = (float)ANY_OF(&state, 0, 5) / 2;
    desc.logit_type = ANY_OF(&state, MOEGEMM_TYPE_FP32, MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_FP16);
    desc.id_type = ANY_OF(&state, MOEGEMM_TYPE_INT32, MOEGEMM_TYPE_INT64);
    routed_layer r = create(backend, desc, kind / 3 % 2);
    r.args.is_padding = ANY_OF(&state, 0, 1) ? r.buffers[IS_PADDING].twin : NULL;
    check(r);
  }
}

BACKEND_TEST(router, chooses_once_for_all_lots) {
  const moegemm_layer_desc desc = {
      .top_k = 2, .scoring = MOEGEMM_SCORING_SOFTMAX, .router_experts = 6, .lot_tokens = 2};
  check(create(backend, desc, false));
}

BACKEND_TEST(router, logits_that_are_equal_or_not_finite_give_distinct_experts_and_finite_weights) {
  static const double rows[TOKENS][4] = {{NAN, NAN, NAN, NAN},
                                         {-INFINITY, -INFINITY, -INFINITY, -INFINITY},
                                         {INFINITY, 1, INFINITY, INFINITY},
                                         {NAN, 1, -INFINITY, NAN},
                                         {-0.0, 0, -0.0, 0},
                                         {2, 2, 2, 2},
                                         {NAN, -INFINITY, 3, INFINITY}};
  for (int kind = 0; kind < 12; kind++) {
    const moegemm_layer_desc desc = {.top_k = 2,
                                     .precision = kind / 6,
                                     .scoring = MOEGEMM_SCORING_SOFTMAX + kind % 3,
                                     .router_experts = 4,
                                     .router_groups = kind / 3 % 2 * 2,
                                     .router_top_groups = kind / 3 % 2,
                                     .renormalize = 1};
    routed_layer r = create(backend, desc, false);
    for (int i = 0; i < TOKENS * 4; i++)
      put_number(r.buffers[LOGITS].host, MOEGEMM_TYPE_FP32, i / 4 * (4 + PADDING) + i % 4,
                 rows[i / 4][i % 4]);
    check(r);
  }
}

static const moegemm_layer_desc grouped = {.top_k = 3,
                                           .scoring = MOEGEMM_SCORING_SIGMOID,
                                           .router_experts = 8,
                                           .router_groups = 4,
                                           .router_top_groups = 2};

#define FIELD(name) offsetof(moegemm_layer_desc, name)

BACKEND_TEST(router, a_bad_rule_is_named) {
  static const struct {
    size_t offset;
    int32_t bits; /* Of a float, -1 is a NaN. */
    const char *words;
  } mistakes[] = {{FIELD(scoring), 4, "scoring"},
                  {FIELD(scoring), 0, "without a scoring"},
                  {FIELD(router_experts), 2, "router_experts"},
                  {FIELD(router_experts), 1028, "router_experts"},
                  {FIELD(router_groups), 3, "does not divide"},
                  {FIELD(router_groups), -1, "router_groups"},
                  {FIELD(router_groups), 0, "router_top_groups"},
                  {FIELD(router_top_groups), 1, "room for the chosen"},
                  {FIELD(router_top_groups), 5, "router_top_groups"},
                  {FIELD(shared_slots), 3, "shared_slots"},
                  {FIELD(shared_weight), 1, "without shared_slots"},
                  {FIELD(routed_scale), -1, "routed_scale"},
                  {FIELD(renormalize), 2, "renormalize"}};
  moegemm_layer_info info = {.struct_size = sizeof info};
  routed_layer r = create(backend, grouped, true);
  for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
    moegemm_layer_desc bad = r.desc;
    memcpy((char *)&bad + mistakes[i].offset, &mistakes[i].bits, sizeof(int32_t));
    EXPECT_REFUSAL(api()->query_layer(shared_context(backend, 0), &bad, &info, &error),
                   MOEGEMM_INVALID, mistakes[i].words);
  }
  destroy(&r);
}

#define EXPECT_BAD_ARGS(change, words)                                                             \
  do {                                                                                             \
    moegemm_layer_args bad = r.args;                                                               \
    bad.change;                                                                                    \
    EXPECT_REFUSAL(api()->run_layer(r.plan, &bad, &error), MOEGEMM_INVALID, words);                \
  } while (0)

BACKEND_TEST(router, a_bad_buffer_is_named) {
  routed_layer r = create(backend, grouped, true);
  EXPECT_BAD_ARGS(router_logits = NULL, "router_logits");
  EXPECT_BAD_ARGS(router_logits_row_stride = 7, "router_logits_row_stride");
  EXPECT_BAD_ARGS(topk_ids = r.plain->args.topk_ids, "a layer with a scoring");
  EXPECT_BAD_ARGS(chosen_weights = r.buffers[LOGITS].twin, "router_logits");
  EXPECT_BAD_ARGS(is_padding = r.args.output, "is_padding");
  EXPECT_BAD_ARGS(chosen_ids = r.args.output, "chosen_ids");
  EXPECT_REFUSAL(api()->run_layer(r.plain->plan, &r.args, &error), MOEGEMM_INVALID,
                 "without a scoring");
  destroy(&r);
}

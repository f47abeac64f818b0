/* A whole expert layer: block FP8 weights, BF16 tokens, and a router's top 2 of 4 experts.
 *
 * It uses the CPU backend, so that it runs anywhere. On a GPU the steps are the same, with
 * MOEGEMM_BACKEND_CUDA, device memory for the buffers, and a stream in the arguments. */
#include <moegemm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXPERTS = 4, TOP_K = 2, TOKENS = 3, HIDDEN = 256, INTERMEDIATE = 128 };
enum { E4M3_ONE = 0x38, BF16_ONE = 0x3F80 };

static const int32_t topk_ids[TOKENS][TOP_K] = {{0, 1}, {3, 2}, {1, 3}};
static const float topk_weights[TOKENS][TOP_K] = {{0.75F, 0.25F}, {0.5F, 0.5F}, {1, 0}};

static moegemm_error error;

static void require(int succeeded, const char *message) {
  if (!succeeded) {
    (void)fprintf(stderr, "layer: %s\n", message);
    exit(EXIT_FAILURE);
  }
}

static void check(moegemm_status status) {
  require(status == MOEGEMM_OK, error.message);
}

static void *allocate(const moegemm_layer_info *info, int64_t bytes) {
  const size_t alignment = (size_t)info->alignment_bytes;
  void *buffer = aligned_alloc(alignment, ((size_t)bytes / alignment + 1) * alignment);
  require(buffer != NULL, "out of memory");
  return buffer;
}

/* A checkpoint's would go here. All are 1, and expert e's scale is `first + e * step`. */
static moegemm_expert_weights make_weights(const moegemm_layer_info *info, moegemm_weight_info each,
                                           float first, float step) {
  const int64_t blocks = each.scale_rows * each.scale_cols;
  void *values = allocate(info, EXPERTS * each.bytes);
  float *scales = allocate(info, EXPERTS * blocks * (int64_t)sizeof *scales);
  memset(values, E4M3_ONE, (size_t)(EXPERTS * each.bytes));
  for (int expert = 0; expert < EXPERTS; expert++)
    for (int64_t block = 0; block < blocks; block++)
      scales[expert * blocks + block] = first + (float)expert * step;
  return (moegemm_expert_weights){.data = values, .scales = scales};
}

/* Gate and up are 1, so expert e gives (e + 1) * silu(1) in every column. */
static void check_output(const uint16_t *output) {
  for (int i = 0; i < TOKENS * HIDDEN; i++) {
    const int token = i / HIDDEN;
    float expected = 0;
    for (int slot = 0; slot < TOP_K; slot++)
      expected += topk_weights[token][slot] * (float)(topk_ids[token][slot] + 1) * 0.7310586F;
    const uint32_t bits = (uint32_t)output[i] << 16;
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    require(value > 0.99F * expected && value < 1.01F * expected, "an output is wrong");
  }
}

int main(void) {
  const moegemm_api *api = moegemm_get_api(MOEGEMM_API_MAJOR);
  require(api != NULL, "the library has another major version");

  /* Once for each device. */
  const moegemm_context_desc backend = {.struct_size = sizeof backend,
                                        .backend = MOEGEMM_BACKEND_CPU};
  moegemm_context *context = NULL;
  check(api->create_context(&backend, &context, &error));

  /* Once for each shape. The query says what the buffers must be. */
  const moegemm_layer_desc desc = {.struct_size = sizeof desc,
                                   .experts = EXPERTS,
                                   .hidden = HIDDEN,
                                   .intermediate = INTERMEDIATE,
                                   .top_k = TOP_K,
                                   .max_tokens = TOKENS};
  moegemm_layer_info info = {.struct_size = sizeof info};
  moegemm_layer_plan *plan = NULL;
  check(api->query_layer(context, &desc, &info, &error));
  check(api->plan_layer(context, &desc, &plan, &error));

  uint16_t *tokens = allocate(&info, (int64_t)sizeof *tokens * TOKENS * HIDDEN);
  for (int i = 0; i < TOKENS * HIDDEN; i++)
    tokens[i] = BF16_ONE;
  const moegemm_layer_args args = {
      .struct_size = sizeof args,
      .tokens = TOKENS,
      .input = tokens,
      .output = tokens, /* A routed layer may run in place. */
      .w13 = make_weights(&info, info.w13, 1 / (float)HIDDEN, 0),
      .w2 = make_weights(&info, info.w2, 1 / (float)INTERMEDIATE, 1 / (float)INTERMEDIATE),
      .topk_ids = topk_ids,
      .topk_weights = topk_weights,
      .workspace = allocate(&info, info.workspace_bytes),
      .workspace_bytes = info.workspace_bytes};

  /* For each batch. */
  check(api->run_layer(plan, &args, &error));
  check_output(tokens);
  printf("%d tokens went through %d stages\n", TOKENS, info.stage_count);

  const void *buffers[] = {tokens,          args.workspace, args.w13.data,
                           args.w13.scales, args.w2.data,   args.w2.scales};
  for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
    free((void *)buffers[i]);
  check(api->destroy_layer_plan(plan, &error));
  check(api->destroy_context(context, &error));
  return EXIT_SUCCESS;
}

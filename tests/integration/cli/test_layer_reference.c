/* The layer's references, and its tolerance under noise such as a GPU's. */
#include <stdlib.h>
#include <unistd.h>

#include "jobs/random.h"
#include "support.h"
#include "trial/peer.h"

/* Twice the most that the sums of a GEMM can be off by, as a share of their RMS. */
static const float SUM_NOISE = 1e-3f;
/* Integer sums are exact until they are scaled and added in FP32. This is a hundred times that. */
static const float INT8_SUM_NOISE = 2e-5f;
/* Of weights that are rounded to BF16. */
static const float WEIGHT_NOISE = 1.7e-3f;

static struct fixture fixture;
static const struct format_words *format = FORMATS;

/* `shape` is hidden, intermediate, experts, top_k and tokens. */
static void open_layer(const char *backend, const char *shape, const char *model,
                       const char *form) {
  const struct temporary file = layer_file(shape);
  open_fixture(&fixture,
               WORDS("validate", "--backend", backend, "--cases", file.path, "--like", model,
                     "--form", form, "--input", layer_input(format), FORMAT_WORDS(format)));
  unlink(file.path);
}

static double squares_of(const float *values, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; i++)
    sum += (double)values[i] * values[i];
  return sum;
}

/* A product with noise in its sums, rounded to BF16. */
static struct result multiply_noisily(const struct problem *problem, struct pool *pool) {
  static uint64_t key;
  const struct placement *placement = problem->placement;
  const int64_t n = placement->desc.n;
  const float *sums = multiply_in_fp64(problem, pool).values;
  uint16_t *rounded = pool_filled(pool, placement->slot_count * n, sizeof *rounded, POISON_BYTE);
  const float share = has_16_bits(problem->input.type)             ? WEIGHT_NOISE
                      : problem->weights.type == MOEGEMM_TYPE_INT8 ? INT8_SUM_NOISE
                                                                   : SUM_NOISE;
  key++;
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const struct segment *segment = &placement->segments[i];
    for (int64_t slot = segment->first_slot; slot < segment->first_slot + segment->rows; slot++) {
      const float noise = share * (float)sqrt(squares_of(sums + slot * n, n) / (double)n);
      for (int64_t at = slot * n; at < (slot + 1) * n; at++)
        rounded[at] = bf16_from_float(sums[at] + noise * random_gaussians(key, at).first);
    }
  }
  return (struct result){rounded, MOEGEMM_TYPE_BF16, .by_slot = true};
}

/* It stands in for cuBLASLt, so that the peer's code runs without a GPU. */
struct mock_gemm {
  struct pool pool;
};
static int mock_gemms, refused_call, calls;

static struct cublaslt_gemm *mock_multiply(const struct problem *problem, enum cublaslt_route route,
                                           struct result *result, struct failure *failure) {
  if (++calls == refused_call) {
    describe_failure(failure, "route %d is refused", route);
    return NULL;
  }
  struct mock_gemm *gemm = allocate_array(1, sizeof *gemm);
  gemm->pool.device = problem->device;
  *result = multiply_noisily(problem, &gemm->pool);
  mock_gemms++;
  return (struct cublaslt_gemm *)gemm;
}

static void mock_destroy(struct cublaslt_gemm *gemm) {
  if (!gemm)
    return;
  release_pool(&((struct mock_gemm *)gemm)->pool);
  free(gemm);
  mock_gemms--;
}

static const struct cublaslt NOISY = {.multiply = mock_multiply, .destroy = mock_destroy};

/* The noise has to show, or the test would prove nothing. */
static void expect_noise_passes(const char *shape, const char *model, const char *form) {
  struct peer peer = {.library = &NOISY};
  struct errors errors;
  struct failure failure;
  open_layer("cpu", shape, model, form);
  const struct buffers *buffers = &fixture.trial.buffers;
  cr_assert(run_peer(&peer, &fixture.trial, BLOCK_SCALED_FP8), "%s %s %s", shape, model, form);
  cr_expect(check_result(buffers, peer.result, fp64_reference(buffers), &errors, &failure));
  cr_expect_gt(errors.overall,
               buffers->draw->w2.desc.input_type == MOEGEMM_TYPE_E4M3 ? 5e-3 : 1.8e-3, "%s %s %s",
               shape, model, form);
  close_peer(&peer);
  close_fixture(&fixture);
}

Test(layer_reference, the_tolerance_admits_noisy_sums, .timeout = 120) {
  static const char *const models[] = {"v3",     "v4pro",    "gptoss",    "k3",
                                       "gemma4", "nemotron", "minimax-m3"};
  static const char *const shapes[] = {"16,16,4,1,2000", "128,256,8,2,400", "128,3072,6,6,8"};
  for (int i = 0; i < LENGTH_OF(models); i++) {
    for (int j = 0; j < LENGTH_OF(shapes); j++)
      expect_noise_passes(shapes[j], models[i], "routed");
    expect_noise_passes(shapes[1], models[i], "masked");
  }
  cr_expect_eq(mock_gemms, 0);
}

/* One scale for a long row is the hardest case: when it moves, every rounding is redrawn. */
Test(layer_reference, the_tolerance_admits_noisy_sums_in_every_format, .timeout = 240) {
  for (format = FORMATS + 1; format < FORMATS + QUANTIZED_FORMATS; format++) {
    if (!format->in_layers)
      continue;
    expect_noise_passes("128,256,8,2,100", "v4pro", "routed");
    if (strcmp(format->input_group, "token") == 0)
      expect_noise_passes("128,14336,1,1,48", "v3", "masked");
    if (strcmp(format->weights, "int8") == 0) /* Its noise is too small to show in these. */
      continue;
    expect_noise_passes("128,256,8,2,100", "k3", "routed");
    expect_noise_passes("128,2688,2,1,48", "nemotron", "masked");
  }
}

Test(layer_reference, the_tolerance_admits_weights_rounded_to_16_bits) {
  static const char *const models[] = {"v4pro", "gptoss", "k3", "gemma4", "nemotron"};
  format = &FORMATS[QUANTIZED_FORMATS];
  for (int i = 0; i < LENGTH_OF(models); i++) {
    expect_noise_passes("32,32,4,1,1000", models[i], "routed");
    expect_noise_passes("128,256,8,2,100", models[i], "masked");
  }
}

Test(layer_reference, a_refusal_of_either_gemm_leaves_the_other_route_open) {
  struct peer peer = {.library = &NOISY};
  open_layer("cpu", "144,208,4,2,9", "v3", "routed");
  for (refused_call = 1; refused_call <= 2; refused_call++) {
    calls = 0;
    cr_expect_not(run_peer(&peer, &fixture.trial, BLOCK_SCALED_FP8));
    cr_expect_null(peer.result.values);
    cr_expect(run_peer(&peer, &fixture.trial, DEQUANTIZED_FP32));
    close_peer(&peer);
  }
  cr_expect_eq(mock_gemms, 0);
  close_fixture(&fixture);
}

#define ACTIVATION(kind, ...)                                                                      \
  &(moegemm_layer_desc){.activation = MOEGEMM_ACTIVATION_##kind, __VA_ARGS__}

Test(layer_reference, activations_are_those_of_the_models) {
  cr_expect_float_eq(activation_of(ACTIVATION(SILU, ), 12, -20), -239.99853, 1e-4);
  cr_expect_float_eq(activation_of(ACTIVATION(CLAMPED_SILU, ), 12, -20), -99.99546, 1e-4);
  cr_expect_float_eq(activation_of(ACTIVATION(CLAMPED_SILU, ), -12, 20), -7.3730e-4, 1e-8);
  cr_expect_float_eq(activation_of(ACTIVATION(GPT_OSS, ), 1, 9), 6.76637, 1e-4);
  cr_expect_float_eq(activation_of(ACTIVATION(CAPPED_SILU, ), 12, -20), -49, 1e-9);
  cr_expect_float_eq(activation_of(ACTIVATION(GELU, ), 1, 20), 16.826895, 1e-5);
  cr_expect_float_eq(activation_of(ACTIVATION(GELU_TANH, ), 1, 20), 16.823840, 1e-5);
  cr_expect_eq(activation_of(ACTIVATION(SQUARED_RELU, .gate_order = MOEGEMM_GATE_NONE), 3, 5), 9);
  cr_expect_eq(activation_of(ACTIVATION(SQUARED_RELU, ), -3, 5), 0);
  cr_expect_float_eq(
      activation_of(ACTIVATION(SITU, .activation_limit = 4, .activation_up_limit = 25), 4, 25),
      56.959320, 1e-5);
}

/* The sign of a NaN is not specified. */
static bool is_same_code(moegemm_type type, uint8_t a, uint8_t b) {
  return a == b || (type == MOEGEMM_TYPE_E4M3 && (a & b & E4M3_NAN) == E4M3_NAN);
}

static void expect_the_bits_of_the_library(void) {
  enum { HIDDEN = 224, TOKENS = 50, BF16_INFINITY = 0x7f80 };
  _Alignas(16) static uint8_t codes[TOKENS * HIDDEN];
  static float scales[TOKENS * HIDDEN / 32];
  const struct draw *draw = &fixture.trial.draw;
  uint16_t *input = (uint16_t *)fixture.trial.layer.args.input;
  input[3 * HIDDEN + 5] = BF16_NAN;
  input[7 * HIDDEN + 200] = BF16_INFINITY;
  struct pool pool = {.device = fixture.host.device};
  const struct result values = {input, MOEGEMM_TYPE_BF16, .by_slot = false};
  const struct tensor ours = quantize_rows(draw, &draw->w13, values, TOKENS, NULL, &pool);
  scales[0] = load_scale(&ours, 0); /* A scale per tensor is read. */
  const moegemm_quantize_args args = {.struct_size = sizeof args,
                                      .rows = TOKENS,
                                      .cols = HIDDEN,
                                      .output_type = ours.type,
                                      .group = draw->desc.input_group,
                                      .scale_rounding = draw->desc.scale_rounding,
                                      .input = input,
                                      .output = codes,
                                      .scales = scales};
  cr_assert_eq(fixture.host.api->quantize(fixture.host.context, &args, NULL), MOEGEMM_OK);
  for (int i = 0; i < LENGTH_OF(codes); i++)
    cr_assert(is_same_code(ours.type, ours.codes[i], codes[i]), "value %d of %s per %s", i,
              format->weights, format->input_group);
  for (int64_t i = 0; i < scale_count(&ours); i++)
    cr_assert(isnan(scales[i]) ? isnan(load_scale(&ours, i)) : load_scale(&ours, i) == scales[i]);
  release_pool(&pool);
}

Test(layer_reference, the_input_is_quantized_to_the_bits_of_the_library) {
  for (format = FORMATS; format < FORMATS + QUANTIZED_FORMATS; format++) {
    if (!format->in_layers || strcmp(layer_input(format), "bf16") != 0)
      continue;
    for (int rounded = 0; rounded < 2; rounded++) {
      open_layer("cpu", "224,32,1,1,50", rounded ? "v4pro" : "v3", "routed");
      expect_the_bits_of_the_library();
      close_fixture(&fixture);
    }
  }
}

Test(layer_reference, cublaslt_agrees_with_fp64) {
  struct failure failure;
  skip_without_gpu();
  struct peer peer = {.library = open_cublaslt(&failure)};
  if (!peer.library)
    cr_skip_test("%s", failure.text);
  open_layer("cuda", "512,256,8,2,50", "gptoss", "routed");
  cr_expect(run_peer(&peer, &fixture.trial, DEQUANTIZED_FP32));
  close_peer(&peer);
  if (fixture.host.info.compute_capability == 90)
    cr_expect(run_peer(&peer, &fixture.trial, BLOCK_SCALED_FP8));
  close_peer(&peer);
  close_fixture(&fixture);
  for (format = FORMATS + QUANTIZED_FORMATS; format < FORMATS + FORMAT_COUNT; format++) {
    open_layer("cuda", "512,256,8,2,50", "gptoss", "routed");
    cr_expect(run_peer(&peer, &fixture.trial, DEQUANTIZED_16_BITS));
    close_peer(&peer);
    close_fixture(&fixture);
  }
}

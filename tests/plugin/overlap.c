/* Calls that would write over their own buffers. */
#include "plugin/overlap.h"
#include "tests/support/fixture.h"
#include "tests/support/layer_fixture.h"
#include "tests/support/property.h"

enum { ARENA_BYTES = 512 };

static mg_region draw_region(char *arena, char mark, uint64_t *state) {
  const int32_t row_bytes = random_int(state, 1, 8);
  const mg_matrix matrix = {arena + random_int(state, 0, 99), random_int(state, row_bytes, 20),
                            MG_E4M3};
  const mg_region region = mg_matrix_region("region", matrix, random_int(state, 1, 12), row_bytes);
  for (int64_t row = 0; row < region.rows; row++)
    for (int32_t col = 0; col < row_bytes; col++)
      ((uint8_t *)matrix.data)[row * matrix.stride + col] += (uint8_t)mark;
  return region;
}

Test(overlap, regions_are_refused_exactly_if_they_share_a_byte) {
  FOR_EACH_SEED (100000) {
    uint64_t state = seed;
    char arena[ARENA_BYTES] = {0};
    mg_region regions[2] = {draw_region(arena, 1, &state)};
    regions[1] = draw_region(arena, 2, &state);
    HOLDS((MG_CHECK_OVERLAPS(regions, 1, NULL) != MOEGEMM_OK) == !!memchr(arena, 3, sizeof arena));
    HOLDS(MG_CHECK_OVERLAPS(regions, 0, NULL) == MOEGEMM_OK);
  }
}

static void expect_overlap(moegemm_status status, const moegemm_error *error, const char *first,
                           const char *second) {
  const char *between = strstr(error->message, ") overlaps ");
  cr_assert(status == MOEGEMM_INVALID && between &&
                strncmp(error->message, first, strlen(first)) == 0 && strstr(between, second),
            "%s over %s: %s", first, second, error->message);
}

#define REFUSES(call, type, change, first, second)                                                 \
  do {                                                                                             \
    type args = f->args;                                                                           \
    moegemm_error error = {""};                                                                    \
    args.change;                                                                                   \
    expect_overlap(api()->call(f->plan, &args, &error), &error, first, second);                    \
  } while (0)

BACKEND_TEST(overlap, a_gemm_writes_over_none_of_its_operands) {
  for (scale_order order = 0; order < SCALE_ORDERS; order++) {
    fixture *f = fixture_create((fixture_spec){backend, MOEGEMM_LAYOUT_MASKED, COUNTS(3, 9),
                                               .n = 144, .k = 288, .scales = order});
#define GEMM(change, first, second) REFUSES(run_gemm, moegemm_gemm_args, change, first, second)
    GEMM(input = args.output, "output", "input");
    GEMM(input_scales = (char *)args.output + f->output.bytes / 2, "output", "input_scales");
    GEMM(device_status = (uint32_t *)((char *)f->weights.twin + f->weights.bytes) - 1,
         "device_status", "weights");
    GEMM(device_status = (uint32_t *)f->weight_scales.twin, "device_status", "weight_scales");
    GEMM(device_status = (uint32_t *)args.input_scales, "device_status", "input_scales");
    GEMM(device_status = (uint32_t *)args.expert_index + 1, "device_status", "expert_index");
    fixture_destroy(f);
  }
}

static layer_spec small_layer(moegemm_backend backend) {
  return (layer_spec){backend,
                      {.experts = 2, .hidden = 32, .intermediate = 16, .top_k = 2, .max_tokens = 4},
                      .addend = true,
                      .biases = true};
}

#define LAYER(change, first, second) REFUSES(run_layer, moegemm_layer_args, change, first, second)

BACKEND_TEST(overlap, a_layer_writes_over_its_input_or_addend_only_in_place) {
  layer_spec spec = small_layer(backend);
  layer_fixture *f = layer_create(spec);
  LAYER(output = args.workspace, "output", "workspace");
  LAYER(input = args.workspace, "workspace", "input");
  LAYER(addend = (uint16_t *)args.output + 32, "output", "addend");
  LAYER(input = (uint16_t *)args.output + 32, "output", "input");
  LAYER(topk_ids = args.output, "output", "topk_ids");
  LAYER(w2.bias = args.workspace, "workspace", "w2.bias");
  layer_destroy(f);

  spec.desc.form = MOEGEMM_LAYER_MASKED;
  spec.desc.top_k = spec.addend = 0;
  f = layer_create(spec);
  LAYER(input = args.output, "output", "input");
  layer_destroy(f);
}

BACKEND_TEST(overlap, rows_may_interleave) {
  layer_spec spec = small_layer(backend);
  spec.row_padding = 32;
  layer_fixture *f = layer_create(spec);
  layer_run(f);
  const buffer *both = &f->buffers[INPUT];
  f->args.output = (uint16_t *)both->twin + 32;
  EXPECT_OK(api()->run_layer(f->plan, &f->args, &error));
  buffer_download(both);
  for (int32_t row = 0; row < f->rows; row++)
    cr_assert_arr_eq((uint16_t *)both->host + (ptrdiff_t)row * 64 + 32, layer_output(f, row),
                     32 * sizeof(uint16_t));
  layer_destroy(f);
}

BACKEND_TEST(overlap, the_quantizer_and_the_packer_refuse_too) {
  buffer memory = buffer_create_scratch(backend, 1 << 14);
  char *at = memory.twin;
  const moegemm_context *context = shared_context(backend, 0);
  moegemm_error error = {""};
  moegemm_quantize_args rows = {sizeof rows,        2, 128, .input = at, .output = at + 496,
                                .scales = at + 1024};
  expect_overlap(api()->quantize(context, &rows, &error), &error, "output", "input");
  rows.output = at + 1024;
  rows.output_row_stride = 144;
  expect_overlap(api()->quantize(context, &rows, &error), &error, "output", "scales");
  rows.scales = at + 1024 + 128; /* After each row's values. */
  rows.scale_strides.row = 144 / sizeof(float);
  cr_assert_eq(api()->quantize(context, &rows, &error), MOEGEMM_OK, "%s", error.message);

  const moegemm_pack_args weights = {
      sizeof weights,     1, 64, 128, MOEGEMM_WEIGHTS_MXFP4_V1, .values = at, .scales = at + 8192,
      .packed = at + 4096};
  expect_overlap(api()->pack_weights(context, &weights, &error), &error, "packed", "scales");
  expect_overlap(api()->unpack_weights(context, &weights, &error), &error, "scales", "packed");
  backend_wait(backend);
  buffer_destroy(&memory);
}

/* The layer on both backends: its options, and the faults that such layers are known for. */
#include "tests/support/layer_fixture.h"
#include "tests/support/random.h"

#include <math.h>
#include <stdlib.h>

static layer_spec routed(moegemm_backend backend) {
  return (layer_spec){
      backend,
      .desc = {.experts = 5, .hidden = 272, .intermediate = 192, .top_k = 3, .max_tokens = 37}};
}

static layer_spec masked(moegemm_backend backend) {
  layer_spec spec = routed(backend);
  spec.desc.form = MOEGEMM_LAYER_MASKED;
  spec.desc.top_k = 0;
  return spec;
}

static moegemm_type any_of(uint64_t *state, moegemm_type first, moegemm_type last) {
  return random_bits(state) % 4 ? random_int(state, first, last) : MOEGEMM_TYPE_DEFAULT;
}

static void draw_options(layer_spec *spec, uint64_t *state) {
  moegemm_layer_desc *desc = &spec->desc;
  desc->activation = random_int(state, 0, MOEGEMM_ACTIVATION_GPT_OSS);
  if (desc->activation != MOEGEMM_ACTIVATION_SILU)
    desc->activation_limit = 3.3F * (float)random_int(state, 0, 1);
  if (desc->activation == MOEGEMM_ACTIVATION_GPT_OSS)
    desc->activation_alpha = 0.5F * (float)random_int(state, 0, 1);
  desc->gate_order = random_int(state, 0, MOEGEMM_GATE_ALTERNATING);
  desc->scale_rounding = random_int(state, 0, MOEGEMM_SCALES_POWER_OF_TWO);
  /* Where both of gpt-oss's clamps bite, an activation is -6/8 of its group's largest. An exact
   * scale makes that -336, midway between two E4M3 values, and then the last bit of FP32 decides.
   */
  if (desc->activation == MOEGEMM_ACTIVATION_GPT_OSS && desc->activation_limit == 0)
    desc->scale_rounding = MOEGEMM_SCALES_POWER_OF_TWO;
  desc->input_type = any_of(state, MOEGEMM_TYPE_E4M3, MOEGEMM_TYPE_FP16);
  desc->output_type = any_of(state, MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_FP16);
  desc->bias_type = any_of(state, MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_FP32);
  spec->biases = random_int(state, 0, 1);
  spec->column_major_scales = random_int(state, 0, 1);
  spec->row_padding = 16 * random_int(state, 0, 1);
  if (desc->form == MOEGEMM_LAYER_MASKED)
    return;
  desc->top_k = 1 + random_size(state, 10);
  desc->weighting = random_int(state, 0, MOEGEMM_WEIGHT_BEFORE_W2);
  desc->id_type = any_of(state, MOEGEMM_TYPE_INT32, MOEGEMM_TYPE_INT64);
  desc->router_weight_type = any_of(state, MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_FP32);
  desc->gather = random_int(state, MOEGEMM_AUTO, MOEGEMM_OFF);
  spec->share = (expert_share)random_int(state, ALL_LOCAL, BY_MAP);
  spec->addend = random_int(state, 0, 1);
}

static void check_random_options(layer_spec base) {
  for (base.seed = 0; base.seed < 48; base.seed++) {
    uint64_t state = base.seed;
    layer_spec spec = base;
    moegemm_layer_desc *desc = &spec.desc;
    draw_options(&spec, &state);
    desc->fuse = (moegemm_choice)(base.seed % 3);
    const bool needs_whole_tiles = desc->fuse == MOEGEMM_ON && !desc->gate_order;
    desc->intermediate =
        (int64_t)(needs_whole_tiles ? 64 : 16) * random_int(&state, 1, needs_whole_tiles ? 5 : 20);
    desc->hidden = (int64_t)16 * random_int(&state, 1, 40);
    desc->experts = random_int(&state, 1, 7);
    spec.tokens = random_int(&state, 8, (int32_t)desc->max_tokens);
    spec.sm_limit = base.seed % 4 ? 0 : random_int(&state, 4, 40);
    check_layer(spec);
  }
}

BACKEND_TEST(layer, routed_with_any_options) {
  check_random_options(routed(backend));
}

BACKEND_TEST(layer, masked_with_any_options) {
  check_random_options(masked(backend));
}

static void check_random_formats(layer_spec base) {
  for (base.seed = 0; base.seed < 60; base.seed++) {
    uint64_t state = base.seed;
    layer_spec spec = base;
    moegemm_layer_desc *desc = &spec.desc;
    draw_options(&spec, &state);
    const format drawn = draw_format(&state);
    SET_FORMAT(*desc, drawn);
    if (desc->input_type == MOEGEMM_TYPE_E4M3)
      desc->input_type = operand_type(desc->weight_type);
    else
      desc->input_scale_type = MOEGEMM_TYPE_DEFAULT;
    desc->scale_rounding &= desc->input_group != MOEGEMM_PER_TENSOR;
    desc->gather = MOEGEMM_AUTO;
    desc->intermediate = (int64_t)32 * random_int(&state, 1, 10);
    desc->hidden = (int64_t)32 * random_int(&state, 1, 20);
    spec.sm_limit = base.seed % 4 ? 0 : random_int(&state, 1, 40);
    check_layer(spec);
  }
}

BACKEND_TEST(layer, routed_in_any_format) {
  check_random_formats(routed(backend));
}

BACKEND_TEST(layer, masked_in_any_format) {
  check_random_formats(masked(backend));
}

BACKEND_TEST(layer, sharded_shapes) {
  static const int64_t sizes[] = {64, 192, 320, 576, 2880};
  for (int i = 0; i < 5; i++) {
    layer_spec spec = routed(backend);
    spec.desc.max_tokens = 7;
    spec.desc.hidden = sizes[i];
    spec.desc.intermediate = sizes[4 - i];
    check_layer(spec);
    spec.desc.fuse = MOEGEMM_ON;
    check_layer(spec);
  }
}

BACKEND_TEST(layer, the_most_experts_and_slots) {
  layer_spec spec = {backend,
                     {.experts = MOEGEMM_MAX_LAYER_EXPERTS,
                      .hidden = 32,
                      .intermediate = 16,
                      .top_k = MOEGEMM_MAX_TOP_K,
                      .max_tokens = 333},
                     .share = BY_MAP,
                     .biases = true};
  check_layer(spec);
  spec.sm_limit = 1;
  check_layer(spec);
  spec.desc.form = MOEGEMM_LAYER_MASKED;
  spec.desc.top_k = spec.share = 0;
  spec.desc.max_tokens = 3;
  check_layer(spec);
}

BACKEND_TEST(layer, tokens_without_a_local_expert_get_zeros) {
  static const int64_t foreign[] = {-1, 5, INT64_MIN, INT64_MAX, (INT64_C(1) << 32) + 1};
  layer_spec spec = routed(backend);
  spec.desc.id_type = MOEGEMM_TYPE_INT64;
  spec.biases = true;
  layer_fixture *f = layer_create(spec);
  for (int32_t slot = 0; slot < f->rows * f->slots; slot++)
    layer_set_id(f, slot, foreign[slot % 5], -1);
  layer_spoil_unused(f);
  layer_run(f);
  for (int64_t i = 0; i < f->rows * spec.desc.hidden; i++)
    cr_assert_eq(layer_output(f, 0)[i], 0);
  const moegemm_layer_args no_tokens = {.struct_size = sizeof no_tokens};
  EXPECT_OK(api()->run_layer(f->plan, &no_tokens, &error));
  layer_destroy(f);
}

BACKEND_TEST(layer, every_slot_may_name_the_same_expert) {
  layer_fixture *f = layer_create(routed(backend));
  for (int32_t slot = 0; slot < f->rows * f->slots; slot++)
    layer_set_id(f, slot, 4, 4);
  layer_run(f);
  layer_check(f);
  layer_destroy(f);
}

BACKEND_TEST(layer, empty_slabs_are_not_written) {
  static const int32_t counts[5] = {0};
  layer_spec spec = masked(backend);
  spec.counts = counts;
  spec.biases = true;
  check_layer(spec);
}

BACKEND_TEST(layer, zero_rows_and_dead_experts_stay_finite) {
  for (moegemm_choice fuse = MOEGEMM_ON; fuse <= MOEGEMM_OFF; fuse++) {
    layer_spec spec = routed(backend);
    spec.desc.fuse = fuse;
    layer_fixture *f = layer_create(spec);
    memset(f->buffers[INPUT].host, 0, 2 * (size_t)spec.desc.hidden * sizeof(uint16_t));
    memset(f->buffers[W13_SCALES].host, 0, f->buffers[W13_SCALES].bytes / 5);
    layer_run(f);
    layer_check(f);
    layer_destroy(f);
  }
}

BACKEND_TEST(layer, a_nan_fills_its_own_token_and_no_other) {
  enum { SPOILT = 11 };
  for (int way = 0; way < 4; way++) {
    layer_spec spec = routed(backend);
    spec.desc.activation = MOEGEMM_ACTIVATION_CLAMPED_SILU; /* Whose clamps must not hide it. */
    spec.desc.fuse = MOEGEMM_ON + way % 2;
    spec.desc.gather = MOEGEMM_ON + way / 2;
    layer_fixture *f = layer_create(spec);
    layer_run(f);
    uint16_t *clean = buffer_copy(&f->buffers[OUTPUT]);
    put_number(f->buffers[INPUT].host, MOEGEMM_TYPE_BF16, SPOILT * spec.desc.hidden + 3, NAN);
    layer_run(f);
    for (int64_t i = 0; i < f->rows * spec.desc.hidden; i++) {
      const uint16_t bits = layer_output(f, 0)[i];
      if (i / spec.desc.hidden == SPOILT ? !isnan(output_value(bits, MOEGEMM_TYPE_BF16))
                                         : bits != clean[i])
        cr_assert_fail("element %d, way %d", (int)i, way);
    }
    free(clean);
    layer_destroy(f);
  }
}

BACKEND_TEST(layer, a_token_has_the_same_bits_alone_and_in_a_batch) {
  layer_spec spec = routed(backend);
  spec.desc.batch_invariant = 1;
  spec.desc.max_tokens = 200;
  layer_fixture *batch = layer_create(spec);
  spec.desc.max_tokens = 1;
  layer_fixture *alone = layer_create(spec); /* The same seed gives the same first token. */
  layer_run(batch);
  layer_run(alone);
  layer_check(batch);
  cr_assert_arr_eq(layer_output(alone, 0), layer_output(batch, 0), alone->buffers[OUTPUT].bytes);
  layer_destroy(batch);
  layer_destroy(alone);
}

BACKEND_TEST(layer, the_output_may_be_the_input_or_the_addend) {
  static const int overwritten[] = {INPUT, ADDEND};
  for (int i = 0; i < 2; i++) {
    layer_spec spec = routed(backend);
    spec.addend = true;
    layer_fixture *f = layer_create(spec);
    layer_run(f);
    const buffer *both = &f->buffers[overwritten[i]];
    f->args.output = both->twin;
    EXPECT_OK(api()->run_layer(f->plan, &f->args, &error));
    buffer_download(both);
    cr_assert_arr_eq(both->host, f->buffers[OUTPUT].host, both->bytes);
    layer_destroy(f);
  }
}

static void check_clamped(layer_spec spec, const int32_t given[5], const int32_t kept[5]) {
  spec.counts = kept;
  for (int way = 0; way < 4; way++) {
    spec.desc.input_type = MOEGEMM_TYPE_E4M3 + way % 2;
    spec.desc.fuse = MOEGEMM_ON + way / 2;
    layer_fixture *f = layer_create(spec);
    memcpy(f->buffers[COUNTS].host, given, f->buffers[COUNTS].bytes);
    layer_run(f);
    layer_check(f);
    cr_assert_eq(*(uint32_t *)f->buffers[STATUS].host, MOEGEMM_DEVICE_CLAMPED);
    layer_destroy(f);
  }
}

BACKEND_TEST(layer, corrupt_counts_are_clamped_and_reported) {
  check_clamped(masked(backend), (int32_t[]){INT32_MAX, -4, 38, 2, INT32_MIN},
                (int32_t[]){37, 0, 37, 2, 0});
}

BACKEND_TEST(layer, rows_past_max_live_rows_are_dropped_and_reported) {
  layer_spec spec = masked(backend);
  spec.desc.max_live_rows = 50;
  spec.biases = true;
  check_clamped(spec, (int32_t[]){30, 0, 25, 0, 9}, (int32_t[]){30, 0, 20, 0, 0});
  spec.counts = (int32_t[]){30, 0, 19, 0, 1};
  check_layer(spec);
}

BACKEND_TEST(layer, a_stage_limit_stops_before_the_output) {
  layer_fixture *f = layer_create(routed(backend));
  f->args.stage_limit = f->info.stage_count - 1;
  layer_run(f);
  cr_assert_eq(*layer_output(f, 0), 0xFFFF);
  f->args.stage_limit++;
  layer_run(f);
  layer_check(f);
  layer_destroy(f);
}

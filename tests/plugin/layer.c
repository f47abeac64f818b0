/* The layer on both backends: the faults that such layers are known for. */
#include "tests/support/draw.h"

#include <math.h>
#include <stdlib.h>

static layer_spec routed(moegemm_backend backend) {
  return (layer_spec){
      backend,
      .desc = {.experts = 5, .hidden = 288, .intermediate = 192, .top_k = 3, .max_tokens = 37}};
}

static layer_spec masked(moegemm_backend backend) {
  layer_spec spec = routed(backend);
  spec.desc.form = MOEGEMM_LAYER_MASKED;
  spec.desc.top_k = 0;
  return spec;
}

/* Fused or not and, if routed, gathered or not, as far as each format allows. The CPU has one way.
 * The body sees the number of its case as `at`. */
#define FOR_EACH_SAMPLE_AND_WAY(spec) for (int at = 0; take_sample_and_way(&(spec), at); at++)

static bool take_sample_and_way(layer_spec *spec, int at) {
  const int way = at / SAMPLE_FORMATS;
  const int gpu_ways = spec->desc.form == MOEGEMM_LAYER_MASKED ? 2 : 4;
  if (way == (spec->backend == MOEGEMM_BACKEND_CPU ? 1 : gpu_ways))
    return false;
  SET_FORMAT(spec->desc, sample_formats[at % SAMPLE_FORMATS]);
  spec->desc.fuse = way & 1 ? MOEGEMM_OFF : MOEGEMM_ON;
  spec->desc.gather = way & 2 ? MOEGEMM_ON : MOEGEMM_OFF;
  layer_fit_pins(spec);
  return true;
}

static layer_spec in_form(moegemm_backend backend, moegemm_layer_form form) {
  return form == MOEGEMM_LAYER_MASKED ? masked(backend) : routed(backend);
}

static void run_and_check(layer_fixture *f) {
  layer_run(f);
  layer_check(f);
  layer_destroy(f);
}

BACKEND_TEST(layer, sharded_shapes) {
  static const int64_t sizes[] = {64, 192, 320, 576, 2880};
  for (int i = 0; i < 5; i++) {
    layer_spec spec = routed(backend);
    spec.desc.experts = 2;
    spec.desc.max_tokens = 7;
    spec.desc.hidden = sizes[i];
    spec.desc.intermediate = sizes[4 - i];
    FOR_EACH_SAMPLE_AND_WAY(spec)
    check_layer(spec);
  }
}

BACKEND_TEST(layer, every_activation_in_every_gate_order) {
  for (int32_t kind = 0; kind < 3 * (MOEGEMM_ACTIVATION_SITU + 1); kind++) {
    layer_spec spec = in_form(backend, kind % 2);
    uint64_t state = (uint64_t)kind;
    spec.desc.max_tokens = 9;
    spec.desc.activation = (moegemm_activation)(kind / 3);
    spec.desc.gate_order = (moegemm_gate_order)(kind % 3);
    spec.biases = kind / 2 % 2;
    draw_activation(&spec.desc, &state);
    FOR_EACH_SAMPLE_AND_WAY(spec)
    check_layer(spec);
  }
}

/* Small values are sums that cancel, so their share of error can be any. */
BACKEND_TEST(layer, the_check_notices_one_value_of_a_lone_token_that_is_5_percent_off) {
  layer_spec spec = routed(backend);
  spec.desc.max_tokens = 1;
  spec.desc.hidden = 64;
  FOR_EACH_SAMPLE(sample) {
    SET_FORMAT(spec.desc, *sample);
    layer_fixture *f = layer_create(spec);
    layer_run(f);
    layer_check(f);
    const moegemm_type type = f->spec.desc.output_type;
    uint16_t *output = layer_output(f, 0);
    double mean = 0;
    for (int32_t col = 0; col < 64; col++)
      mean += fabs(output_value(output[col], type)) / 64;
    for (int32_t col = 0; col < 64; col++) {
      const double right = output_value(output[col], type);
      put_number(output, type, col, right * (col % 2 ? 1.05 : 0.95));
      cr_assert(fabs(right) < mean || !layer_row_is_right(f, 0), "sample %d, column %d",
                (int)(sample - sample_formats), col);
      put_number(output, type, col, right);
    }
    layer_destroy(f);
  }
}

BACKEND_TEST(layer, scales_in_either_order_and_of_any_size) {
  for (int kind = 0; kind < 4; kind++) {
    layer_spec spec = in_form(backend, kind % 2);
    spec.scale_spread = 12;
    spec.column_major_scales = kind / 2;
    FOR_EACH_SAMPLE_AND_WAY(spec) {
      layer_spec typed = spec;
      if (spec.column_major_scales)
        typed.desc.input_type = layer_operand_type(&spec.desc);
      check_layer(typed);
    }
  }
}

BACKEND_TEST(layer, long_sums_of_one_sign_stay_accurate) {
  for (int long_w2 = 0; long_w2 < 2; long_w2++) {
    layer_spec spec = {backend,
                       {.experts = 1,
                        .hidden = long_w2 ? 32 : 14336,
                        .intermediate = long_w2 ? 14336 : 64,
                        .top_k = 1,
                        .max_tokens = 8}};
    FOR_EACH_SAMPLE_AND_WAY(spec) {
      layer_fixture *f = layer_create(spec);
      drop_signs(&f->buffers[INPUT], MOEGEMM_TYPE_BF16);
      drop_weight_signs(&f->buffers[W13], spec.desc.weight_type, &f->sources[0]);
      drop_weight_signs(&f->buffers[W2], spec.desc.weight_type, &f->sources[1]);
      run_and_check(f);
    }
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
  FOR_EACH_SAMPLE_AND_WAY(spec) {
    layer_fixture *f = layer_create(spec);
    for (int32_t slot = 0; slot < f->rows * f->slots; slot++)
      layer_set_id(f, slot, foreign[slot % 5], -1);
    layer_spoil_unused(f);
    layer_run(f);
    for (int64_t i = 0; i < f->rows * spec.desc.hidden; i++)
      if (layer_output(f, 0)[i])
        cr_assert_fail("element %d, case %d", (int)i, at);
    const moegemm_layer_args no_tokens = {.struct_size = sizeof no_tokens};
    EXPECT_OK(api()->run_layer(f->plan, &no_tokens, &error));
    layer_destroy(f);
  }
}

BACKEND_TEST(layer, blocks_of_skipped_tokens_may_lie_anywhere) {
  layer_spec spec = routed(backend);
  spec.desc.max_tokens = 65;
  spec.share = BY_MAP;
  FOR_EACH_SAMPLE_AND_WAY(spec) {
    layer_fixture *f = layer_create(spec);
    for (int32_t slot = 0; slot < f->rows * f->slots; slot++)
      if (slot / f->slots / 13 % 2 == 0)
        layer_set_id(f, slot, -1, -1);
    layer_spoil_unused(f);
    run_and_check(f);
  }
}

BACKEND_TEST(layer, every_slot_may_name_the_same_expert) {
  layer_spec spec = routed(backend);
  FOR_EACH_SAMPLE_AND_WAY(spec) {
    layer_fixture *f = layer_create(spec);
    for (int32_t slot = 0; slot < f->rows * f->slots; slot++)
      layer_set_id(f, slot, 4, 4);
    run_and_check(f);
  }
}

BACKEND_TEST(layer, empty_slabs_are_not_written) {
  static const int32_t counts[5] = {0};
  layer_spec spec = masked(backend);
  spec.counts = counts;
  spec.biases = true;
  FOR_EACH_SAMPLE_AND_WAY(spec)
  check_layer(spec);
}

/* Every expert has rows, and the first has 12. */
static layer_spec busy(moegemm_backend backend, moegemm_layer_form form) {
  static const int32_t counts[] = {12, 30, 5, 9, 1};
  layer_spec spec = in_form(backend, form);
  spec.counts = form == MOEGEMM_LAYER_MASKED ? counts : NULL;
  return spec;
}

BACKEND_TEST(layer, zero_rows_and_dead_experts_stay_finite) {
  for (moegemm_layer_form form = 0; form <= MOEGEMM_LAYER_MASKED; form++) {
    layer_spec spec = busy(backend, form);
    FOR_EACH_SAMPLE_AND_WAY(spec) {
      layer_fixture *f = layer_create(spec);
      const buffer *scales = &f->buffers[W13_SCALES];
      memset(f->buffers[INPUT].host, 0, 2 * (size_t)spec.desc.hidden * sizeof(uint16_t));
      memset((char *)scales->host + scales->bytes / 5, 0, scales->bytes / 5);
      if (f->sources->experts) {
        checkpoint_clear_expert(f->sources, 1);
        checkpoint_pack(f->sources, &f->buffers[W13]);
      }
      run_and_check(f);
    }
  }
}

static void check_nan_token(layer_spec spec, int at) {
  enum { SPOILT = 11 };
  layer_fixture *f = layer_create(spec);
  layer_run(f);
  uint16_t *clean = buffer_copy(&f->buffers[OUTPUT]);
  put_number(f->buffers[INPUT].host, f->spec.desc.input_type, SPOILT * spec.desc.hidden + 3, NAN);
  layer_run(f);
  for (int64_t i = 0; i < f->rows * spec.desc.hidden; i++) {
    const uint16_t bits = layer_output(f, 0)[i];
    if (i / spec.desc.hidden == SPOILT ? !isnan(output_value(bits, f->spec.desc.output_type))
                                       : bits != clean[i])
      cr_assert_fail("element %d, form %d, case %d", (int)i, spec.desc.form, at);
  }
  free(clean);
  layer_destroy(f);
}

BACKEND_TEST(layer, a_nan_fills_its_own_token_and_no_other) {
  for (moegemm_layer_form form = 0; form <= MOEGEMM_LAYER_MASKED; form++) {
    layer_spec spec = busy(backend, form);
    FOR_EACH_SAMPLE_AND_WAY(spec) { /* No clamp may hide it. */
      spec.desc.activation = 1 + (at + at / SAMPLE_FORMATS) % MOEGEMM_ACTIVATION_SITU;
      check_nan_token(spec, at);
    }
  }
}

/* The same seed gives the same first token. */
static void check_batch_invariance(layer_spec spec) {
  spec.desc.batch_invariant = 1;
  spec.desc.max_tokens = 200;
  spec.counts = spec.desc.form == MOEGEMM_LAYER_MASKED ? (int32_t[]){200, 7, 0, 1, 60} : NULL;
  layer_fixture *batch = layer_create(spec);
  spec.desc.max_tokens = 1;
  spec.counts = spec.counts ? (int32_t[]){1, 0, 0, 0, 0} : NULL;
  layer_fixture *alone = layer_create(spec);
  layer_run(batch);
  layer_run(alone);
  layer_check(batch);
  cr_assert_arr_eq(layer_output(alone, 0), layer_output(batch, 0),
                   (size_t)spec.desc.hidden * sizeof(uint16_t), "form %d, weight type %d, group %d",
                   spec.desc.form, spec.desc.weight_type, spec.desc.input_group);
  layer_destroy(batch);
  layer_destroy(alone);
}

BACKEND_TEST(layer, a_token_has_the_same_bits_alone_and_in_a_batch) {
  for (moegemm_layer_form form = 0; form <= MOEGEMM_LAYER_MASKED; form++)
    FOR_EACH_SAMPLE(sample) {
      layer_spec spec = in_form(backend, form);
      SET_FORMAT(spec.desc, *sample);
      check_batch_invariance(spec);
    }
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
  FOR_EACH_SAMPLE_AND_WAY(spec)
  for (int quantized = 0; quantized < 2; quantized++) {
    layer_spec typed = spec;
    if (quantized)
      typed.desc.input_type = layer_operand_type(&spec.desc);
    layer_fixture *f = layer_create(typed);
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

/* Makes a row that must be NaN pass the fixture's check, as one that has no expert. */
static void expect_dropped(layer_fixture *f, int32_t row) {
  uint16_t *output = layer_output(f, row);
  for (int32_t col = 0; col < f->spec.desc.hidden; col++) {
    if (output[col] == 0xFFFF || !isnan(output_value(output[col], f->spec.desc.output_type)))
      cr_assert_fail("row %d, column %d was not made NaN", row, col);
    output[col] = f->args.counts ? 0xFFFF : 0;
  }
  memset(f->experts + (ptrdiff_t)row * f->slots, -1, (size_t)f->slots * sizeof *f->experts);
}

/* Slots get their rows by expert, and then in order. Returns how many there are. */
static int32_t expect_dropped_past(layer_fixture *f, int32_t bound) {
  const int32_t slots = f->rows * f->slots;
  int32_t *experts = backend_alloc(MOEGEMM_BACKEND_CPU, (size_t)slots * sizeof *experts);
  memcpy(experts, f->experts, (size_t)slots * sizeof *experts);
  int32_t live = 0;
  for (int32_t expert = 0; expert < f->spec.desc.experts; expert++)
    for (int32_t slot = 0; slot < slots; slot++)
      if (experts[slot] == expert && live++ >= bound && f->experts[slot] >= 0)
        expect_dropped(f, slot / f->slots);
  free(experts);
  return live;
}

static void check_bound(layer_spec spec) {
  layer_fixture *f = layer_create(spec);
  const int32_t live = expect_dropped_past(f, INT32_MAX);
  for (int32_t missing = 0; missing <= 14; missing += 14) {
    f->spec.desc.max_live_rows = live - missing;
    layer_replan(f, spec.desc.fuse, spec.desc.gather, NULL);
    layer_run(f);
    expect_dropped_past(f, live - missing);
    layer_check(f);
    cr_assert_eq(*(uint32_t *)f->buffers[STATUS].host, missing ? MOEGEMM_DEVICE_CLAMPED : 0);
  }
  layer_destroy(f);
}

BACKEND_TEST(layer, rows_past_max_live_rows_become_nan_and_are_reported) {
  for (moegemm_layer_form form = 0; form <= MOEGEMM_LAYER_MASKED; form++) {
    layer_spec spec = busy(backend, form);
    spec.biases = true;
    spec.share = form == MOEGEMM_LAYER_ROUTED ? BY_RANGE : ALL_LOCAL;
    FOR_EACH_SAMPLE_AND_WAY(spec) {
      const moegemm_type inputs[] = {0, MOEGEMM_TYPE_FP16, layer_operand_type(&spec.desc)};
      layer_spec typed = spec;
      typed.desc.input_type = inputs[at % 3];
      layer_fit_pins(&typed);
      check_bound(typed);
    }
  }
}

BACKEND_TEST(layer, fp16_stays_finite_if_the_router_weight_brings_an_output_into_range) {
  layer_spec spec = routed(backend);
  spec.desc.input_type = MOEGEMM_TYPE_FP16;
  layer_fixture *f = layer_create(spec);
  const buffer *scaled[] = {&f->buffers[W2_SCALES], &f->buffers[ROUTER_WEIGHTS]};
  for (int which = 0; which < 2; which++)
    for (size_t i = 0; i < scaled[which]->bytes / sizeof(float); i++)
      ((float *)scaled[which]->host)[i] *= which ? 0x1p-16F : 0x1p16F;
  run_and_check(f);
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

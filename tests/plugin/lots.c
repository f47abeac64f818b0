/* A routed layer whose workspace has room for only some of its tokens' slots. */
#include "tests/support/layer_fixture.h"

#include <stdlib.h>

static layer_spec in_lots(moegemm_backend backend, int64_t lot_tokens) {
  return (layer_spec){backend,
                      {.experts = 4,
                       .hidden = 192,
                       .intermediate = 128,
                       .top_k = 3,
                       .max_tokens = 150,
                       .batch_invariant = 1,
                       .lot_tokens = lot_tokens},
                      .biases = true,
                      .addend = true};
}

static void expect_the_bits_of_one_lot(layer_fixture *f) {
  layer_run(f);
  layer_check(f);
  cr_assert_eq(*(uint32_t *)f->buffers[STATUS].host, 0);
  void *bits = buffer_copy(&f->buffers[OUTPUT]);
  const int64_t bytes = f->info.workspace_bytes;
  f->spec.desc.lot_tokens = 0;
  layer_replan(f, f->spec.desc.fuse, f->spec.desc.gather, NULL);
  cr_assert_gt(f->info.workspace_bytes, bytes);
  layer_run(f);
  cr_assert_arr_eq(f->buffers[OUTPUT].host, bits, f->buffers[OUTPUT].bytes);
  free(bits);
  layer_destroy(f);
}

BACKEND_TEST(lots, change_no_bit) {
  static const int64_t lot_tokens[] = {7, 50, 64, 100};
  for (int at = 0; at < 4 * SAMPLE_FORMATS; at++) {
    layer_spec spec = in_lots(backend, lot_tokens[at / SAMPLE_FORMATS]);
    SET_FORMAT(spec.desc, sample_formats[at % SAMPLE_FORMATS]);
    spec.desc.gather = at % 2 ? MOEGEMM_ON : MOEGEMM_OFF;
    spec.share = (expert_share)(at % 3);
    spec.tokens = at % 5 ? 0 : 101;
    layer_fit_pins(&spec);
    expect_the_bits_of_one_lot(layer_create(spec));
  }
}

/* None, a few, or more than a lot's room, which lie together. */
BACKEND_TEST(lots, local_slots_may_lie_anywhere) {
  static const int32_t spans[][2] = {{0, 0}, {0, 10}, {140, 150}, {0, 70}, {80, 150}, {30, 120}};
  for (int i = 0; i < 6; i++) {
    layer_spec spec = in_lots(backend, 20);
    spec.share = BY_RANGE;
    layer_fixture *f = layer_create(spec);
    for (int32_t slot = 0; slot < 450; slot++) {
      const bool local = slot / 3 >= spans[i][0] && slot / 3 < spans[i][1];
      layer_set_id(f, slot, local ? f->args.first_expert + slot % 4 : -1, local ? slot % 4 : -1);
    }
    expect_the_bits_of_one_lot(f);
  }
}

BACKEND_TEST(lots, the_output_may_be_the_input) {
  layer_fixture *f = layer_create(in_lots(backend, 40));
  layer_run(f);
  const buffer *both = &f->buffers[INPUT];
  f->args.output = both->twin;
  EXPECT_OK(api()->run_layer(f->plan, &f->args, &error));
  buffer_download(both);
  cr_assert_arr_eq(both->host, f->buffers[OUTPUT].host, both->bytes);
  layer_destroy(f);
}

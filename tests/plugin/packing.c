/* Packed weights. */
#include "scales/formats/mxfp4.h"
#include "tests/support/checkpoint.h"

#include <stdlib.h>

static const format mxfp4 = {MOEGEMM_TYPE_MXFP4};
static const format nibbles[] = {{MOEGEMM_TYPE_NVFP4},
                                 {MOEGEMM_TYPE_INT4, .weight_block_k = 32},
                                 {MOEGEMM_TYPE_INT4, .weight_block_k = MOEGEMM_WHOLE},
                                 {MOEGEMM_TYPE_UINT4, .weight_scale_type = MOEGEMM_TYPE_FP16},
                                 {MOEGEMM_TYPE_UINT4, .weight_block_k = 64}};
enum { NIBBLE_FORMATS = sizeof nibbles / sizeof *nibbles };

static int64_t packed_bytes(format of, int64_t n, int64_t k) {
  moegemm_context *context = open_context(MOEGEMM_BACKEND_CPU, 0);
  moegemm_gemm_desc desc = {sizeof desc, 1, n, k};
  SET_FORMAT(desc, of);
  moegemm_gemm_info info = {.struct_size = sizeof info};
  EXPECT_OK(api()->query_gemm(context, &desc, &info, &error));
  cr_assert(info.weight_layout == 1 + of.weight_type - MOEGEMM_TYPE_MXFP4 &&
            info.weight_scale_rows == 0);
  api()->destroy_context(context, NULL);
  return info.weight_bytes;
}

static buffer pack(const checkpoint *c) {
  const buffer packed =
      buffer_create(c->values.backend, c->experts, (size_t)packed_bytes(c->of, c->n, c->k));
  checkpoint_pack(c, &packed);
  return packed;
}

BACKEND_TEST(packing, unpacking_gives_back_every_byte) {
  static const int ranges[][2] = {{120, 4}, {0, 11}, {243, 11}, {100, 12}, {0, 255}};
  for (uint64_t seed = 0; seed < 15; seed++) {
    uint64_t state = seed;
    const int *range = ranges[seed % 5];
    checkpoint c = checkpoint_create(backend, mxfp4, 3, 1 + 13 * (int64_t)seed,
                                     32 + 32 * (int64_t)seed, range[0], range[1], &state);
    void *values = buffer_copy(&c.values);
    void *scales = buffer_copy(&c.scales);
    buffer packed = pack(&c);
    cr_assert_eq(checkpoint_unpack(&c, &packed), 0);
    cr_assert_arr_eq(c.values.host, values, c.values.bytes);
    cr_assert_arr_eq(c.scales.host, scales, c.scales.bytes);
    memset(packed.host, 0, packed.bytes);
    cr_assert_eq(checkpoint_unpack(&c, &packed), MOEGEMM_DEVICE_NOT_PACKED);
    free(values);
    free(scales);
    buffer_destroy(&packed);
    checkpoint_destroy(&c);
  }
}

/* Scales may have any bits. */
BACKEND_TEST(packing, so_it_does_with_nvfp4_and_int4) {
  for (uint64_t seed = 0; seed < 3 * (uint64_t)NIBBLE_FORMATS; seed++) {
    uint64_t state = seed;
    checkpoint c =
        checkpoint_create(backend, nibbles[seed % NIBBLE_FORMATS], 3, 1 + 13 * (int64_t)seed,
                          32 + 32 * (int64_t)seed, 120, 4, &state);
    memcpy(c.scales.host, c.values.host, c.scales.bytes);
    const buffer *parts[] = {&c.values, &c.scales, &c.global_scales, &c.zero_points};
    void *copies[4];
    for (int i = 0; i < 4; i++)
      copies[i] = buffer_copy(parts[i]);
    buffer packed = pack(&c);
    cr_assert_eq(checkpoint_unpack(&c, &packed), 0);
    for (int i = 0; i < 4; i++) {
      cr_assert_arr_eq(parts[i]->host, copies[i], parts[i]->bytes, "seed %d, part %d", (int)seed,
                       i);
      free(copies[i]);
    }
    ((char *)packed.host)[packed.bytes / 3 + seed % 3 * 4] ^=
        1; /* The tag, the group or the type. */
    cr_assert_eq(checkpoint_unpack(&c, &packed), MOEGEMM_DEVICE_NOT_PACKED);
    buffer_destroy(&packed);
    checkpoint_destroy(&c);
  }
}

Test(cpu_packing, nvfp4_and_int4_keep_their_size_in_narrow_shards) {
  for (int i = 0; i < NIBBLE_FORMATS; i++)
    for (int64_t k = 32; k <= 192; k += 32) {
      uint64_t state = 0;
      checkpoint c = checkpoint_create(MOEGEMM_BACKEND_CPU, nibbles[i], 1, 2048, k, 120, 0, &state);
      const size_t given = c.values.bytes + c.scales.bytes + c.zero_points.bytes;
      cr_assert_eq(packed_bytes(nibbles[i], 2048, k), (int64_t)given + 128);
      checkpoint_destroy(&c);
    }
}

BACKEND_TEST(packing, one_expert_packs_alone_to_the_same_bytes) {
  uint64_t state = 2;
  checkpoint c = checkpoint_create(backend, mxfp4, 3, 80, 96, 110, 12, &state);
  buffer all = pack(&c);
  const size_t bytes = all.bytes / 3;
  memmove(c.values.host, (char *)c.values.host + c.values.bytes / 3 * 2, c.values.bytes / 3);
  memmove(c.scales.host, (char *)c.scales.host + c.scales.bytes / 3 * 2, c.scales.bytes / 3);
  c.experts = 1;
  buffer last = pack(&c);
  cr_assert_arr_eq(last.host, (char *)all.host + 2 * bytes, bytes);
  buffer_destroy(&all);
  buffer_destroy(&last);
  checkpoint_destroy(&c);
}

static bool is_wide(const checkpoint *c, int32_t shelf) {
  buffer packed = pack(c);
  const bool wide =
      ((mg_shelf_header *)((char *)packed.host + shelf * mg_shelf_bytes((int32_t)c->k)))->wide;
  buffer_destroy(&packed);
  return wide;
}

/* A checkpoint has groups of zeros, with any exponent. */
BACKEND_TEST(packing, only_a_shelf_that_spreads_over_13_exponents_is_wide) {
  uint64_t state = 3;
  checkpoint c = checkpoint_create(backend, mxfp4, 1, 128, 4096, 110, 11, &state);
  cr_assert(!is_wide(&c, 0) && !is_wide(&c, 1));
  const size_t group = (size_t)100 * 128;
  ((uint8_t *)c.values.host)[group * 16] = 1;
  ((uint8_t *)c.scales.host)[group] = 109;
  cr_assert(!is_wide(&c, 0) && is_wide(&c, 1));
  checkpoint_destroy(&c);
}

Test(cpu_packing, weights_take_under_4_4_bits) {
  cr_assert_lt(8.0 * (double)packed_bytes(mxfp4, 6144, 7168), 4.26 * 6144 * 7168);
  cr_assert_lt(8.0 * (double)packed_bytes(mxfp4, 7168, 128), 4.4 * 7168 * 128);
}

Test(cpu_packing, every_folded_exponent_is_exact_in_e4m3) {
  for (uint32_t exponent = 0; exponent < 256; exponent++) {
    const mg_fold_table table = mg_fold_exponent(exponent);
    const bool folds = exponent >= MG_LEAST_FOLDED && exponent <= MG_MOST_FOLDED;
    for (unsigned magnitude = 0; magnitude < (folds ? 8U : 1U); magnitude++)
      cr_assert_eq(
          e4m3_value((uint8_t)((magnitude < 4 ? table.low : table.high) >> magnitude % 4 * 8)),
          folds ? e2m1_value(magnitude) * mg_e8m0_value((uint8_t)exponent) : 0);
  }
}

#define REFUSES(change, status, words)                                                             \
  do {                                                                                             \
    moegemm_pack_args args = checkpoint_pack_args(&c, &packed);                                    \
    args.change;                                                                                   \
    EXPECT_REFUSAL(api()->pack_weights(context, &args, &error), status, words);                    \
    EXPECT_REFUSAL(api()->unpack_weights(context, &args, &error), status, words);                  \
  } while (0)

Test(cpu_packing, bad_arguments_are_named) {
  uint64_t state = 4;
  checkpoint c = checkpoint_create(MOEGEMM_BACKEND_CPU, mxfp4, 1, 8, 32, 120, 1, &state);
  buffer packed = pack(&c);
  moegemm_context *context = open_context(MOEGEMM_BACKEND_CPU, 0);
  REFUSES(weight_layout = 0, MOEGEMM_UNSUPPORTED, "weight_layout is 0");
  REFUSES(experts = 0, MOEGEMM_INVALID, "experts is 0");
  REFUSES(k = 48, MOEGEMM_UNSUPPORTED, "k is 48; supported: multiples of 32");
  REFUSES(scales = NULL, MOEGEMM_INVALID, "scales is NULL");
  REFUSES(packed = (char *)packed.twin + 4, MOEGEMM_INVALID, "aligned to 16");
  REFUSES(packed = c.values.twin, MOEGEMM_INVALID, ") overlaps ");
  REFUSES(group = 32, MOEGEMM_INVALID, "group is 32, but this packed format has none");
  REFUSES(zero_points = c.scales.twin, MOEGEMM_INVALID, "zero_points is set");
  REFUSES(weight_layout = MOEGEMM_WEIGHTS_NVFP4_V1, MOEGEMM_INVALID, "global_scales is NULL");
  REFUSES(weight_layout = MOEGEMM_WEIGHTS_UINT4_V1, MOEGEMM_INVALID, "zero_points is NULL");
  c.of = nibbles[1];
  REFUSES(group = 96, MOEGEMM_UNSUPPORTED, "group is 96; int4 supports: 32, 64, 128");
  REFUSES(scale_type = MOEGEMM_TYPE_FP32, MOEGEMM_UNSUPPORTED, "supported: bf16, fp16");
  api()->destroy_context(context, NULL);
  buffer_destroy(&packed);
  checkpoint_destroy(&c);
}

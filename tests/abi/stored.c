/* Files of each version. Users keep such files, so every later version must read them. */
#include "tests/support/fixture.h"

#include <stdlib.h>
#include <unistd.h>

/* The build turns each file into a list of its bytes. */
static const uint8_t tuning_cache[] = {
#include "tuning-cache.txt.inc"
};

/* One expert. The exponents of its first shelf can be folded, and its second is wide. */
enum { N = 112, K = 160 };
static const uint8_t mxfp4_values[N * K / 2] = {
#include "mxfp4-values.bin.inc"
};
static const uint8_t mxfp4_scales[N * K / 32] = {
#include "mxfp4-scales.bin.inc"
};
static const uint8_t mxfp4_packed[] = {
#include "mxfp4-packed.bin.inc"
};

/* Experts of the same size. A checkpoint is its values, scales, global scales and zero points. */
static const uint8_t nvfp4_checkpoint[] = {
#include "nvfp4-checkpoint.bin.inc"
};
static const uint8_t nvfp4_packed[] = {
#include "nvfp4-packed.bin.inc"
};
static const uint8_t int4_checkpoint[] = {
#include "int4-checkpoint.bin.inc"
};
static const uint8_t int4_packed[] = {
#include "int4-packed.bin.inc"
};
static const uint8_t uint4_checkpoint[] = {
#include "uint4-checkpoint.bin.inc"
};
static const uint8_t uint4_packed[] = {
#include "uint4-packed.bin.inc"
};

Test(stored, a_tuning_cache_is_followed) {
  char path[] = "/tmp/moegemm-stored-XXXXXX";
  const int file = mkstemp(path);
  cr_assert_eq(write(file, tuning_cache, sizeof tuning_cache), (ssize_t)sizeof tuning_cache);
  close(file);
  moegemm_context *context = open_model("h100", 0);
  moegemm_error failure;
  const moegemm_status status = api()->load_tuning(context, path, &failure);
  unlink(path);
  cr_assert_eq(status, MOEGEMM_OK, "%s", failure.message);
  const moegemm_gemm_desc desc = {sizeof desc, 8, 512, 1024, 1000};
  moegemm_config_info info = {.struct_size = sizeof info};
  EXPECT_OK(api()->rank_gemm_configs(context, &desc, 0, &info, NULL, &error));
  cr_assert(info.tuned && info.stages == 5 && info.ctas_per_sm == 3);
  api()->destroy_context(context, NULL);
}

/* `parts` are what the checkpoint's four buffers must then hold. */
static void expect_round_trip(fixture *f, const uint8_t *packed, size_t bytes,
                              const uint8_t *const *parts) {
  const checkpoint *c = &f->source;
  const buffer unpacked[] = {c->values, c->scales, c->global_scales, c->zero_points};
  cr_assert_eq(f->weights.bytes, bytes);
  memcpy(f->weights.host, packed, bytes);
  cr_assert_eq(checkpoint_unpack(c, &f->weights), 0);
  for (int i = 0; i < 4; i++)
    if (unpacked[i].bytes)
      cr_assert_arr_eq(unpacked[i].host, parts[i], unpacked[i].bytes, "part %d", i);
  fixture_run(f);
  fixture_check(f);
  memset(f->weights.host, POISON, bytes);
  checkpoint_pack(c, &f->weights);
  cr_assert_arr_eq(f->weights.host, packed, bytes);
  fixture_destroy(f);
}

BACKEND_TEST(stored, packed_mxfp4_unpacks_multiplies_and_packs_to_the_same_bytes) {
  fixture *f = fixture_create((fixture_spec){backend, COUNTS(20), .n = N, .k = K,
                                             .format.weight_type = MOEGEMM_TYPE_MXFP4,
                                             .exponent_spread = 40});
  expect_round_trip(f, mxfp4_packed, sizeof mxfp4_packed,
                    (const uint8_t *[4]){mxfp4_values, mxfp4_scales});
}

BACKEND_TEST(stored, packed_nvfp4_and_integers_do_too) {
  const struct {
    format format;
    const uint8_t *checkpoint;
    const uint8_t *packed;
    size_t bytes;
  } files[] = {{{MOEGEMM_TYPE_NVFP4, .input_type = MOEGEMM_TYPE_BF16},
                nvfp4_checkpoint,
                nvfp4_packed,
                sizeof nvfp4_packed},
               {{MOEGEMM_TYPE_INT4, .weight_block_k = 32, .input_type = MOEGEMM_TYPE_BF16},
                int4_checkpoint,
                int4_packed,
                sizeof int4_packed},
               {{MOEGEMM_TYPE_UINT4, .weight_scale_type = MOEGEMM_TYPE_FP16, .weight_block_k = 64,
                 .input_type = MOEGEMM_TYPE_FP16},
                uint4_checkpoint,
                uint4_packed,
                sizeof uint4_packed}};
  for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
    fixture *f = fixture_create(
        (fixture_spec){backend, COUNTS(20), .n = N, .k = K, .format = files[i].format});
    const uint8_t *scales = files[i].checkpoint + f->source.values.bytes;
    const uint8_t *rest = scales + f->source.scales.bytes;
    expect_round_trip(f, files[i].packed, files[i].bytes,
                      (const uint8_t *[]){files[i].checkpoint, scales, rest, rest});
  }
}

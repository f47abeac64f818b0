/* Files that version 1.0 wrote. Users keep such files, so every later version must read them. */
#include "tests/support/fixture.h"

#include <stdlib.h>
#include <unistd.h>

/* The build turns each file of 1.0/ into a list of its bytes. */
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

BACKEND_TEST(stored, packed_weights_unpack_multiply_and_pack_to_the_same_bytes) {
  fixture *f = fixture_create((fixture_spec){backend, COUNTS(20), .n = N, .k = K,
                                             .format.weight_type = MOEGEMM_TYPE_MXFP4,
                                             .exponent_spread = 40});
  cr_assert_eq(f->weights.bytes, sizeof mxfp4_packed);
  memcpy(f->weights.host, mxfp4_packed, sizeof mxfp4_packed);
  cr_assert_eq(checkpoint_unpack(&f->source, &f->weights), 0);
  cr_assert_arr_eq(f->source.values.host, mxfp4_values, sizeof mxfp4_values);
  cr_assert_arr_eq(f->source.scales.host, mxfp4_scales, sizeof mxfp4_scales);
  fixture_run(f);
  fixture_check(f);
  memset(f->weights.host, POISON, f->weights.bytes);
  checkpoint_pack(&f->source, &f->weights);
  cr_assert_arr_eq(f->weights.host, mxfp4_packed, sizeof mxfp4_packed);
  fixture_destroy(f);
}

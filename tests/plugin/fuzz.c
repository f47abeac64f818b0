/* Seeded fuzzing of the vtable's checks. It finds most under the sanitizers. */
#include "tests/support/fixture.h"
#include "tests/support/layer_fixture.h"
#include "tests/support/property.h"

#include <math.h>
#include <stddef.h>

/* Overwrites a few of the 32-bit words between a struct's size and its first pointer. */
static void scramble(void *desc, size_t first_pointer, uint64_t *state) {
  static const int32_t edges[] = {INT32_MIN, -2,   -1,    0,       1,       2,       3,
                                  7,         8,    9,     16,      32,      64,      100,
                                  128,       4096, 65536, 1 << 19, 1 << 20, 1 << 30, INT32_MAX};
  const int32_t words = (int32_t)(first_pointer / sizeof(int32_t));
  for (int32_t edits = random_int(state, 1, 4); edits > 0; edits--) {
    const int32_t value = edges[random_bits(state) % (sizeof edges / sizeof *edges)];
    memcpy((int32_t *)desc + random_int(state, sizeof(size_t) / sizeof value, words - 1), &value,
           sizeof value);
  }
}

static bool is_explained(moegemm_status status, const moegemm_error *error) {
  return status == MOEGEMM_OK ? !error->message[0]
                              : status <= MOEGEMM_UNSUPPORTED && error->message[0];
}

Test(fuzz, gemm_descriptions) {
  moegemm_context *context = open_model("h100", 0);
  int32_t accepted = 0;
  FOR_EACH_SEED (20000) {
    uint64_t state = seed;
    moegemm_gemm_desc desc = {sizeof desc, 8, 512, 1024, .max_rows = 1000};
    moegemm_gemm_info info = {.struct_size = sizeof info};
    moegemm_config_info best = {.struct_size = sizeof best};
    moegemm_error error = {""};
    scramble(&desc, offsetof(moegemm_gemm_desc, config), &state);
    const moegemm_status status = api()->query_gemm(context, &desc, &info, &error);
    HOLDS(is_explained(status, &error));
    if (status != MOEGEMM_OK)
      continue;
    accepted++;
    HOLDS(info.workspace_bytes >= 0 && info.workspace_bytes < 64000000 && info.weight_bytes > 0);
    HOLDS(api()->rank_gemm_configs(context, &desc, 0, &best, NULL, NULL) == MOEGEMM_OK);
    HOLDS(best.legal && isfinite(best.predicted_us) && best.predicted_us > 0);
  }
  cr_assert_gt(accepted, 1000);
  api()->destroy_context(context, NULL);
}

Test(fuzz, layer_descriptions) {
  moegemm_context *context = open_model("h100", 0);
  int32_t accepted = 0;
  FOR_EACH_SEED (20000) {
    uint64_t state = seed;
    const bool masked = seed % 2;
    moegemm_layer_desc desc = {sizeof desc, 8, 512, 256, masked ? 0 : 2, 100, .form = masked};
    moegemm_layer_info info = {.struct_size = sizeof info};
    moegemm_error error = {""};
    scramble(&desc, offsetof(moegemm_layer_desc, w13_config), &state);
    const moegemm_status status = api()->query_layer(context, &desc, &info, &error);
    HOLDS(is_explained(status, &error));
    HOLDS(status != MOEGEMM_OK || (info.workspace_bytes > 0 && info.stage_count >= 4));
    accepted += status == MOEGEMM_OK;
  }
  cr_assert_gt(accepted, 1000);
  api()->destroy_context(context, NULL);
}

/* Sets one of the 64-bit fields after a struct's size to what no size, stride or buffer may be. */
static void spoil_field(void *args, size_t end, uint64_t *state) {
  static const int64_t absurd[] = {INT64_MIN + 1, INT64_MAX, (INT64_C(1) << 41) + 1};
  memcpy((int64_t *)args + random_int(state, 1, (int32_t)(end / sizeof *absurd) - 1),
         &absurd[random_bits(state) % 3], sizeof *absurd);
}

Test(fuzz, absurd_gemm_arguments_are_refused) {
  fixture *f = fixture_create((fixture_spec){MOEGEMM_BACKEND_CPU, MOEGEMM_LAYOUT_MASKED, 2, 16, 16,
                                             .counts = (int32_t[]){1, 2}});
  FOR_EACH_SEED (2000) {
    uint64_t state = seed;
    moegemm_gemm_args args = f->args;
    moegemm_error error = {""};
    spoil_field(&args, offsetof(moegemm_gemm_args, workspace), &state);
    HOLDS(api()->run_gemm(f->plan, &args, &error) == MOEGEMM_INVALID && error.message[0]);
  }
  fixture_destroy(f);
}

Test(fuzz, absurd_layer_arguments_are_refused) {
  layer_fixture *f =
      layer_create((layer_spec){MOEGEMM_BACKEND_CPU, .desc = {.experts = 2,
                                                              .hidden = 16,
                                                              .intermediate = 16,
                                                              .top_k = 2,
                                                              .max_tokens = 3,
                                                              .input_type = MOEGEMM_TYPE_E4M3}});
  FOR_EACH_SEED (2000) {
    uint64_t state = seed;
    moegemm_layer_args args = f->args;
    moegemm_error error = {""};
    spoil_field(&args, offsetof(moegemm_layer_args, workspace_bytes), &state);
    HOLDS(api()->run_layer(f->plan, &args, &error) == MOEGEMM_INVALID && error.message[0]);
  }
  layer_destroy(f);
}

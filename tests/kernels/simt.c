/* Forces the SIMT GEMM. On Hopper the heuristics leave it only odd formats and shapes. */
#include "tests/support/fixture.h"
#include "tests/support/random.h"

TestSuite(gpu_simt, .init = need_gpu);

static fixture_spec forced(moegemm_layout layout, int32_t experts, const int32_t *counts) {
  return (fixture_spec){
      MOEGEMM_BACKEND_CUDA,   layout, experts, .n = 100, .k = 96, .counts = counts,
      .config = "kernel=simt"};
}

Test(gpu_simt, every_format_in_every_layout) {
  static const int32_t counts[] = {0, 1, 65, 0, 600, 33};
  for (uint64_t seed = 0; seed < 40; seed++) {
    uint64_t state = seed;
    fixture_spec spec = forced((moegemm_layout)(seed % 4), 6, counts);
    spec.seed = seed;
    spec.format = draw_format(&state);
    spec.alignment = 1 + random_size(&state, 127);
    spec.scale_spread = spec.exponent_spread = 30;
    spec.sm_limit = random_size(&state, 40);
    check_gemm(spec);
  }
}

Test(gpu_simt, corrupt_offsets_are_clamped_and_reported) {
  fixture_spec spec = forced(MOEGEMM_LAYOUT_OFFSETS, 3, (int32_t[]){0, 0, 0});
  spec.rows = 400;
  fixture *f = fixture_create(spec);
  memcpy(f->index.host, (int32_t[]){INT32_MIN, 400, -1, INT32_MAX}, f->index.bytes);
  fixture_run(f);
  cr_assert_eq(*(uint32_t *)f->status.host, MOEGEMM_DEVICE_CLAMPED);
  fixture_destroy(f);
}

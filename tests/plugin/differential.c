/* Random GEMMs and layers against FP64. The CPU backend gets the first few of each shard. */
#include "tests/support/draw.h"
#include "tests/support/reproduce.h"

#include <stdlib.h>

enum { SHARDS = 8, SHARD_SEEDS = 1000, CPU_SHARD_SEEDS = 50, LAYER_EVERY = 5 };

static moegemm_backend tested;

static void check_problem(uint64_t seed) {
  static drawn_gemm gemm;
  static drawn_layer layer;
  if (seed % LAYER_EVERY) {
    draw_gemm(tested, seed, &gemm);
    check_gemm(gemm.spec);
  } else {
    draw_layer(tested, seed, &layer);
    check_layer(layer.spec);
  }
}

static void check_shard(moegemm_backend backend, uint64_t shard) {
  tested = backend;
  check_seeds(shard * SHARD_SEEDS, backend == MOEGEMM_BACKEND_CPU ? CPU_SHARD_SEEDS : SHARD_SEEDS,
              check_problem);
}

TestSuite(cpu_differential, .fini = report_failed_seed);
TestSuite(gpu_differential, .fini = report_failed_seed);

#define SHARD(index)                                                                               \
  BACKEND_TEST(differential, shard_##index) {                                                      \
    _Static_assert((index) < SHARDS, "the count of shards is right");                              \
    check_shard(backend, index);                                                                   \
  }

SHARD(0)
SHARD(1)
SHARD(2)
SHARD(3)
SHARD(4)
SHARD(5)
SHARD(6)
SHARD(7)

/* The GPU plans as that card would, with its SMs and its shared memory. */
#define CARD(name, index)                                                                          \
  Test(gpu_differential, as_##name) {                                                              \
    setenv(IMITATED_CARD, #name, true);                                                            \
    need_ampere();                                                                                 \
    check_shard(MOEGEMM_BACKEND_CUDA, index);                                                      \
  }

CARD(a100, 0)
CARD(l40s, 1)
CARD(rtx4090, 2)
CARD(b200, 3)
CARD(rtx5090, 4)

/* Pins that a device refuses are dropped, which must not leave a kernel out. */
Test(differential, the_seeds_reach_every_kernel_in_every_layout) {
  static drawn_gemm gemm;
  int32_t runs[MG_KERNEL_COUNT][MOEGEMM_LAYOUT_MASKED + 1] = {{0}};
  for (uint64_t seed = 0; seed < (uint64_t)SHARDS * SHARD_SEEDS; seed++) {
    if (seed % LAYER_EVERY == 0)
      continue;
    draw_gemm(MOEGEMM_BACKEND_CPU, seed, &gemm);
    const moegemm_gemm_info info = fixture_on_hopper(gemm.spec);
    for (int kernel = 0; kernel < MG_KERNEL_COUNT; kernel++)
      runs[kernel][gemm.spec.layout] += strcmp(info.kernel, mg_kernels[kernel].name) == 0;
  }
  for (int kernel = MG_KERNEL_SIMT; kernel < MG_KERNEL_COUNT; kernel++)
    FOR_EACH_LAYOUT (layout)
      cr_assert_geq(runs[kernel][layout], 5, "%s, layout %d", mg_kernels[kernel].name, layout);
}

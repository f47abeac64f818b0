/* Rare faults. Every tuned kernel, in every size of cluster and with every number of CTAs on an
 * SM, takes 50,000 calls of several waves, with ragged n and k, fresh routing, and at times a
 * neighbour. */
#include "tests/support/gpu.h"
#include "tests/support/graph.h"
#include "tests/support/launch.h"
#include "tests/support/neighbour.h"
#include "tests/support/pins.h"

#include <stdio.h>
#include <stdlib.h>

enum { CALLS = 50000, GRAPH_CALLS = 100, ROUNDS = 10, HELD_EVERY = 5, EXPERTS = 8 };
enum { REPLAYS = CALLS / GRAPH_CALLS };

static buffer draw_routings(const subject *s) {
  const buffer all = buffer_create(MOEGEMM_BACKEND_CUDA, REPLAYS, s->routing->bytes);
  for (size_t replay = 0; replay < REPLAYS; replay++) {
    subject_route(s, replay);
    memcpy((char *)all.host + replay * s->routing->bytes, s->routing->host, s->routing->bytes);
  }
  buffer_upload(&all);
  return all;
}

static void replay(const subject *s, const graph *g, const buffer *routings, int first, int count) {
  changeover c = {.routing = s->routing->twin,
                  .routing_words = (int64_t)(s->routing->bytes / sizeof(uint32_t))};
  for (int number = first; number < first + count; number++) {
    c.next_routing = (uint32_t *)routings->twin + number * c.routing_words;
    ON_GPU(launch_changeover(&c, s->stream));
    graph_replay(g);
  }
  ON_GPU(cudaStreamSynchronize(s->stream));
}

static void soak(subject s, const char *config, void (*check)(const subject *)) {
  const graph g = graph_capture(&s, GRAPH_CALLS);
  buffer routings = draw_routings(&s);
  cr_log_info("%s", config);
  subject_route(&s, 0);
  subject_run(&s);
  void *first = buffer_copy(s.output);
  for (int round = 0; round < ROUNDS; round++) {
    const bool held = round % HELD_EVERY == HELD_EVERY - 1;
    if (held)
      neighbour_hold((double)round / (2 * ROUNDS));
    replay(&s, &g, &routings, round * REPLAYS / ROUNDS, REPLAYS / ROUNDS);
    cr_assert(!held || neighbour_release(), "%s waited for the neighbour", config);
  }
  subject_route(&s, 0);
  subject_run(&s);
  cr_assert_arr_eq(s.output->host, first, s.output->bytes, "%s", config);
  check(&s);
  free(first);
  buffer_destroy(&routings);
  graph_destroy(&g);
  subject_destroy(&s);
}

static pins pin_schedule(int kernel, int32_t ctas, int32_t cluster) {
  char choices[64];
  (void)snprintf(choices, sizeof choices, "ctas=%d,cluster=%d,split=1,queue=%d", ctas, cluster,
                 (kernel + ctas) % 2);
  return pin_kernel(kernel, choices);
}

static void soak_gemm(int kernel, pins config) {
  static const int32_t counts[EXPERTS] = {0};
  const int32_t rows = mg_kernels[kernel].tile_rows * 2;
  fixture *f = fixture_create((fixture_spec){
      MOEGEMM_BACKEND_CUDA, MOEGEMM_LAYOUT_OFFSETS, EXPERTS, 4160, 160, counts,
      .rows = EXPERTS * rows, .format = format_of_kernel(kernel), .config = config.text});
  soak(subject_of_gemm(f, rows), config.text, subject_check);
}

static void soak_fused_layer(int kernel, int32_t ctas) {
  const pins config = pin_schedule(kernel, ctas, 256 / mg_kernels[kernel].tile_n);
  layer_spec spec = {MOEGEMM_BACKEND_CUDA,
                     {.experts = (int64_t)2 * EXPERTS,
                      .hidden = 160,
                      .intermediate = 1824,
                      .top_k = 4,
                      .max_tokens = (int64_t)4 * mg_kernels[kernel].tile_rows,
                      .gate_order = MOEGEMM_GATE_ALTERNATING,
                      .fuse = MOEGEMM_ON,
                      .w13_config = config.text}};
  SET_FORMAT(spec.desc, format_of_kernel(kernel));
  spec.desc.gather = mg_kernels[kernel].weights == MG_INT8 ? MOEGEMM_OFF : MOEGEMM_ON;
  soak(subject_of_layer(layer_create(spec)), config.text, subject_check);
}

/* For a layer whose whole reference would take minutes. */
static void check_last_token(const subject *s) {
  cr_assert(layer_row_is_right(s->layer, s->layer->rows - 1));
}

TestSuite(gpu_soak, .init = need_ampere);

/* A shape and a plan with which a cluster was seen to outlive one of its CTAs. */
Test(gpu_soak, a_layer_of_2880_in_clusters_of_4) {
  static const char config[] = "kernel=sm90_e4m3_n64_m128_x2,ctas=2,cluster=4";
  need_hopper();
  const layer_spec spec = {MOEGEMM_BACKEND_CUDA,
                           {.experts = (int64_t)4 * EXPERTS,
                            .hidden = 2880,
                            .intermediate = 2880,
                            .top_k = 4,
                            .max_tokens = 1025,
                            .fuse = MOEGEMM_ON,
                            .w13_config = config}};
  soak(subject_of_layer(layer_create(spec)), config, check_last_token);
}

Test(gpu_soak, a_combine_that_follows_stripes_in_lots) {
  static const char config[] = "kernel=sm90_e4m3_n128_m280,split=1,stripe=1,spare=28";
  need_hopper();
  const layer_spec spec = {MOEGEMM_BACKEND_CUDA,
                           {.experts = (int64_t)4 * EXPERTS,
                            .hidden = 2080,
                            .intermediate = 160,
                            .top_k = 4,
                            .max_tokens = 700,
                            .w2_config = config,
                            .lot_tokens = 400},
                           .share = BY_RANGE};
  soak(subject_of_layer(layer_create(spec)), config, subject_check);
}

Test(gpu_soak, one_launch) {
  for (int instance = 0; instance < ONE_LAUNCH_FORMATS; instance++) {
    layer_spec spec = {MOEGEMM_BACKEND_CUDA,
                       {.experts = 40,
                        .hidden = 2208,
                        .intermediate = 352,
                        .top_k = 4,
                        .max_tokens = 1 + 4 * (instance % 3)},
                       .share = BY_RANGE};
    use_one_launch(&spec.desc, instance);
    soak(subject_of_layer(layer_create(spec)), "one_launch", subject_check);
  }
}

#define SOAK(name, ...)                                                                            \
  Test(gpu_soak, name) {                                                                           \
    soak_kernel(MG_KERNEL_##name);                                                                 \
  }

static void soak_kernel(int kernel) {
  if (is_mma_kernel(kernel)) { /* The kernels take turns at its two sizes of CTA. */
    soak_gemm(kernel, pin_kernel(kernel, kernel % 2 ? "warps=4,split=2" : "warps=8,split=2"));
    return;
  }
  need_hopper();
  if (mg_kernels[kernel].input) { /* It has no clusters. */
    soak_gemm(kernel, pin_kernel(kernel, kernel % 3 ? "split=2,balance=1" : "split=2,balance=0"));
    return;
  }
  const int32_t most_ctas = mg_kernels[kernel].ctas_per_sm;
  soak_fused_layer(kernel, most_ctas);
  for (int32_t ctas = most_ctas; ctas > 0; ctas--)
    for (int32_t cluster = 4; cluster > 0; cluster /= 2)
      soak_gemm(kernel, pin_schedule(kernel, ctas, cluster));
}

MG_SM90_KERNELS(SOAK)
MG_DEQUANT_KERNELS(SOAK)
MG_MMA_KERNELS(SOAK)

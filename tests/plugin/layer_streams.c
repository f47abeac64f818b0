/* Layers in CUDA graphs. Built only with CUDA. */
#include "tests/support/layer_fixture.h"

#include <cuda_runtime_api.h>
#include <stdlib.h>

TestSuite(gpu_layer_streams, .init = need_gpu);

enum { WAYS = 6 }; /* Fused or not, of: routed, gathered and masked. */

static layer_fixture *make(int way) {
  const bool masked = way / 2 == 2;
  layer_fixture *f = layer_create((layer_spec){MOEGEMM_BACKEND_CUDA,
                                               {.experts = 6,
                                                .hidden = 400,
                                                .intermediate = 128,
                                                .top_k = masked ? 0 : 3,
                                                .max_tokens = 150,
                                                .form = masked,
                                                .fuse = MOEGEMM_ON + way % 2,
                                                .gather = way / 2 == 1 ? MOEGEMM_ON : MOEGEMM_OFF},
                                               .share = masked ? ALL_LOCAL : BY_RANGE});
  cr_assert_eq(cudaStreamCreateWithFlags((cudaStream_t *)&f->args.stream, cudaStreamNonBlocking),
               cudaSuccess);
  return f;
}

/* Each call may start while the one before it still uses the same workspace. */
static cudaGraphExec_t capture_three_calls(const layer_fixture *f) {
  cudaGraph_t graph = NULL;
  cudaGraphExec_t replay = NULL;
  cr_assert_eq(cudaStreamBeginCapture(f->args.stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  for (int call = 0; call < 3; call++)
    EXPECT_OK(api()->run_layer(f->plan, &f->args, &error));
  cr_assert_eq(cudaStreamEndCapture(f->args.stream, &graph), cudaSuccess);
  cr_assert_eq(cudaGraphInstantiate(&replay, graph, 0), cudaSuccess);
  return replay;
}

Test(gpu_layer_streams, one_capture_serves_any_routing) {
  for (int way = 0; way < WAYS; way++) {
    layer_fixture *f = make(way);
    cudaGraphExec_t replay = capture_three_calls(f);
    for (uint64_t round = 0; round < 6; round++) {
      layer_draw_routing(f, round);
      layer_upload(f);
      cr_assert_eq(cudaGraphLaunch(replay, f->args.stream), cudaSuccess);
      layer_download(f);
      layer_check(f);
    }
    layer_destroy(f);
  }
}

Test(gpu_layer_streams, a_thousand_runs_give_the_same_bits) {
  for (int way = 0; way < WAYS; way++) {
    layer_fixture *f = make(way);
    const buffer *output = &f->buffers[OUTPUT];
    layer_run(f);
    void *first = buffer_copy(output);
    cudaGraphExec_t replay = capture_three_calls(f);
    for (int run = 0; run < 1000; run += 3) {
      cudaMemsetAsync(f->args.workspace, run, f->buffers[WORKSPACE].bytes, f->args.stream);
      cudaMemsetAsync(output->twin, POISON, output->bytes, f->args.stream);
      cudaGraphLaunch(replay, f->args.stream);
      cudaMemcpyAsync(output->host, output->twin, output->bytes, cudaMemcpyDefault, f->args.stream);
      if (cudaStreamSynchronize(f->args.stream) || memcmp(first, output->host, output->bytes) != 0)
        cr_assert_fail("way %d, run %d differs", way, run);
    }
    free(first);
    layer_destroy(f);
  }
}

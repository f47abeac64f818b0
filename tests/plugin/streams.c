/* Graphs, streams and threads. Built only with CUDA. */
#include "tests/support/fixture.h"
#include "tests/support/random.h"

#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdlib.h>

TestSuite(gpu_streams, .init = need_gpu);

enum { EXPERTS = 6, MOST_ROWS = 300 };

static const int32_t some_counts[EXPERTS] = {280, 3, 0, 130, 64, 17};
static const char busy_schedule[] = "split=4,queue=1"; /* It uses all of the workspace. */

static fixture *make(moegemm_layout layout, int32_t k, const char *config) {
  const bool masked = layout == MOEGEMM_LAYOUT_MASKED;
  fixture *f = fixture_create(
      (fixture_spec){MOEGEMM_BACKEND_CUDA, layout, EXPERTS, .n = 272, .k = k, .counts = some_counts,
                     .rows = masked ? MOST_ROWS : EXPERTS * MOST_ROWS, .config = config});
  cudaStream_t stream = NULL;
  cr_assert_eq(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  f->args.stream = stream;
  return f;
}

static cudaGraphExec_t capture(const fixture *f, int calls) {
  cudaGraph_t graph = NULL;
  cudaGraphExec_t replay = NULL;
  cr_assert_eq(cudaStreamBeginCapture(f->args.stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  for (int call = 0; call < calls; call++)
    EXPECT_OK(api()->run_gemm(f->plan, &f->args, &error));
  cr_assert_eq(cudaStreamEndCapture(f->args.stream, &graph), cudaSuccess);
  cr_assert_eq(cudaGraphInstantiate(&replay, graph, 0), cudaSuccess);
  return replay;
}

Test(gpu_streams, the_first_call_is_captured_and_replays_with_other_routing) {
  uint64_t state = 7;
  for (moegemm_layout layout = 0; layout <= MOEGEMM_LAYOUT_MASKED; layout++) {
    fixture *f = make(layout, 400, layout % 2 ? busy_schedule : NULL);
    cudaGraphExec_t replay = capture(f, 3);
    for (int round = 0; round < 8; round++) {
      int32_t counts[EXPERTS];
      for (int e = 0; e < EXPERTS; e++)
        counts[e] = random_size(&state, MOST_ROWS);
      fixture_route(f, counts);
      fixture_upload(f);
      cr_assert_eq(cudaGraphLaunch(replay, f->args.stream), cudaSuccess);
      fixture_download(f);
      fixture_check(f);
    }
    fixture_destroy(f);
  }
}

Test(gpu_streams, a_thousand_runs_give_the_same_bits) {
  fixture *f = make(MOEGEMM_LAYOUT_OFFSETS, 2048, busy_schedule);
  fixture_run(f);
  fixture_check(f);
  void *first = buffer_copy(&f->output);
  cudaGraphExec_t replay = capture(f, 1);
  for (int run = 0; run < 1000; run++) {
    cudaMemsetAsync(f->output.twin, POISON, f->output.bytes, f->args.stream);
    cudaMemsetAsync(f->workspace.twin, run, f->workspace.bytes, f->args.stream);
    cudaGraphLaunch(replay, f->args.stream);
    cudaMemcpyAsync(f->output.host, f->output.twin, f->output.bytes, cudaMemcpyDeviceToHost,
                    f->args.stream);
    if (cudaStreamSynchronize(f->args.stream) ||
        memcmp(first, f->output.host, f->output.bytes) != 0)
      cr_assert_fail("run %d differs", run);
  }
  free(first);
  fixture_destroy(f);
}

typedef struct {
  const moegemm_plan *plan;
  fixture *f;
  moegemm_status status;
} worker;

static void *run_many(void *argument) {
  worker *w = argument;
  for (int run = 0; run < 100 && w->status == MOEGEMM_OK; run++)
    w->status = api()->run_gemm(w->plan, &w->f->args, NULL);
  return NULL;
}

/* The threads start with no CUDA context, and their kernels compete for the SMs. */
Test(gpu_streams, threads_share_a_plan) {
  enum { THREADS = 4 };
  worker workers[THREADS];
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) {
    fixture *f = make(MOEGEMM_LAYOUT_OFFSETS, 1024, busy_schedule);
    fixture_upload(f);
    workers[i] = (worker){i ? workers[0].plan : f->plan, f, MOEGEMM_OK};
  }
  for (int i = 0; i < THREADS; i++)
    cr_assert_eq(pthread_create(&threads[i], NULL, run_many, &workers[i]), 0);
  for (int i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
  for (int i = 0; i < THREADS; i++) {
    cr_assert_eq(workers[i].status, MOEGEMM_OK);
    fixture_download(workers[i].f);
    fixture_check(workers[i].f);
    fixture_destroy(workers[i].f);
  }
}

Test(gpu_streams, host_pointers_are_refused) {
  fixture *f = make(MOEGEMM_LAYOUT_MASKED, 64, NULL);
  f->args.weights = f->weights.host;
  EXPECT_REFUSAL(api()->run_gemm(f->plan, &f->args, &error), MOEGEMM_INVALID, "host memory");
  fixture_destroy(f);
}

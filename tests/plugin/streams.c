/* Sharing the machine: threads, streams, SMs and devices. */
#include "tests/support/gpu.h"
#include "tests/support/graph.h"
#include "tests/support/neighbour.h"
#include "tests/support/subject.h"

#include <pthread.h>
#include <stdlib.h>

static subject make(moegemm_backend backend, int variant, int32_t sm_limit) {
  return subject_create((subject_spec){backend, variant, 3,
                                       backend == MOEGEMM_BACKEND_CPU ? 10 : 70, .n = 192, .k = 544,
                                       .sm_limit = sm_limit});
}

typedef struct {
  const subject *planned;
  subject own;
  moegemm_status status;
  pthread_t thread;
} worker;

static void *run_many(void *argument) {
  worker *w = argument;
  const int runs = w->own.spec.backend == MOEGEMM_BACKEND_CPU ? 1 : 30;
  for (int run = 0; run < runs && w->status == MOEGEMM_OK; run++)
    w->status = subject_launch(w->planned, &w->own, NULL);
  return NULL;
}

/* The threads start with no CUDA context, and their kernels compete for the SMs. */
BACKEND_TEST(streams, threads_share_a_plan) {
  FOR_EACH_VARIANT (variant, backend) {
    worker workers[STREAMS];
    for (int i = 0; i < STREAMS; i++) {
      workers[i] = (worker){&workers[0].own, make(backend, variant, 0)};
      workers[i].own.stream = backend_stream(backend, i);
      subject_route(&workers[i].own, (uint64_t)i);
      subject_upload(&workers[i].own);
    }
    for (worker *w = workers; w < workers + STREAMS; w++)
      cr_assert_eq(pthread_create(&w->thread, NULL, run_many, w), 0);
    for (worker *w = workers; w < workers + STREAMS; w++)
      pthread_join(w->thread, NULL);
    for (worker *w = workers; w < workers + STREAMS; w++) {
      cr_assert_eq(w->status, MOEGEMM_OK);
      subject_download(&w->own);
      subject_check(&w->own);
      subject_destroy(&w->own);
    }
  }
}

Test(gpu_streams, one_sm_or_an_odd_number_is_enough, .init = need_gpu) {
  FOR_EACH_VARIANT (variant, MOEGEMM_BACKEND_CUDA)
    for (int32_t sm_limit = 1; sm_limit <= 7; sm_limit += 6) {
      subject s = make(MOEGEMM_BACKEND_CUDA, variant, sm_limit);
      subject_run(&s);
      subject_check(&s);
      subject_destroy(&s);
    }
}

#if MG_CUDA
/* Plans are for all SMs, and get a quarter. That many always have room for the largest cluster. */
Test(gpu_streams, runs_finish_while_another_kernel_holds_most_sms, .init = need_gpu) {
  FOR_EACH_VARIANT (variant, MOEGEMM_BACKEND_CUDA) {
    subject s = make(MOEGEMM_BACKEND_CUDA, variant, 0);
    subject_run(&s); /* The driver may wait for an idle device to set up a kernel's first launch. */
    subject_upload(&s);
    neighbour_hold(0.75);
    EXPECT_OK(subject_launch(&s, &s, &error));
    ON_GPU(cudaStreamSynchronize(s.stream));
    cr_assert(neighbour_release(), "variant %d waited for the other kernel", variant);
    subject_download(&s);
    subject_check(&s);
    subject_destroy(&s);
  }
}

Test(gpu_streams, a_plan_keeps_to_its_device, .init = need_gpu) {
  int devices = 0;
  ON_GPU(cudaGetDeviceCount(&devices));
  if (devices < 2)
    cr_skip_test("only one GPU");
  FOR_EACH_VARIANT (variant, MOEGEMM_BACKEND_CUDA) {
    subject s = make(MOEGEMM_BACKEND_CUDA, variant, 0);
    int current = 0;
    subject_upload(&s);
    ON_GPU(cudaSetDevice(1));
    EXPECT_OK(subject_launch(&s, &s, &error));
    ON_GPU(cudaGetDevice(&current));
    cr_assert_eq(current, 1);
    ON_GPU(cudaSetDevice(0));
    subject_download(&s);
    subject_check(&s);
    subject_destroy(&s);
  }
}
#endif

Test(gpu_streams, a_gemm_is_one_launch_in_every_layout, .init = need_gpu) {
  FOR_EACH_VARIANT (variant, MOEGEMM_BACKEND_CUDA) {
    if (is_layer_variant(variant))
      continue;
    subject s = make(MOEGEMM_BACKEND_CUDA, variant, 0);
    const graph g = graph_capture(&s, 1);
    size_t nodes = 0;
    ON_GPU(cudaGraphGetNodes(g.captured, NULL, &nodes));
    cr_assert_eq(nodes, 1, "variant %d", variant);
    graph_destroy(&g);
    subject_destroy(&s);
  }
}

Test(gpu_streams, host_pointers_are_refused, .init = need_gpu) {
  FOR_EACH_VARIANT (variant, MOEGEMM_BACKEND_CUDA) {
    subject s = subject_create((subject_spec){MOEGEMM_BACKEND_CUDA, variant, 1, 1, 64, 64});
    *(s.gemm ? &s.gemm->args.input : &s.layer->args.input) = s.input->host;
    EXPECT_REFUSAL(subject_launch(&s, &s, &error), MOEGEMM_INVALID, "host memory");
    subject_destroy(&s);
  }
}

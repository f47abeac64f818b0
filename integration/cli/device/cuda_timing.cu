/* A call's time is that of a graph of (flush L2, call) pairs, less that of the flushes alone. */
#include "device/cuda_timing.cuh"

#include <stdlib.h>

enum {
  FLUSH_BYTES = 128 << 20, /* Over twice the L2 of any Hopper card. */
  FLUSH_THREADS = 256,
  FLUSH_LOADS = 8, /* Of each thread. */
  FLUSH_BLOCKS = FLUSH_BYTES / (sizeof(uint4) * FLUSH_THREADS * FLUSH_LOADS)
};

/* Flushes by reading, since a write would leave dirty lines for the timed call to evict. */
static __global__ void flush_l2(uint4 *zeros) {
  const uint4 *first = zeros + (size_t)blockIdx.x * FLUSH_THREADS * FLUSH_LOADS + threadIdx.x;
  unsigned seen = 0;
#pragma unroll
  for (size_t i = 0; i < FLUSH_LOADS; i++) {
    const uint4 loaded = first[i * FLUSH_THREADS];
    seen |= loaded.x | loaded.y | loaded.z | loaded.w;
  }
  if (seen) /* Never, but the compiler cannot know that, and so keeps the loads. */
    zeros->x = seen;
}

static uint4 *flush_buffer(cudaStream_t stream) {
  static uint4 *zeros;
  if (!zeros) {
    REQUIRE_CUDA(cudaMalloc(&zeros, FLUSH_BYTES));
    REQUIRE_CUDA(cudaMemsetAsync(zeros, 0, FLUSH_BYTES, stream));
  }
  return zeros;
}

/* Without a call, the graph holds the flushes alone. */
static cudaGraphExec_t capture(cudaStream_t stream, const call *call, int repeats) {
  uint4 *zeros = flush_buffer(stream);
  REQUIRE_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  for (int i = 0; i < repeats; i++) {
    flush_l2<<<FLUSH_BLOCKS, FLUSH_THREADS, 0, stream>>>(zeros);
    if (call)
      call->run(call->subject);
  }
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  REQUIRE_CUDA(cudaStreamEndCapture(stream, &graph));
  REQUIRE_CUDA(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  REQUIRE_CUDA(cudaGraphDestroy(graph));
  return executable;
}

static cudaEvent_t mark_time(cudaStream_t stream) {
  cudaEvent_t event;
  REQUIRE_CUDA(cudaEventCreate(&event));
  REQUIRE_CUDA(cudaEventRecord(event, stream));
  return event;
}

/* Sets us[round * count + graph]. A first, untimed round uploads the graphs. Nothing waits until
 * the end, so the host runs ahead and its launch time stays out of the figures. */
static void run_in_turns(cudaStream_t stream, const cudaGraphExec_t *graphs, int count, int rounds,
                         double *us) {
  const int turns = rounds * count;
  cudaEvent_t *marks = (cudaEvent_t *)allocate_array(turns + 1, sizeof *marks);
  for (int i = 0; i < count; i++)
    REQUIRE_CUDA(cudaGraphLaunch(graphs[i], stream));
  marks[0] = mark_time(stream);
  for (int turn = 0; turn < turns; turn++) {
    REQUIRE_CUDA(cudaGraphLaunch(graphs[turn % count], stream));
    marks[turn + 1] = mark_time(stream);
  }
  require_cuda(cudaStreamSynchronize(stream), "the timed graphs");

  for (int turn = 0; turn < turns; turn++) {
    float ms;
    REQUIRE_CUDA(cudaEventElapsedTime(&ms, marks[turn], marks[turn + 1]));
    us[turn] = ms * 1e3;
  }
  for (int i = 0; i <= turns; i++)
    REQUIRE_CUDA(cudaEventDestroy(marks[i]));
  free(marks);
}

void time_graphs(cudaStream_t stream, const call *calls, int count, timing_method method,
                 double *us) {
  const int graph_count = 1 + count;
  cudaGraphExec_t *graphs = (cudaGraphExec_t *)allocate_array(graph_count, sizeof *graphs);
  graphs[0] = capture(stream, NULL, method.repeats);
  for (int i = 0; i < count; i++)
    graphs[1 + i] = capture(stream, &calls[i], method.repeats);

  double *graph_us =
      (double *)allocate_array((int64_t)graph_count * method.rounds, sizeof *graph_us);
  run_in_turns(stream, graphs, graph_count, method.rounds, graph_us);
  for (int64_t round = 0; round < method.rounds; round++) {
    const double *round_us = graph_us + round * graph_count;
    for (int i = 0; i < count; i++) {
      /* Flushes that took longer alone were interrupted, as by another process. */
      const double flushes_us = round_us[0] < round_us[1 + i] ? round_us[0] : 0;
      us[(int64_t)i * method.rounds + round] = (round_us[1 + i] - flushes_us) / method.repeats;
    }
  }

  for (int i = 0; i < graph_count; i++)
    REQUIRE_CUDA(cudaGraphExecDestroy(graphs[i]));
  free(graph_us);
  free(graphs);
}

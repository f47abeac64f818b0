#include "device/cuda_timing.cuh"

enum { JOB_THREADS = 128 };

static cudaStream_t stream;

static size_t available_bytes(void) {
  size_t free_bytes, total_bytes;
  REQUIRE_CUDA(cudaMemGetInfo(&free_bytes, &total_bytes));
  return free_bytes;
}

static void *allocate(size_t bytes) {
  void *memory;
  REQUIRE_CUDA(cudaMalloc(&memory, bytes));
  return memory;
}

static void release(void *memory) {
  REQUIRE_CUDA(cudaFree(memory));
}

static void fill(void *memory, int byte, size_t bytes) {
  REQUIRE_CUDA(cudaMemsetAsync(memory, byte, bytes, stream));
}

static void finish(const char *activity) {
  require_cuda(cudaStreamSynchronize(stream), activity);
}

static void copy(void *to, const void *from, size_t bytes) {
  REQUIRE_CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
  finish("a copy, or the work before it");
}

template <typename Job, void do_item(const Job *, int64_t)>
static __global__ void __launch_bounds__(JOB_THREADS) job_kernel(const Job job, int64_t items) {
  const int64_t item = (int64_t)blockIdx.x * JOB_THREADS + threadIdx.x;
  if (item < items)
    do_item(&job, item);
}

template <typename Job, void do_item(const Job *, int64_t)>
static void launch_job(const Job *job, int64_t items) {
  if (items == 0)
    return;
  const unsigned blocks = (unsigned)divide_up(items, JOB_THREADS);
  job_kernel<Job, do_item><<<blocks, JOB_THREADS, 0, stream>>>(*job, items);
  require_cuda(cudaGetLastError(), "the launch of one of the command's kernels");
}

static void time_rounds(const call *calls, int count, timing_method method, double *us) {
  time_graphs(stream, calls, count, method, us);
}

const device *open_cuda_device(void) {
  static device gpu;
  if (stream)
    return &gpu;
  REQUIRE_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
#define LAUNCH(name, job_type, do_item) , launch_job<job_type, do_item>
  gpu = {stream,   available_bytes,
         allocate, release,
         fill,     copy,
         finish,   time_rounds FOR_EACH_JOB(LAUNCH)};
  return &gpu;
}

// The grouped GEMM on mma.sync: a persistent kernel with one pipeline, in which every warp
//
//     finds the CTA's tiles                       jobs.cuh
//     copies a later step into a stage            loader.cuh
//     multiplies its 32 columns by all tokens     operands/product.cuh
//     adds the slices of a split tile             cuda/slices.cuh
//     stores or activates                         epilogue.cuh
//
// Warps, stages and the tallest tile are set at run time. The build compiles this file once for
// each list of the kernel table.
#include "kernels/mma/epilogue.cuh"
#include "kernels/mma/loader.cuh"

#ifndef MG_KERNEL_LIST
#define MG_KERNEL_LIST MG_MMA_KERNELS
#endif

// As slices.cuh sees it.
struct WholeCta {
  static constexpr int SPARE_REGISTERS = 32;

  static MG_DEVICE void sync() { __syncthreads(); }
  static MG_DEVICE bool any(bool vote) { return __syncthreads_or(vote); }
};

template <int ROWS>
using Height = std::integral_constant<int, ROWS>;

// Calls visit(height) with a constant that is at least `rows`. There is code for each of three.
template <class Visit>
MG_DEVICE auto with_height(int32_t rows, Visit visit) {
  if (rows <= MG_ATOM_TOKENS)
    return visit(Height<MG_ATOM_TOKENS>{});
  return rows <= MG_MMA_LEAST_ROWS ? visit(Height<MG_MMA_LEAST_ROWS>{})
                                   : visit(Height<MG_MMA_MOST_ROWS>{});
}

template <class Format>
MG_DEVICE void multiply_stage(const Stage<Format> &stage, Warp warp, int32_t rows, Sums &sums) {
  const mg_weights &weights = stage.params.deal.weights;
  const WarpStep<Format> &mine = stage.weights(warp);
  const Format atoms[] = {{weights, mine.values[0], mine.scales[0], warp.lane},
                          {weights, mine.values[1], mine.scales[1], warp.lane}};
  const Tokens<Format> tokens = {stage.token(Tokens<Format>::mine(warp.lane)), Stage<Format>::PITCH,
                                 (const float *)stage.input_scales().words};
  int32_t count = rows;
  asm("" : "+r"(count)); // This keeps the first of the branches on it.
  with_height(rows, [&](auto height) {
    multiply_step<decltype(height)::value>(atoms, tokens, count, warp.lane, sums);
  });
}

// Returns whether `sums` are those of the whole tile.
MG_DEVICE bool complete_sums(const mg_deal &deal, const Job &job, Sums &sums) {
  return warp_uniform(job.slice.peers == 1) ||
         with_height(warp_uniform(job.tile.rows), [&](auto height) {
           constexpr int COUNT = decltype(height)::value * MG_WARP_N / 32;
           return add_slices<WholeCta, COUNT>(deal, job.slice, sums[0][0]);
         });
}

template <class Format>
MG_DEVICE void run_jobs(const mg_mma_params &params, const Job *jobs) {
  Stage<Format> stage = {params};
  Loader<Format> loader = {stage, jobs};
#pragma unroll 1
  for (int32_t ahead = 1; ahead < params.stages; ahead++)
    loader.request_step(Warp::here());
#pragma unroll 1
  for (const Job *job = jobs; const int32_t rows = warp_uniform(job->tile.rows);
       job++, stage.advance()) {
    if (job->slice.peers > 1 && threadIdx.x == 0)
      claim_latch(counter_of(params.deal, job->slice));
    __syncwarp();
    Sums sums = {};
#pragma unroll 1
    for (int32_t left = warp_uniform(job->slice.end - job->slice.begin);; stage.advance()) {
      wait_for_commits<MG_MMA_MOST_STAGES - 2>(params.stages - 2);
      widen_input_scales(stage, rows);
      __syncthreads(); // This step has landed, and the stage before it is free.
      const Warp warp = Warp::here();
      loader.request_step(warp);
      multiply_stage(stage, warp, rows, sums);
      if (--left == 0)
        break;
    }
    if (complete_sums(params.deal, *job, sums))
      write_tile(stage, job->tile, sums);
  }
}

template <class Format>
static __global__
__launch_bounds__(32 *
                  MG_MMA_SM_WARPS) void mma_gemm(const __grid_constant__ mg_mma_params params) {
  Control &control = Pipeline<FirstWarps>::control();
  number_all_tiles(params.deal, control);
#pragma unroll 1
  do {
    list_jobs(params.deal, control);
    wait_for_earlier_kernels();
    let_next_kernel_start();
    run_jobs<Format>(params, control.jobs);
  } while (warp_uniform(control.jobs[LISTED_JOBS - 2].tile.rows));
}

template <mg_type WEIGHTS, mg_type INPUT, int GROUP>
static const void *entry(bool is_mxfp8) {
  if constexpr (WEIGHTS == MG_E4M3 && INPUT == MG_BF16)
    if (is_mxfp8)
      return (const void *)mma_gemm<Mxfp8<INPUT>>;
  return (const void *)mma_gemm<Dequant<WEIGHTS, INPUT, GROUP>>;
}

#define DEFINE_ENTRY(name, ...)                                                                    \
  const void *mg_entry_of_##name(bool is_mxfp8) {                                                  \
    return entry<__VA_ARGS__>(is_mxfp8);                                                           \
  }
MG_KERNEL_LIST(DEFINE_ENTRY)

// The Hopper grouped GEMM: a persistent kernel whose warps each keep to one role.
//
//     scheduler       finds the next tile                     scheduler.cuh
//     operand loader  brings weights and tokens by TMA        loaders.cuh
//     scale loader    brings their scales, in any strides     loaders.cuh
//     consumers       multiply, promote, reduce and round     mainloop.cuh, reduce.cuh
//     storer          writes the tile out by TMA              epilogue.cuh
#ifndef MG_KERNELS_SM90_KERNEL_CUH
#define MG_KERNELS_SM90_KERNEL_CUH

#include "kernels/sm90/epilogue.cuh"
#include "kernels/sm90/loaders.cuh"
#include "kernels/sm90/mainloop.cuh"
#include "kernels/sm90/reduce.cuh"
#include "kernels/sm90/scheduler.cuh"

enum ProducerWarp { OPERAND_LOADER, SCALE_LOADER, SCHEDULER, STORER };

template <class K, int HEIGHT>
MG_DEVICE void consume_job(Pipeline<K> &pipe, const Consumer &me, const mg_sm90_params &params,
                           int32_t steps) {
  float sums[Bands<K, HEIGHT>::VALUES] = {};
  multiply_steps<K, HEIGHT>(pipe, me, steps, sums);
  if constexpr (K::K_GROUPS > 1)
    add_k_groups(pipe.control(), me.group, sums);
  const mg_slice &slice = pipe.control().jobs[pipe.job_slot()].slice;
  const bool complete = owns_sums<K>(me.group) &&
                        (warp_uniform(slice.peers) == 1 || add_slices(pipe, params, slice, sums));
  stage_output<K, HEIGHT>(pipe, params.gemm.output_type, sums, complete);
}

// Branches, by bisection, to the code for the job's height, which lies in [LOW, HIGH].
template <class K, int LOW, int HIGH>
MG_DEVICE void consume_height(int32_t height, Pipeline<K> &pipe, const Consumer &me,
                              const mg_sm90_params &params, int32_t steps) {
  constexpr int MIDDLE = (LOW + HIGH) / 2 / MG_ROW_STEP * MG_ROW_STEP;
  constexpr int ABOVE = mg_tile_height(MIDDLE + 1, K::TALL);
  if constexpr (LOW == HIGH)
    consume_job<K, LOW>(pipe, me, params, steps);
  else if constexpr (ABOVE > HIGH) // HIGH is not a height.
    consume_height<K, LOW, MIDDLE>(height, pipe, me, params, steps);
  else if (height <= MIDDLE)
    consume_height<K, LOW, MIDDLE>(height, pipe, me, params, steps);
  else
    consume_height<K, ABOVE, HIGH>(height, pipe, me, params, steps);
}

template <class K>
MG_DEVICE void consume_jobs(Pipeline<K> pipe, const mg_sm90_params &params, uint32_t warp) {
  const Consumer me = make_consumer(warp, pipe.ring);
  for (;; pipe.finish_job(lane_id() == 0)) {
    const Job &job = pipe.wait_for_job();
    const int32_t height = warp_uniform(mg_tile_height(job.tile.rows, K::TALL));
    if (!height)
      return;
    consume_height<K, MG_ROW_STEP, K::ROWS>(height, pipe, me, params,
                                            warp_uniform(job.slice.end - job.slice.begin));
  }
}

template <class K>
MG_DEVICE void produce(const Pipeline<K> &pipe, const mg_tensor_maps &maps,
                       const mg_sm90_params &params, uint32_t role) {
  if (role == SCALE_LOADER) {
    load_scales(pipe, params.gemm);
  } else if (elect_one()) {
    if (role == OPERAND_LOADER) {
      load_operands(pipe, maps, params);
      let_next_kernel_start();
    } else if (role == STORER) {
      store_outputs(pipe, maps);
      // Shared memory must outlive the peer's last arrival on it. Threads that exit count as here.
      if (pipe.cluster > 1)
        cluster_sync();
    } else if (cluster_rank() == 0) {
      schedule_jobs(pipe, params);
    }
  }
}

MG_DEVICE void prefetch_descriptors(const mg_tensor_maps &maps, int32_t token_maps) {
  tma_prefetch_descriptor(&maps.weights);
  for (int32_t i = 0; i < token_maps; i++)
    tma_prefetch_descriptor(&maps.tokens[i]);
  tma_prefetch_descriptor(&maps.output);
}

template <class K>
__global__ __launch_bounds__(K::THREADS, K::CTAS) void grouped_gemm(
    const __grid_constant__ mg_tensor_maps maps, const __grid_constant__ mg_sm90_params params) {
  extern __shared__ __align__(1024) uint8_t memory[];
  const uint32_t warp = warp_uniform(threadIdx.x / 32);
  const Pipeline<K> pipe = {warp_uniform((uint32_t)__cvta_generic_to_shared(memory)),
                            (uint32_t)params.config.cluster,
                            0,
                            {},
                            0};

  // This much may overlap the kernel before, since it touches no global memory that work writes.
  if (warp == K::CONSUMER_WARPS + SCHEDULER)
    init_barriers(pipe);
  if (warp == K::CONSUMER_WARPS + OPERAND_LOADER && params.config.prefetch)
    if (params.config.lab & 4 ? elect_one() : true)
      prefetch_descriptors(maps, params.token_maps);
  if (pipe.cluster > 1)
    cluster_sync();
  wait_for_earlier_kernels();

  if (!params.table.count)
    number_blocks<K::THREADS>(params, params.gemm.routing.experts, pipe.control().blocks_before,
                              pipe.control().warp_totals);
  __syncthreads();

  if (warp < K::CONSUMER_WARPS) {
    grow_registers<K::REGISTERS>();
    consume_jobs(pipe, params, warp);
  } else {
    shrink_registers<MG_PRODUCER_REGISTERS>();
    produce(pipe, maps, params, warp - K::CONSUMER_WARPS);
  }
}

#endif

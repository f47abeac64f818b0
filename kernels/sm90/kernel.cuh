// The Hopper grouped GEMM: a persistent kernel whose warps each keep to one role.
//
//     scheduler       finds the next tile                     scheduler.cuh
//     operand loader  brings weights and tokens by TMA        operand_loader.cuh
//     scale loader    brings their scales, in any strides     scale_loader.cuh
//     decoder         widens MXFP4, in tall kernels only      decoder.cuh
//     consumers       multiply, promote, reduce and round     consumer.cuh
//     storer          zeroes counters, writes tiles by TMA    counters.cuh, epilogue.cuh
//
// Before their first tile, the consumers number them all (numbering.cuh, listing.cuh).
//
// As a layer's w13 it can also gather its tokens (gather.cuh), and activate its output in place of
// storing it (fused_activation.cuh). As w2 it can go by stripes, which the combine follows.
#ifndef MG_KERNELS_SM90_KERNEL_CUH
#define MG_KERNELS_SM90_KERNEL_CUH

#include "kernels/cuda/listing.cuh"
#include "kernels/sm90/consumer.cuh"
#include "kernels/sm90/counters.cuh"
#include "kernels/sm90/decoder.cuh"
#include "kernels/sm90/fused_activation.cuh"
#include "kernels/sm90/operand_loader.cuh"
#include "kernels/sm90/scale_loader.cuh"
#include "kernels/sm90/scheduler.cuh"

enum ProducerWarp { OPERAND_LOADER, SCALE_LOADER, SCHEDULER, STORER, DECODER };

template <class K>
MG_DEVICE void consume(Pipeline<K> pipe, const mg_sm90_params &params, uint32_t group) {
  wait_for_index(params.early_steps);
  index_tiles(pipe, params);
  named_arrive<TILES_NUMBERED, START_THREADS<K>>();
  named_sync<BARRIERS_READY, START_THREADS<K>>();
  grow_registers<K::REGISTERS>();
  wait_for_earlier_kernels();

  for (;; pipe.finish_job_as_warp()) {
    const Job &job = pipe.wait_for_job();
    const int32_t height = warp_uniform(job.height);
    if (!height)
      return;
    const uint32_t staged = consume_height_class(height, pipe, group, params);
    if (params.gemm.activation.width)
      activate_tile(pipe, params, staged);
  }
}

// For a whole warp. The prefetch is a warp-uniform instruction, so electing a lane saves nothing.
template <class K>
MG_DEVICE void prefetch_descriptors(const mg_tensor_maps &maps, int32_t token_maps) {
  if constexpr (!K::PACKED)
    tma_prefetch_descriptor(&maps.weights);
#pragma unroll 1
  for (int32_t i = 0; i < token_maps; i++)
    tma_prefetch_descriptor(&maps.tokens[i]);
  tma_prefetch_descriptor(&maps.output);
}

// All that comes before wait_for_earlier_kernels may overlap the kernel before this one. If the
// index is ready early, that includes finding the first tile. The loaders wait at their first load.
template <class K>
MG_DEVICE void produce(const Pipeline<K> &pipe, const mg_tensor_maps &maps,
                       const mg_sm90_params &params, uint32_t role) {
  named_sync<PRODUCERS, K::PRODUCER_THREADS>(); // The scheduler has set up the barriers.
  if (role == SCHEDULER)
    named_arrive<BARRIERS_READY, START_THREADS<K>>();
  shrink_registers<MG_PRODUCER_REGISTERS>();
  if constexpr (K::HAS_DECODER)
    if (role >= DECODER)
      return decode_weights(pipe);
  if (role == STORER && params.config.prefetch)
    prefetch_descriptors<K>(maps, params.token_maps);
  if (role == OPERAND_LOADER && params.early_steps)
    prefetch_weights(pipe, maps, params.gemm, params.early_steps);

  if (role == SCHEDULER) {
    wait_for_index(params.early_steps);
    schedule_jobs(pipe, params);
  } else if (role == SCALE_LOADER) {
    load_scales(pipe, params);
  } else if (role == OPERAND_LOADER) {
    load_operands(pipe, maps, params);
    wait_for_earlier_kernels();
    let_next_kernel_start();
  } else {
    wait_for_earlier_kernels();
    // Tall CTAs end far apart, so the next kernel's can get ready. A combine may even follow.
    if (K::TALL || params.gemm.stored_rows)
      let_next_kernel_start();
    open_counters(pipe, params);
    if (!elect_one())
      return;
    store_outputs(pipe, maps, params.gemm);
    // Peers may still read this CTA's panels. Threads that exit count as here.
    if (pipe.cluster > 1)
      cluster_sync();
  }
}

template <class K>
__global__ __launch_bounds__(K::THREADS, K::CTAS) void grouped_gemm(
    const __grid_constant__ mg_sm90_params params, const __grid_constant__ mg_tensor_maps maps) {
  extern __shared__ __align__(1024) uint8_t memory[];
  const uint32_t warp = warp_uniform(threadIdx.x / 32);
  const Pipeline<K> pipe = {warp_uniform((uint32_t)__cvta_generic_to_shared(memory)),
                            (uint32_t)params.config.cluster, (uint32_t)params.scale_step};
  if (warp == K::CONSUMER_WARPS + SCHEDULER && elect_one())
    init_barriers(pipe, params.gemm);
  if (pipe.cluster > 1)
    cluster_sync();
  if (warp < K::CONSUMER_WARPS)
    consume(pipe, params, warp / MG_GROUP_WARPS);
  else
    produce(pipe, maps, params, warp - K::CONSUMER_WARPS);
}

#endif

// The grouped GEMM for 16-bit inputs: a persistent kernel whose warps each keep to one role.
//
//     weight loader  finds each tile, and brings its weights by TMA     scheduler.cuh,
//                                                                       weight_loader.cuh
//     token loader   brings its rows by TMA,                            token_loader.cuh
//     gatherers      or these copy them from wherever they lie
//     consumers      first order and number the tiles                   sorting.cuh
//                    decode and multiply                                mainloop.cuh, formats.cuh,
//                                                                       mxfp8.cuh
//                    add the slices of a split tile                     cuda/slices.cuh
//                    round it, and may activate it                      epilogue.cuh
//     storer         or else writes it by TMA                           storer.cuh
//
// The build compiles this file once for each list of the kernel table.
#include "kernels/cuda/listing.cuh"
#include "kernels/dequant/epilogue.cuh"
#include "kernels/dequant/storer.cuh"
#include "kernels/dequant/weight_loader.cuh"

#ifndef MG_KERNEL_LIST
#define MG_KERNEL_LIST MG_DEQUANT_KERNELS
#endif

// The last two are the gatherers, if there are any.
enum ProducerWarp { WEIGHT_LOADER, STORER, TOKEN_LOADER };

template <class K>
MG_DEVICE void prepare(Shared<K> &shared, const mg_deal &deal, uint32_t warp) {
  if (warp == K::CONSUMER_WARPS) {
    shared.job_ring.init(1, K::CONSUMER_WARPS + 1 + (deal.gemm.input_rows ? GATHER_WARPS : 1));
    shared.weight_ring.init(1 + 32 * !mg_is_packed(K::WEIGHTS), K::CONSUMER_WARPS);
    shared.token_ring.init(1, K::CONSUMER_WARPS);
    shared.output_ring.init(K::CONSUMER_WARPS, deal.gemm.activation.width ? K::CONSUMER_WARPS : 1);
    if (lane_id() < K::TOKEN_SLOTS)
      barrier_init(shared_address(&shared.landed[lane_id()]), GATHER_THREADS);
    if (lane_id() == 0)
      barrier_init(shared_address(&shared.numbered), K::CONSUMER_THREADS);
    publish_barriers();
  }
  __syncthreads();
}

// For the consumers. racecheck needs both barriers.
template <class K>
MG_DEVICE void number_all_tiles(Shared<K> &shared, const mg_deal &deal) {
  wait_for_index(deal.starts_early);
  if (deal.balances)
    number_by_height<K>(tile_source(deal));
  else
    index_tiles(Pipeline<K>{}, deal);
  sync_consumers<K>();
  barrier_arrive(shared_address(&shared.numbered));
}

// Only weights are loaded before the kernel ahead has ended.
template <class K>
MG_DEVICE void produce(Shared<K> &shared, const mg_deal &deal, const mg_dequant_maps &maps,
                       uint32_t role) {
  shrink_registers<K::PRODUCER_REGISTERS>();
  if (role == WEIGHT_LOADER) {
    wait_for_index(deal.starts_early);
    barrier_wait(shared_address(&shared.numbered), 0);
    return load_weights(shared, deal, maps);
  }
  if (role == STORER && !deal.gemm.activation.width)
    tma_prefetch_descriptor(&maps.output);
  if (role == TOKEN_LOADER && !deal.gemm.input_rows)
    tma_prefetch_descriptor(&maps.tokens[0]);
  wait_for_earlier_kernels();
  let_next_kernel_start();
  if (role == STORER)
    store_tiles(shared, deal, maps);
  else if (deal.gemm.input_rows)
    gather_tokens(shared, deal);
  else if (role == TOKEN_LOADER)
    load_tokens(shared, deal, maps);
}

// There is a mainloop for each height. Returns whether the tile is whole, and has been staged.
template <class K, int HEIGHT = MG_ROW_STEP>
MG_DEVICE bool sum_tile(Consumer<K> &consumer, const JobReader &jobs) {
  const Job &job = jobs.job();
  if constexpr (HEIGHT < K::ROWS)
    if (jobs.rows > HEIGHT)
      return sum_tile<K, mg_dequant_height(HEIGHT + 1)>(consumer, jobs);
  Sums<K, HEIGHT> sums;
  consumer.multiply_job(job.tile, jobs.cols, sums);
  if (jobs.is_split && !add_slices<K, Sums<K, HEIGHT>::COUNT>(consumer.deal, job.slice, sums.of[0]))
    return false;
  stage_tile(consumer, job.tile, sums);
  return true;
}

template <class K>
MG_DEVICE void consume(Shared<K> &shared, const mg_deal &deal, uint32_t group) {
  grow_registers<K::REGISTERS>();
  number_all_tiles(shared, deal);
  wait_for_earlier_kernels();
  Consumer<K> consumer = {shared, deal, warp_uniform(group)};
#pragma unroll 1
  for (JobReader jobs(shared); jobs.wait(deal); jobs.finish())
    finish_tile(consumer, jobs.job().tile, sum_tile(consumer, jobs));
}

template <class K>
static __global__
__launch_bounds__(K::THREADS, 1) void dequant_gemm(const __grid_constant__ mg_deal deal,
                                                   const __grid_constant__ mg_dequant_maps maps) {
  Shared<K> &shared = Pipeline<K>::control();
  const uint32_t warp = warp_uniform(threadIdx.x / 32);
  prepare(shared, deal, warp);
  if (warp < K::CONSUMER_WARPS)
    consume(shared, deal, warp / MG_GROUP_WARPS);
  else
    produce(shared, deal, maps, warp - K::CONSUMER_WARPS);
}

template <class K>
static mg_dequant_entry entry() {
  return {(const void *)dequant_gemm<K>, sizeof(Shared<K>)};
}

#define DEFINE_ENTRY(name, ...)                                                                    \
  mg_dequant_entry mg_entry_of_##name(bool is_mxfp8) {                                             \
    using Plain = Kernel<false, __VA_ARGS__>;                                                      \
    constexpr bool HAS_MXFP8 = Plain::WEIGHTS == MG_E4M3 && Plain::INPUT == MG_BF16;               \
    return is_mxfp8 ? entry<Kernel<HAS_MXFP8, __VA_ARGS__>>() : entry<Plain>();                    \
  }
MG_KERNEL_LIST(DEFINE_ENTRY)

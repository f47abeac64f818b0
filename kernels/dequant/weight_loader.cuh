// The warp that finds a CTA's jobs, and loads their weights.
#ifndef MG_KERNELS_DEQUANT_WEIGHT_LOADER_CUH
#define MG_KERNELS_DEQUANT_WEIGHT_LOADER_CUH

#include "kernels/dequant/pipeline.cuh"

// Each of the first lanes loads a shelf. All copy the scales of plain weights.
template <class K>
MG_DEVICE void load_weights(Shared<K> &shared, const mg_deal &deal, const mg_dequant_maps &maps,
                            const mg_tile &tile, Span steps, Cursor<K::WEIGHT_SLOTS> &weights) {
  const auto lane = (int32_t)lane_id();
  const Shelf shelf = shelf_of<K>(deal, tile, lane);
  const uint64_t policy =
      warp_uniform(deal.evict && tile.readers == 1) ? evict_first_policy() : evict_normal_policy();
  const auto load_steps = [&](auto and_then) {
#pragma unroll 1
    for (int32_t step = steps.begin; step < steps.end; step++, weights.advance()) {
      weights.wait_until_empty();
      if (lane < K::SHELVES && shelf.row < deal.gemm.n)
        K::Format::request(deal,
                           {shelf, step * MG_GROUP_K, weights.full(), policy, &maps.plain_weights},
                           shared.weights[weights.slot][lane]);
      else if (lane < K::SHELVES)
        barrier_arrive(weights.full());
      __syncwarp();
      and_then(step * MG_GROUP_K);
    }
  };
  if constexpr (!mg_is_packed(K::WEIGHTS)) {
    const typename K::Format::template ScaleCopier<K::SHELVES> scales(deal, shelf);
    load_steps([&](int32_t k) {
      if (deal.weights.scales.group_stride)
        scales.copy(deal, k, shared.weights[weights.slot]);
      barrier_arrive_after_copies(weights.full());
    });
  } else {
    load_steps([](int32_t) {});
  }
}

// Units of work are dealt to the CTAs in turn.
template <class K>
MG_DEVICE void lead_jobs(Shared<K> &shared, const mg_deal &deal, const mg_dequant_maps &maps,
                         const int32_t *tiles_before, int32_t segments) {
  const mg_partition partition =
      mg_partition_tiles(&deal.policy, tiles_before[segments], deal.steps, (int32_t)gridDim.x);
  Cursor<JOB_SLOTS> jobs = {shared.job_ring};
  Cursor<K::WEIGHT_SLOTS> weights = {shared.weight_ring};
  const auto post = [&](const mg_tile &tile) {
    if (lane_id() == 0) {
      shared.jobs[jobs.slot].tile = tile;
      barrier_arrive(jobs.full());
    }
    __syncwarp();
    jobs.advance();
  };
#pragma unroll 1
  for (int32_t unit = (int32_t)blockIdx.x; unit < mg_unit_total(&partition);
       unit += (int32_t)gridDim.x)
#pragma unroll 1
    for (int32_t which = 0; which < 2; which++) {
      const mg_slice slice = mg_unit_slice(&partition, unit, which);
      if (slice.end <= slice.begin)
        break;
      jobs.wait_until_empty();
      if (lane_id() == 0)
        shared.jobs[jobs.slot].slice = slice;
      const mg_tile tile = find_tile<K>(deal, tiles_before, segments, slice.tile);
      post(tile);
      load_weights(shared, deal, maps, tile, {slice.begin, slice.end}, weights);
    }
  jobs.wait_until_empty();
  post({});
  wait_for_copies();
}

#endif

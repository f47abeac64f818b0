// The warp that loads a job's weights. It stays converged, to keep all in uniform registers: a copy
// whose address differs between lanes is a loop over them.
#ifndef MG_KERNELS_DEQUANT_WEIGHT_LOADER_CUH
#define MG_KERNELS_DEQUANT_WEIGHT_LOADER_CUH

#include "kernels/dequant/scheduler.cuh"

// One lane loads the shelves. All copy the scales of plain weights.
template <class K>
MG_DEVICE void load_steps(Shared<K> &shared, const mg_deal &deal, const mg_dequant_maps &maps,
                          const Job &job, Cursor<K::WEIGHT_SLOTS> &weights,
                          Mxfp8::BatchCursor<K::WEIGHT_SLOTS> &batches) {
  const mg_tile tile = {.expert = warp_uniform(job.tile.expert), .col = warp_uniform(job.tile.col)};
  const Span cols = {warp_uniform(job.slice.begin * MG_GROUP_K),
                     warp_uniform(job.slice.end * MG_GROUP_K)};
  const uint64_t policy = warp_uniform(deal.evict && job.tile.readers == 1) ? evict_first_policy()
                                                                            : evict_normal_policy();
  using Source = typename K::Format::Source;
  Source sources[K::SHELVES];
#pragma unroll
  for (int i = 0; i < K::SHELVES; i++)
    sources[i] = Source::of(deal, shelf_of<K>(deal, tile, i));
  const auto load_all = [&](auto and_then) {
#pragma unroll 1
    for (int32_t k = cols.begin; k < cols.end; k += MG_GROUP_K, weights.advance()) {
      weights.wait_until_empty();
      if (elect_one()) {
        barrier_expect(weights.full(), K::SHELVES * Source::bytes(deal, k));
#pragma unroll
        for (int i = 0; i < K::SHELVES; i++)
          sources[i].load(deal, {k, weights.full(), policy, &maps.plain_weights},
                          shared.weights[weights.slot][i]);
      }
      __syncwarp();
      and_then(k);
    }
  };
  if constexpr (mg_is_packed(K::WEIGHTS)) {
    load_all([](int32_t) {});
  } else {
    const typename K::Format::template ScaleCopier<K::SHELVES> scales(deal, sources);
    load_all([&](int32_t k) {
      if (!K::MXFP8 || batches.follow(k - cols.begin))
        scales.copy(deal, k, shared.weights[K::MXFP8 ? batches.slot : weights.slot]);
      barrier_arrive_after_copies(weights.full());
    });
  }
}

template <class K>
MG_DEVICE void load_weights(Shared<K> &shared, const mg_deal &deal, const mg_dequant_maps &maps) {
  Cursor<K::WEIGHT_SLOTS> weights = {shared.weight_ring};
  Mxfp8::BatchCursor<K::WEIGHT_SLOTS> batches;
  lead_jobs(shared, deal,
            [&](const Job &job) { load_steps(shared, deal, maps, job, weights, batches); });
  wait_for_copies();
}

#endif

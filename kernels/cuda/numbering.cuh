// Numbers the tiles of all segments, with the consumers of a CTA.
//
// K gives the kernel's CONSUMER_THREADS, which are its first, and its row cut(). The Pipeline gives
// its `cluster`, and shared memory for control().warp_totals.
#ifndef MG_KERNELS_CUDA_NUMBERING_CUH
#define MG_KERNELS_CUDA_NUMBERING_CUH

#include "kernels/cuda/scan.cuh"
#include "kernels/gemm.h"
#include "kernels/schedule/segment_table.h"

constexpr int CONSUMERS = 2; // A named barrier. 0 is __syncthreads', and 1 the prefix sums'.

template <class K>
MG_DEVICE void sync_consumers() {
  named_sync<CONSUMERS, K::CONSUMER_THREADS>();
}

// The parameters that say where the tiles are. They are few enough to pass in registers.
struct TileSource {
  mg_routing routing;
  mg_segment_table table;
  mg_tiling tiling;
  int32_t max_blocks;
  uint32_t *status;
};

template <class Params>
MG_DEVICE TileSource tile_source(const Params &params) {
  return {params.gemm.routing, params.table, params.tiling, params.max_blocks, params.gemm.status};
}

MG_DEVICE mg_segment segment_at(const TileSource &source, int32_t index) {
  return source.table.segments ? source.table.segments[index]
                               : mg_expert_segment(&source.routing, index);
}

// The launch's tiling, with the kernel's own part as constants, which spares some divisions.
template <class K>
MG_DEVICE mg_tiling tiling_of(const TileSource &source) {
  mg_tiling tiling = source.tiling;
  tiling.cut = K::cut(tiling.cut);
  return tiling;
}

// Fills tiles_before[0] to tiles_before[segments], in their `order` if there is one, and reports a
// corrupt index.
template <class K, template <class> class Pipeline>
MG_DEVICE void number_tiles(const Pipeline<K> &pipe, const TileSource &source, int32_t segments,
                            int32_t *tiles_before, const int32_t *order = nullptr) {
  const mg_tiling tiling = tiling_of<K>(source);
  const Span span = my_span<K::CONSUMER_THREADS>(segments);
  int32_t blocks = 0;
  bool clamped = false;
#pragma unroll 1
  for (int32_t i = span.begin; i < span.end; i++) {
    const mg_segment segment = segment_at(source, order ? order[i] : i);
    blocks =
        mg_min(blocks + mg_block_count(&tiling, segment.end - segment.begin), source.max_blocks);
    tiles_before[i + 1] = blocks;
    clamped |= segment.clamped;
  }
  const int32_t earlier =
      sum_before<K::CONSUMER_THREADS>(blocks, source.max_blocks, pipe.control().warp_totals);
#pragma unroll 1
  for (int32_t i = span.begin; i < span.end; i++)
    tiles_before[i + 1] =
        mg_min(tiles_before[i + 1] + earlier, source.max_blocks) * tiling.col_tiles;
  if (threadIdx.x == 0)
    tiles_before[0] = 0;
  if (clamped && source.status)
    atomicOr(source.status, MG_STATUS_CLAMPED);
}

// For a whole warp.
template <class K, class Params>
MG_DEVICE mg_tile find_tile(const Params &params, const int32_t *tiles_before, int32_t segments,
                            int32_t tile) {
  const TileSource source = tile_source(params);
  const mg_tiling tiling = tiling_of<K>(source);
  const int32_t index = mg_find_segment(tiles_before, segments, tile);
  return mg_segment_tile(&tiling, segment_at(source, index), tile - tiles_before[index]);
}

#endif

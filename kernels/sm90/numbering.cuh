// Numbers the tiles of all segments, with the consumers of a CTA.
#ifndef MG_KERNELS_SM90_NUMBERING_CUH
#define MG_KERNELS_SM90_NUMBERING_CUH

#include "kernels/cuda/scan.cuh"
#include "kernels/sm90/pipeline.cuh"

// The parameters that say where the tiles are. They are few enough to pass in registers.
struct TileSource {
  mg_routing routing;
  mg_segment_table table;
  mg_tiling tiling;
  int32_t max_blocks;
  uint32_t *status;
};

MG_DEVICE TileSource tile_source(const mg_sm90_params &params) {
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
  tiling.cut = mg_kernel_cut(K::ROWS, K::TALL);
  return tiling;
}

// Fills tiles_before[0] to tiles_before[segments], and reports a corrupt index.
template <class K>
MG_DEVICE void number_tiles(const Pipeline<K> &pipe, const TileSource &source, int32_t segments,
                            int32_t *tiles_before) {
  const mg_tiling tiling = tiling_of<K>(source);
  const Span span = my_span<K::CONSUMER_THREADS>(segments);
  int32_t blocks = 0;
  bool clamped = false;
#pragma unroll 1
  for (int32_t i = span.begin; i < span.end; i++) {
    const mg_segment segment = segment_at(source, i);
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

#endif

// Where the operand loader finds a tile's weights, in each format. Its whole warp makes
// a source, and one thread uses it.
#ifndef MG_KERNELS_SM90_WEIGHT_SOURCE_CUH
#define MG_KERNELS_SM90_WEIGHT_SOURCE_CUH

#include "kernels/sm90/pipeline.cuh"

// 8-bit weights are a box of a tensor map.
template <class K, mg_type WEIGHTS = K::WEIGHTS>
struct WeightSource {
  const CUtensorMap *map;
  int32_t col;
  int32_t expert;

  MG_DEVICE WeightSource(const mg_tensor_maps &maps, const mg_gemm &, const mg_tile &tile)
      : map(&maps.weights), col(warp_uniform(tile.col)), expert(warp_uniform(tile.expert)) {}

  MG_DEVICE void load(uint32_t to, int32_t k, uint32_t full, uint64_t policy) const {
    tma_load(to, map, make_int3(k, col, expert), full, policy);
  }
  MG_DEVICE void prefetch(int32_t k) const { tma_prefetch(map, make_int3(k, col, expert)); }
};

// MXFP4 weights are a packed chunk for each 64 columns.
template <class K>
struct WeightSource<K, MG_MXFP4> {
  static constexpr uint32_t CHUNK = sizeof(mg_mxfp4_chunk);
  const mg_mxfp4_chunk *shelves[K::N_GROUPS];

  MG_DEVICE WeightSource(const mg_tensor_maps &, const mg_gemm &gemm, const mg_tile &tile) {
    const int32_t expert = warp_uniform(tile.expert);
    const int32_t col = warp_uniform(tile.col);
#pragma unroll
    for (int i = 0; i < K::N_GROUPS; i++)
      shelves[i] = mg_chunks_of(mg_shelf_at(&gemm, expert, col + i * MG_SHELF_ROWS));
  }

  MG_DEVICE void load(uint32_t to, int32_t k, uint32_t full, uint64_t policy) const {
#pragma unroll
    for (int i = 0; i < K::N_GROUPS; i++)
      bulk_load(to + i * CHUNK, shelves[i] + (uint32_t)k / MG_GROUP_K, CHUNK, full, policy);
  }
  MG_DEVICE void prefetch(int32_t k) const {
#pragma unroll
    for (int i = 0; i < K::N_GROUPS; i++)
      bulk_prefetch(shelves[i] + (uint32_t)k / MG_GROUP_K, CHUNK);
  }
};

// INT4's shelves have their values, and then a record of scales for each step, or for all.
template <class K>
struct WeightSource<K, MG_INT4> {
  static constexpr uint32_t VALUES = sizeof mg_int4_chunk::blocks;
  static constexpr uint32_t RECORD = sizeof mg_int4_chunk::scales;
  const mg_gemm &gemm;
  const uint8_t *shelves[K::N_GROUPS];

  MG_DEVICE WeightSource(const mg_tensor_maps &, const mg_gemm &of, const mg_tile &tile)
      : gemm(of) {
    const int32_t expert = warp_uniform(tile.expert);
    const int32_t col = warp_uniform(tile.col);
    mg_weight_shape shape = mg_gemm_shape(&gemm);
    shape.type = MG_INT4;
#pragma unroll
    for (int i = 0; i < K::N_GROUPS; i++)
      shelves[i] = gemm.weights + mg_nibble_shelf_offset(
                                      shape, expert, mg_min(col + i * MG_SHELF_ROWS, gemm.n - 1));
  }

  MG_DEVICE uint32_t value_bytes(int32_t k) const {
    return mg_blocks_bytes(mg_min(gemm.k - k, MG_GROUP_K));
  }

  MG_DEVICE void load(uint32_t to, int32_t k, uint32_t full, uint64_t policy) const {
    const uint32_t present = value_bytes(k);
    const int32_t group =
        gemm.weight_scales.grouping.cols == MG_GROUP_K ? mg_div(k, MG_GROUP_K) : 0;
    const uint32_t record = mg_blocks_bytes(gemm.k) + group * RECORD;
#pragma unroll
    for (int i = 0; i < K::N_GROUPS; i++, to += sizeof(mg_int4_chunk)) {
#pragma unroll 1
      for (uint32_t at = 0; at < VALUES; at += present) // Past k, they repeat and meet zeros.
        bulk_load(to + at, shelves[i] + mg_blocks_bytes(k), min(present, VALUES - at), full,
                  policy);
      bulk_load(to + VALUES, shelves[i] + record, RECORD, full, policy);
    }
  }
  MG_DEVICE void prefetch(int32_t k) const {
#pragma unroll
    for (int i = 0; i < K::N_GROUPS; i++)
      bulk_prefetch(shelves[i] + mg_blocks_bytes(k), value_bytes(k));
  }
};

#endif

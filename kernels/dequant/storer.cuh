// The warp that writes a staged tile by TMA, while the consumers start the next. Until there is
// one it is idle, and relays gathered tokens.
#ifndef MG_KERNELS_DEQUANT_STORER_CUH
#define MG_KERNELS_DEQUANT_STORER_CUH

#include "kernels/cuda/ragged.cuh"
#include "kernels/dequant/token_loader.cuh"

template <class K>
MG_DEVICE void store_tile(Shared<K> &shared, const mg_deal &deal, const mg_dequant_maps &maps,
                          const mg_tile &tile, Cursor<1> &output) {
  const int32_t row = warp_uniform(mg_output_row(&deal.gemm, tile.expert, tile.row));
  const int32_t rows = warp_uniform(tile.rows), col = warp_uniform(tile.col);
  output.wait_until_full();
  publish_to_async();
  __syncwarp();
  if (warp_uniform(shared.is_whole[0]) && elect_one()) {
#pragma unroll
    for (int i = 0; i < K::SHELVES; i++)
      store_panel(&maps.output, col + i * MG_SHELF_ROWS, row, rows,
                  shared_address(shared.output[i]));
    tma_wait_until_read();
  }
  output.release();
}

template <class K>
MG_DEVICE void store_tiles(Shared<K> &shared, const mg_deal &deal, const mg_dequant_maps &maps) {
  Cursor<K::TOKEN_SLOTS> tokens = {shared.token_ring};
  Cursor<1> output = {shared.output_ring};
#pragma unroll 1
  for (JobReader jobs(shared); jobs.wait(deal); jobs.finish()) {
    if (deal.gemm.input_rows)
      relay_tokens(shared, deal, jobs, tokens);
    if (!deal.gemm.activation.width)
      store_tile(shared, deal, maps, jobs.job().tile, output);
  }
}

#endif

// Rounds a tile's sums, and turns them by way of shared memory into rows of the output. The storer
// takes those, unless the consumers activate them.
#ifndef MG_KERNELS_DEQUANT_EPILOGUE_CUH
#define MG_KERNELS_DEQUANT_EPILOGUE_CUH

#include "kernels/dequant/mainloop.cuh"
#include "kernels/stages/activate.cuh"

// Each shelf has a panel, with TMA's swizzle.
template <class K>
MG_DEVICE uint4 &staged_vector(Shared<K> &shared, uint32_t row, uint32_t col) {
  return shared.output[col / MG_SHELF_ROWS][row][col % MG_SHELF_ROWS / VECTOR_COLS ^ row % 8];
}

// For all consumers.
template <class K, int HEIGHT>
MG_DEVICE void stage_tile(const Consumer<K> &consumer, const mg_tile &tile, Sums<K, HEIGHT> &sums) {
  const mg_deal &deal = consumer.deal;
  const Thread thread = {thread_id_here() % MG_GROUP_THREADS};
  const auto round = [&](const float *pair, float scale) {
    const float scaled[] = {pair[0] * scale, pair[1] * scale};
    return deal.gemm.output_type == MG_FP16 ? round_pair<MG_FP16>(scaled)
                                            : round_pair<MG_BF16>(scaled);
  };
  consumer.output.wait_until_empty();
#pragma unroll
  for (int mine = 0; mine < K::GROUP_SHELVES; mine++) {
    const Shelf shelf = shelf_of<K>(deal, tile, consumer.shelf_number(mine));
    const float upper = K::Format::row_scale(deal, shelf, shelf.row + thread.row(0));
    const float lower = K::Format::row_scale(deal, shelf, shelf.row + thread.row(1));
    const uint32_t col =
        consumer.shelf_number(mine) * MG_SHELF_ROWS + thread.id / 32 * 16 + (thread.id & 8);
    const uint32_t token = token_of_column<K, HEIGHT>(thread.id % 8);
    const uint32_t first = shared_address(&staged_vector(consumer.shared, token, col));
#pragma unroll
    for (int row = 0; row < HEIGHT; row += MG_ROW_STEP)
      store_transposed_matrices(first + row * MG_ROW_BYTES, round(sums.four(mine, row), upper),
                                round(sums.four(mine, row) + 2, lower));
  }
}

// Calls visit(row, col) for this thread's vectors of COLS columns of the tile, from `first_col` on.
template <class K, int COLS, class Visit>
MG_DEVICE void for_my_vectors(const mg_deal &deal, const mg_tile &tile, int32_t first_col,
                              Visit visit) {
  constexpr uint32_t ROW_THREADS = COLS / VECTOR_COLS;
  const uint32_t thread = thread_id_here();
  const int32_t col = first_col + (int32_t)(thread % ROW_THREADS) * VECTOR_COLS;
  const int32_t rows = tile.col + col < deal.output_cols ? tile.rows : 0;
#pragma unroll 1
  for (auto row = (int32_t)(thread / ROW_THREADS); row < rows;
       row += K::CONSUMER_THREADS / ROW_THREADS)
    visit(row, col);
  __syncwarp();
}

// Without a gate a tile has twice the activations, which take a second pass.
template <class K>
MG_DEVICE void activate_tile(Shared<K> &shared, const mg_deal &deal, mg_tile tile) {
  constexpr int32_t HALF = K::TILE_N / 2;
  const mg_activation &how = deal.gemm.activation;
  const int32_t first_row = mg_output_row(&deal.gemm, tile.expert, tile.row);
#pragma unroll 1
  for (int32_t first_col = 0; first_col < deal.tiling.tile_n; first_col += HALF)
    for_my_vectors<K, HALF>(deal, tile, first_col, [&](int32_t row, int32_t col) {
      const int2 cols = gate_up_cols(how.gating, col, how.gating == MG_UNGATED ? 0 : HALF);
      const GateUp gate_up = {
          {staged_vector(shared, row, cols.x), staged_vector(shared, row, cols.y)}};
      store_16_bits(how.output, first_row + row, tile.col + col,
                    activate_vector<AnyActivation>(how, gate_up, 1, tile.expert, tile.col + col));
    });
}

// For all consumers, who have staged the tile if it `is_whole`. They meet only to activate it.
template <class K>
MG_DEVICE void finish_tile(Consumer<K> &consumer, const mg_tile &tile, bool is_whole) {
  Cursor<1> &output = consumer.output;
  if (!is_whole)
    output.wait_until_empty();
  if (consumer.deal.gemm.activation.width) {
    output.fill();
    output.wait_until_full();
    if (is_whole)
      activate_tile(consumer.shared, consumer.deal, tile);
    output.release();
  } else {
    if (elect_one())
      consumer.shared.is_whole[thread_id_here() / 32] = is_whole;
    output.fill();
    output.advance();
  }
}

#endif

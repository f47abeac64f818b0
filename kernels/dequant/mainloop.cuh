// The consumers' loop over k. A warp group decodes a panel of its shelves into registers while the
// tensor cores multiply the panel before.
//
// Only one other warp hides a warp's latencies. So it looks at barriers long before it needs them,
// and does all else that is left while it waits for a panel's last wgmma.
#ifndef MG_KERNELS_DEQUANT_MAINLOOP_CUH
#define MG_KERNELS_DEQUANT_MAINLOOP_CUH

#include "kernels/cuda/wgmma.cuh"
#include "kernels/dequant/pipeline.cuh"
#include "kernels/operands/multiply_add.cuh"

constexpr int WGMMA_K = 16;
constexpr int PANEL_BLOCKS = PANEL_K / BLOCK_K;
constexpr int PANEL_FRAGMENTS = PANEL_K / WGMMA_K;

// Short tiles are bound by decoding. They take mma.sync where a lane's own weights are four
// neighbours, since it can read the tokens to match. It gives the bits of wgmma.
template <class K, int HEIGHT>
constexpr bool IN_FOURS = mg_comes_in_fours(K::WEIGHTS) && HEIGHT <= MG_DEQUANT_HEIGHT_STEP;

// Which of 8 tokens a column of the sums is for. In fours, that keeps loads in different banks.
template <class K, int HEIGHT>
MG_DEVICE uint32_t token_of_column(uint32_t column) {
  return IN_FOURS<K, HEIGHT> ? column % 4 * 2 + column / 4 : column;
}

// By shelf. Weights are wgmma's rows, and tokens its columns.
template <class K, int HEIGHT>
struct Sums {
  static constexpr int COUNT = K::GROUP_SHELVES * HEIGHT / 2;

  float of[K::GROUP_SHELVES][HEIGHT / 2];

  // This thread's for the 8 tokens from `row` on: two tokens of each of its two rows of weights.
  MG_DEVICE float *four(int shelf, int row) { return of[shelf] + row / 2; }
};

template <class K>
struct Consumer {
  using Format = typename K::Format;
  using Panel = Fragment[K::GROUP_SHELVES][PANEL_FRAGMENTS];

  Shared<K> &shared;
  const mg_deal &deal;
  uint32_t group;
  Cursor<K::WEIGHT_SLOTS> weights = {shared.weight_ring};
  Cursor<K::TOKEN_SLOTS> tokens = {shared.token_ring};
  Cursor<1> output = {shared.output_ring};
  Mxfp8::BatchCursor<K::WEIGHT_SLOTS> batches = {};

  MG_DEVICE int32_t shelf_number(int mine) const {
    return (int32_t)group * K::GROUP_SHELVES + mine;
  }

  MG_DEVICE const typename Format::Stored &stored(int shelf) const {
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it takes any warp for a consumer.
    return shared.weights[weights.slot][shelf_number(shelf)];
  }

  MG_DEVICE void open_step(Format *formats, int32_t k, int32_t first_k, bool has_arrived) {
    batches.follow(k - first_k);
    if (!has_arrived)
      weights.wait_until_full();
#pragma unroll
    for (int shelf = 0; shelf < K::GROUP_SHELVES; shelf++)
      if constexpr (K::MXFP8)
        formats[shelf].open(shared.weights[batches.slot][shelf_number(shelf)], k - first_k);
      else
        formats[shelf].open(deal, stored(shelf), k);
  }

  template <int HEIGHT, bool SMALL_SCALES>
  MG_DEVICE void decode_blocks(Format *formats, int panel, Panel &fragments) const {
#pragma unroll
    for (int i = 0; i < PANEL_BLOCKS * K::GROUP_SHELVES; i++) {
      const int shelf = i % K::GROUP_SHELVES, in_panel = i / K::GROUP_SHELVES;
      const int block = PANEL_BLOCKS * panel + in_panel;
      Fragment *two = &fragments[shelf][2 * in_panel];
      if constexpr (K::MXFP8)
        formats[shelf].template decode<IN_FOURS<K, HEIGHT>, SMALL_SCALES>(stored(shelf), block,
                                                                          two);
      else if constexpr (IN_FOURS<K, HEIGHT>)
        formats[shelf].decode_fours(stored(shelf), block, two);
      else
        formats[shelf].decode(stored(shelf), block, two);
      pin_registers<2 * sizeof(Fragment) / sizeof(uint32_t)>(*two);
    }
  }

  template <int HEIGHT>
  MG_DEVICE void decode(Format *formats, int panel, Panel &fragments) const {
    if constexpr (K::MXFP8)
      if (__all_sync(ALL_LANES, formats[0].has_small_scales() &&
                                    formats[K::GROUP_SHELVES - 1].has_small_scales()))
        return decode_blocks<HEIGHT, true>(formats, panel, fragments);
    decode_blocks<HEIGHT, false>(formats, panel, fragments);
  }

  template <int HEIGHT>
  MG_DEVICE void wait_for_tokens(const Cursor<K::TOKEN_SLOTS> &at, bool have_arrived) const {
    if (!have_arrived)
      at.wait_until_full();
    if (IN_FOURS<K, HEIGHT> && deal.gemm.input_rows) // It reads the copies itself.
      barrier_wait(shared_address(&shared.landed[at.slot]), at.phase);
  }

  // Starts to multiply a panel.
  template <int HEIGHT>
  MG_DEVICE void start(int panel, const Panel &fragments, Sums<K, HEIGHT> &sums) const {
    const uint8_t *rows =
        shared.tokens[tokens.slot] + (HEIGHT <= SHORT_ROWS ? panel * SHORT_ROWS * MG_ROW_BYTES : 0);
    if constexpr (IN_FOURS<K, HEIGHT>)
      multiply_as_warp(rows, fragments, sums);
    else
      multiply_as_group(rows, fragments, sums);
  }

  // ptxas serialises wgmmas that are in flight at the end of a loop's body, so this waits for all.
  template <int HEIGHT>
  MG_DEVICE void finish(Sums<K, HEIGHT> &sums, bool releases_tokens) {
    if constexpr (!IN_FOURS<K, HEIGHT>) {
      wgmma_wait<0>();
      pin_registers<Sums<K, HEIGHT>::COUNT>(sums.of[0]);
    }
    if (releases_tokens)
      IN_FOURS<K, HEIGHT> ? tokens.release_after_loads() : tokens.release();
  }

  template <int HEIGHT>
  static MG_DEVICE void multiply_as_warp(const uint8_t *tokens_at, const Panel &fragments,
                                         Sums<K, HEIGHT> &sums) {
    const Lane lane = {lane_id()};
    const uint32_t token = token_of_column<K, HEIGHT>(lane.quad);
#pragma unroll
    for (int along = 0; along < PANEL_FRAGMENTS; along++)
#pragma unroll
      for (int row = 0; row < HEIGHT; row += MG_ROW_STEP) {
        const auto *fours = (const uint2 *)(tokens_at + (uint32_t)((row + token) * MG_ROW_BYTES));
        const uint2 four = fours[(4 * along + lane.in_quad) ^ 2 * token];
#pragma unroll
        for (int shelf = 0; shelf < K::GROUP_SHELVES; shelf++)
          multiply_add<K::INPUT>(sums.four(shelf, row), fragments[shelf][along], four);
      }
  }

  template <int HEIGHT>
  static MG_DEVICE void multiply_as_group(const uint8_t *tokens_at, const Panel &fragments,
                                          Sums<K, HEIGHT> &sums) {
    const uint32_t first = descriptor_units(shared_address(tokens_at));
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < PANEL_FRAGMENTS * K::GROUP_SHELVES; i++) {
      const int shelf = i % K::GROUP_SHELVES, along = i / K::GROUP_SHELVES;
      const uint64_t rows =
          matrix_descriptor(first + along * sizeof(uint16_t) * WGMMA_K / DESCRIPTOR_UNIT_BYTES);
      if constexpr (K::INPUT == MG_BF16)
        wgmma_bf16(sums.of[shelf], fragments[shelf][along], rows, 1);
      else
        wgmma_fp16(sums.of[shelf], fragments[shelf][along], rows, 1);
    }
    wgmma_commit();
  }

  template <int HEIGHT>
  MG_DEVICE void multiply_steps(Span cols, Format *formats, Sums<K, HEIGHT> &sums) {
    constexpr bool IS_TALL = HEIGHT > SHORT_ROWS; // Its panels have a slot of tokens each.
    Panel first, second;
    bool has_tokens = tokens.is_full();
    clear_registers<Sums<K, HEIGHT>::COUNT>(sums.of[0]);
    open_step(formats, cols.begin, cols.begin, false);
    decode<HEIGHT>(formats, 0, first);
    wait_for_tokens<HEIGHT>(tokens, has_tokens);
#pragma unroll 1
    for (int32_t k = cols.begin;;) {
      if (k + PANEL_K == cols.end) {
        weights.release_after_loads();
        start(0, first, sums);
        return finish(sums, true);
      }
      const bool has_weights = weights.next().is_full();
      has_tokens = IS_TALL && tokens.next().is_full();
      start(0, first, sums);
      decode<HEIGHT>(formats, 1, second);
      weights.release_after_loads();
      k += MG_GROUP_K;
      if (k != cols.end)
        open_step(formats, k, cols.begin, has_weights);
      if (IS_TALL)
        wait_for_tokens<HEIGHT>(tokens.next(), has_tokens);
      finish(sums, IS_TALL);

      if (k == cols.end) {
        start(1, second, sums);
        return finish(sums, true);
      }
      has_tokens = tokens.next().is_full();
      start(1, second, sums);
      decode<HEIGHT>(formats, 0, first);
      wait_for_tokens<HEIGHT>(tokens.next(), has_tokens);
      finish(sums, true);
    }
  }

  template <int HEIGHT>
  MG_DEVICE void multiply_job(const mg_tile &tile, Span cols, Sums<K, HEIGHT> &sums) {
    const Thread thread = {thread_id_here() % MG_GROUP_THREADS};
    Format formats[] = {
        {deal, shelf_of<K>(deal, tile, shelf_number(0)), thread},
        {deal, shelf_of<K>(deal, tile, shelf_number(K::GROUP_SHELVES - 1)), thread}};
    multiply_steps(cols, formats, sums);
    if constexpr (K::MXFP8)
#pragma unroll
      for (int shelf = 0; shelf < K::GROUP_SHELVES; shelf++)
        formats[shelf].restore_nans(sums.of[shelf]);
  }
};

#endif

// The consumers' loop over k. A warp group decodes a panel of its shelves into registers while the
// tensor cores multiply the panel before.
#ifndef MG_KERNELS_DEQUANT_MAINLOOP_CUH
#define MG_KERNELS_DEQUANT_MAINLOOP_CUH

#include "kernels/cuda/wgmma.cuh"
#include "kernels/dequant/pipeline.cuh"
#include "kernels/operands/multiply_add.cuh"

constexpr int WGMMA_K = 16;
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
  static constexpr int PARTS = 2 * K::GROUP_SHELVES;
  // A warp waits while the tensor cores take in its operand A, so it decodes between bursts of this
  // many wgmma. MXFP4 and MXFP8 are 3 to 7% faster in one burst, and the others 5% slower.
  static constexpr int BURST = K::WEIGHTS == MG_MXFP4 || K::MXFP8 ? 2 * PARTS : 2;

  Shared<K> &shared;
  const mg_deal &deal;
  uint32_t group;
  Cursor<K::WEIGHT_SLOTS> weights = {shared.weight_ring};
  Cursor<K::TOKEN_SLOTS> tokens = {shared.token_ring};

  MG_DEVICE int32_t shelf_number(int mine) const {
    return (int32_t)group * K::GROUP_SHELVES + mine;
  }

  MG_DEVICE const typename Format::Stored &stored(int shelf) const {
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it takes any warp for a consumer.
    return shared.weights[weights.slot][shelf_number(shelf)];
  }

  template <class Visit>
  static MG_DEVICE void for_each_part(Visit visit) {
#pragma unroll
    for (int part = 0; part < PARTS; part++)
      visit(part);
  }

  // Waits for a step.
  MG_DEVICE void open_step(Format *formats, int32_t k) const {
    weights.wait_until_full();
#pragma unroll
    for (int shelf = 0; shelf < K::GROUP_SHELVES; shelf++)
      formats[shelf].open(deal, stored(shelf), k);
  }

  // Returns a function that decodes one of a panel's PARTS, which is a block of a shelf.
  template <int HEIGHT, bool SMALL_SCALES>
  MG_DEVICE auto decoder(Format *formats, int panel, Panel &fragments) const {
    return [=, &fragments](int part) __attribute__((always_inline)) {
      const int shelf = part % K::GROUP_SHELVES, block = part / K::GROUP_SHELVES;
      Fragment *two = &fragments[shelf][2 * block];
      if constexpr (K::MXFP8)
        formats[shelf].template decode<IN_FOURS<K, HEIGHT>, SMALL_SCALES>(stored(shelf),
                                                                          2 * panel + block, two);
      else if constexpr (IN_FOURS<K, HEIGHT>)
        formats[shelf].decode_fours(stored(shelf), 2 * panel + block, two);
      else
        formats[shelf].decode(stored(shelf), 2 * panel + block, two);
      pin_registers<2 * sizeof(Fragment) / sizeof(uint32_t)>(*two);
    };
  }

  // Calls use(decoder), with the one that the step takes.
  template <int HEIGHT, class Use>
  MG_DEVICE void with_decoder(Format *formats, int panel, Panel &fragments, Use use) const {
    if constexpr (K::MXFP8)
      if (__all_sync(ALL_LANES, formats[0].has_small_scales() &&
                                    formats[K::GROUP_SHELVES - 1].has_small_scales()))
        return use(decoder<HEIGHT, true>(formats, panel, fragments));
    use(decoder<HEIGHT, false>(formats, panel, fragments));
  }

  // Calls meanwhile(part) for each of the PARTS.
  template <int HEIGHT, class Meanwhile>
  MG_DEVICE void multiply(int panel, bool is_last, const Panel &fragments, Sums<K, HEIGHT> &sums,
                          Meanwhile meanwhile) {
    constexpr bool IS_SHORT = HEIGHT <= SHORT_ROWS;
    const bool shares_slot = IS_SHORT && panel == 1;
    if (!shares_slot)
      tokens.wait_until_full();
    if (IN_FOURS<K, HEIGHT> && !shares_slot && deal.gemm.input_rows) // It reads the copies itself.
      barrier_wait(shared_address(&shared.landed[tokens.slot]), tokens.phase);
    const uint8_t *rows =
        shared.tokens[tokens.slot] + (shares_slot ? SHORT_ROWS * MG_ROW_BYTES : 0);
    if constexpr (IN_FOURS<K, HEIGHT>)
      multiply_as_warp(rows, fragments, sums, meanwhile);
    else
      multiply_as_group(rows, fragments, sums, meanwhile);
    if (!IS_SHORT || panel == 1 || is_last)
      tokens.release();
  }

  template <int HEIGHT, class Meanwhile>
  static MG_DEVICE void multiply_as_warp(const uint8_t *tokens_at, const Panel &fragments,
                                         Sums<K, HEIGHT> &sums, Meanwhile meanwhile) {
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
    for_each_part(meanwhile);
  }

  // ptxas serialises those that are in flight at the end of a loop's body, so this waits for all.
  template <int HEIGHT, class Meanwhile>
  static MG_DEVICE void multiply_as_group(const uint8_t *tokens_at, const Panel &fragments,
                                          Sums<K, HEIGHT> &sums, Meanwhile meanwhile) {
    const uint32_t first = descriptor_units(shared_address(tokens_at));
#pragma unroll
    for (int i = 0; i < 2 * PARTS; i++) {
      const int shelf = i % K::GROUP_SHELVES, along = i / K::GROUP_SHELVES;
      const uint64_t rows =
          matrix_descriptor(first + along * sizeof(uint16_t) * WGMMA_K / DESCRIPTOR_UNIT_BYTES);
      if (i % BURST == 0)
        wgmma_fence();
      if constexpr (K::INPUT == MG_BF16)
        wgmma_bf16(sums.of[shelf], fragments[shelf][along], rows, 1);
      else
        wgmma_fp16(sums.of[shelf], fragments[shelf][along], rows, 1);
      if (i + 1 == 2 * PARTS)
        wgmma_commit();
      if ((i + 1) % BURST == 0)
#pragma unroll
        for (int part = (i + 1 - BURST) / 2; part <= i / 2; part++)
          meanwhile(part);
    }
    wgmma_wait<0>();
    pin_registers<Sums<K, HEIGHT>::COUNT>(sums.of[0]);
  }

  template <int HEIGHT>
  MG_DEVICE void multiply_steps(const Job &job, Format *formats, Sums<K, HEIGHT> &sums) {
    const int32_t end = warp_uniform(end_of_panels(deal, job.slice));
    int32_t k = warp_uniform(job.slice.begin * MG_GROUP_K);
    const auto nothing = [](int) {};
    Panel first, second;
    clear_registers<Sums<K, HEIGHT>::COUNT>(sums.of[0]);
    open_step(formats, k);
    with_decoder<HEIGHT>(formats, 0, first, [](auto decode) { for_each_part(decode); });
#pragma unroll 1
    for (;;) {
      if (k + PANEL_K == end) {
        weights.release();
        return multiply(0, true, first, sums, nothing);
      }
      with_decoder<HEIGHT>(formats, 1, second,
                           [&](auto decode) { multiply(0, false, first, sums, decode); });
      weights.release();
      k += MG_GROUP_K;
      if (k == end)
        return multiply(1, true, second, sums, nothing);
      open_step(formats, k);
      with_decoder<HEIGHT>(formats, 0, first,
                           [&](auto decode) { multiply(1, false, second, sums, decode); });
    }
  }

  template <int HEIGHT>
  MG_DEVICE void multiply_job(const Job &job, Sums<K, HEIGHT> &sums) {
    const Thread thread = {thread_id_here() % MG_GROUP_THREADS};
    Format formats[] = {
        {deal, shelf_of<K>(deal, job.tile, shelf_number(0)), thread},
        {deal, shelf_of<K>(deal, job.tile, shelf_number(K::GROUP_SHELVES - 1)), thread}};
    multiply_steps(job, formats, sums);
    if constexpr (K::MXFP8)
#pragma unroll
      for (int shelf = 0; shelf < K::GROUP_SHELVES; shelf++)
        formats[shelf].restore_nans(sums.of[shelf]);
  }
};

#endif

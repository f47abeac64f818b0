// The consumers' loop over k. A warp group decodes a panel of its shelves into registers while the
// tensor cores multiply the panel before.
#ifndef MG_KERNELS_DEQUANT_MAINLOOP_CUH
#define MG_KERNELS_DEQUANT_MAINLOOP_CUH

#include "kernels/cuda/wgmma.cuh"
#include "kernels/dequant/pipeline.cuh"

constexpr int WGMMA_K = 16;
constexpr int PANEL_FRAGMENTS = PANEL_K / WGMMA_K;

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
  static constexpr int PANEL_REGISTERS = sizeof(Panel) / sizeof(uint32_t);

  Shared<K> &shared;
  const mg_dequant_params &params;
  uint32_t group;
  Cursor<K::WEIGHT_SLOTS> weights = {shared.weight_ring};
  Cursor<K::TOKEN_SLOTS> tokens = {shared.token_ring};

  MG_DEVICE int32_t shelf_number(int mine) const {
    return (int32_t)group * K::GROUP_SHELVES + mine;
  }

  MG_DEVICE const typename Format::Stored &stored(int shelf) const {
    return shared.weights[weights.slot][shelf_number(shelf)];
  }

  MG_DEVICE void decode(const Format *formats, int panel, Panel &fragments) const {
#pragma unroll
    for (int shelf = 0; shelf < K::GROUP_SHELVES; shelf++)
#pragma unroll
      for (int block = 0; block < 2; block++)
        formats[shelf].decode(stored(shelf), 2 * panel + block, &fragments[shelf][2 * block]);
    pin_registers<PANEL_REGISTERS>(fragments[0][0]);
  }

  // Waits for a step, and decodes its first panel.
  MG_DEVICE void open_step(Format *formats, int32_t k, Panel &fragments) const {
    weights.wait_until_full();
#pragma unroll
    for (int shelf = 0; shelf < K::GROUP_SHELVES; shelf++)
      formats[shelf].open(params, stored(shelf), k);
    decode(formats, 0, fragments);
  }

  template <int HEIGHT>
  MG_DEVICE void start_multiplying(int panel, const Panel &fragments, Sums<K, HEIGHT> &sums) const {
    const bool shares_slot = panel == 1 && HEIGHT <= SHORT_ROWS;
    if (!shares_slot)
      tokens.wait_until_full();
    const uint32_t first = descriptor_units(
        shared_address(shared.tokens[tokens.slot] + (shares_slot ? SHORT_ROWS * MG_ROW_BYTES : 0)));
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < PANEL_FRAGMENTS; i++)
#pragma unroll
      for (int shelf = 0; shelf < K::GROUP_SHELVES; shelf++) {
        const uint64_t rows =
            matrix_descriptor(first + i * WGMMA_K * sizeof(uint16_t) / DESCRIPTOR_UNIT_BYTES);
        if constexpr (K::INPUT == MG_BF16)
          wgmma_bf16(sums.of[shelf], fragments[shelf][i], rows, 1);
        else
          wgmma_fp16(sums.of[shelf], fragments[shelf][i], rows, 1);
      }
    wgmma_commit();
  }

  // ptxas serialises wgmma that are in flight at the end of a loop's body. The other warp group
  // keeps the tensor cores busy while this one waits.
  template <int HEIGHT>
  MG_DEVICE void finish_multiplying(bool ends_slot, Sums<K, HEIGHT> &sums) {
    wgmma_wait<0>();
    pin_registers<Sums<K, HEIGHT>::COUNT>(sums.of[0]);
    if (ends_slot)
      tokens.release();
  }

  template <int HEIGHT>
  MG_DEVICE void multiply_job(const Job &job, Sums<K, HEIGHT> &sums) {
    const int32_t end = warp_uniform(end_of_panels(params, job.slice));
    int32_t k = warp_uniform(job.slice.begin * MG_GROUP_K);
    const Thread thread = {thread_id_here() % MG_GROUP_THREADS};
    Format formats[] = {
        {params, shelf_of<K>(params, job.tile, shelf_number(0)), thread, k},
        {params, shelf_of<K>(params, job.tile, shelf_number(K::GROUP_SHELVES - 1)), thread, k}};
    Panel first, second;
    clear_registers<Sums<K, HEIGHT>::COUNT>(sums.of[0]);
    open_step(formats, k, first);
#pragma unroll 1
    for (;;) {
      start_multiplying(0, first, sums);
      if (k + PANEL_K == end) {
        weights.release();
        return finish_multiplying(true, sums);
      }
      decode(formats, 1, second);
      weights.release();
      finish_multiplying(HEIGHT > SHORT_ROWS, sums);

      start_multiplying(1, second, sums);
      if ((k += MG_GROUP_K) == end)
        return finish_multiplying(true, sums);
      open_step(formats, k, first);
      finish_multiplying(true, sums);
    }
  }
};

#endif

// Quantizes a warp tile of a token, and gives it to the rows of the token's slots.
#ifndef MG_KERNELS_STAGES_SPREADING_CUH
#define MG_KERNELS_STAGES_SPREADING_CUH

#include "kernels/layer.h"
#include "kernels/stages/strips.cuh"

// Each lane has so many STRIPS. With two, the scales of a row fill a sector of L2.
template <int STRIPS>
struct TokenTile {
  static constexpr int COLS = STRIPS * WARP_STRIP_COLS;

  const mg_layer &layer;
  int32_t token;
  int32_t col; // Of this lane's first strip.
  QuantizedStrip strips[STRIPS];

  MG_DEVICE int32_t col_of(int strip) const { return col + strip * WARP_STRIP_COLS; }

  MG_DEVICE void read_quantized() {
    const auto *row = (const char *)layer.input.data + token * layer.input.stride;
#pragma unroll
    for (int i = 0; i < STRIPS; i++) {
      const int32_t at = readable_strip(col_of(i), layer.hidden);
      strips[i].scale = mg_scale_of(&layer.input_scales, 0, token, at);
      if (layer.quantized.values)
        strips[i].bits = *(const uint4 *)(row + at);
    }
  }

  // The warps of a token each measure all of it, mostly from L1, and so need not meet.
  template <mg_type TYPE>
  MG_DEVICE void quantize() {
    const mg_quantizer &rule = layer.quantized.rule;
    const auto read = [&](int32_t at) { return load_vector<TYPE>(layer.input, token, at); };
    const float row_scale =
        mg_measures_rows(&rule) ? measure_row(rule, layer.hidden, read) : given_scale(rule);
    Strip loaded[STRIPS];
#pragma unroll
    for (int i = 0; i < STRIPS; i++)
      loaded[i] = load_strip<TYPE>(layer.input, token, col_of(i), layer.hidden);
#pragma unroll
    for (int i = 0; i < STRIPS; i++)
      strips[i] = quantize_strip(rule, loaded[i], row_scale);
  }

  MG_DEVICE void store_values(int32_t row) const {
    uint8_t *to =
        layer.quantized.values + (uint32_t)col + (uint64_t)(uint32_t)row * (uint32_t)layer.hidden;
#pragma unroll
    for (int i = 0; i < STRIPS; i++)
      if (row >= 0 && col_of(i) < layer.hidden)
        ((uint4 *)to)[(size_t)32 * i] = strips[i].bits;
  }

  // A run of lanes has the tile's scales, and each run serves other slots. Rows of scales are
  // padded to whole steps.
  MG_DEVICE void store_scales(const int32_t *rows) const {
    const mg_quantized &to = layer.quantized;
    const int32_t along = (int32_t)lane_id() << to.scale_shift;
    const int32_t in_tile = along % COLS, at = (col & -COLS) + in_tile;
    float scale = 0;
#pragma unroll
    for (int i = 0; i < STRIPS; i++) {
      const float theirs = __shfl_sync(ALL_LANES, strips[i].scale, mg_div(in_tile, STRIP_COLS));
      scale = mg_div(in_tile, WARP_STRIP_COLS) == i ? theirs : scale;
    }
    const bool is_wanted = (at & -(MG_PACKED_SCALE_STEP << to.scale_shift)) < layer.hidden;
    const int32_t runs = mg_div(32 << to.scale_shift, COLS);
    float *first = to.scales + (at >> to.scale_shift);
#pragma unroll 1
    for (int32_t slot = mg_div(along, COLS); slot < layer.router.top_k; slot += runs)
      if (is_wanted && rows[slot] >= 0)
        first[rows[slot] * to.scale_row_stride] = scale;
  }
};

// For a whole warp. `rows` are those of the token's slots. MG_E4M3 stands for any input that is
// already quantized.
template <mg_type TYPE, int STRIPS>
MG_DEVICE void spread_warp_tile(const mg_layer &layer, const int32_t *rows, int32_t token,
                                int32_t col) {
  static_assert(MG_MAX_TOP_K <= 32);
  const int32_t top_k = layer.router.top_k;
  if (__all_sync(ALL_LANES, (int32_t)lane_id() >= top_k || rows[lane_id()] < 0))
    return;
  TokenTile<STRIPS> tile = {layer, token, col};
  if constexpr (TYPE == MG_E4M3)
    tile.read_quantized();
  else
    tile.template quantize<TYPE>();
  tile.store_scales(rows);
  if (!layer.quantized.values) // w13 gathers quantized input where it is.
    return;
  if (layer.gather)
    return tile.store_values(token);
#pragma unroll 2
  for (int32_t slot = 0; slot < top_k; slot++)
    tile.store_values(rows[slot]);
}

#endif

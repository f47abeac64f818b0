// The quantizer for rows that come from memory. A lane takes a strip of two vectors, which share
// the work on their scale and leave in one store.
#ifndef MG_KERNELS_STAGES_STRIPS_CUH
#define MG_KERNELS_STAGES_STRIPS_CUH

#include "kernels/stages/quantize.cuh"

constexpr int STRIP_COLS = 2 * VECTOR_COLS;
constexpr int WARP_STRIP_COLS = 32 * STRIP_COLS;

struct Strip {
  Vector halves[2];
};

struct QuantizedStrip {
  uint4 bits;
  float scale; // Of its group.
};

// As readable_col.
MG_DEVICE int32_t readable_strip(int32_t col, int32_t cols) {
  return mg_min(col, cols - STRIP_COLS);
}

template <mg_type TYPE>
MG_DEVICE Strip load_strip(const mg_matrix &from, int32_t row, int32_t col, int32_t cols) {
  const int32_t at = readable_strip(col, cols);
  return {{load_vector<TYPE>(from, row, at), load_vector<TYPE>(from, row, at + VECTOR_COLS)}};
}

// For a whole warp.
MG_DEVICE QuantizedStrip quantize_strip(const mg_quantizer &rule, const Strip &strip,
                                        float row_scale) {
  const float mine = larger(vector_amax(strip.halves[0]), vector_amax(strip.halves[1]));
  const float amax = share_amax<MG_GROUP_K / STRIP_COLS>(mine, mg_div(rule.group, STRIP_COLS));
  const Divisor scale = group_scale(rule, amax, row_scale);
  const uint2 first = quantize_vector(rule.type, strip.halves[0], scale);
  const uint2 second = quantize_vector(rule.type, strip.halves[1], scale);
  return {{first.x, first.y, second.x, second.y}, scale.value};
}

// Quantizes row source(row) of `from` into each row of `to`, with the whole grid.
template <mg_type TYPE, class Source>
MG_DEVICE void quantize_rows(const mg_matrix &from, const mg_quantized &to, int32_t rows,
                             int32_t cols, Source source) {
  for_each_scaled_warp_tile<WARP_STRIP_COLS, STRIP_COLS>(
      to.rule, rows, cols,
      [&](int32_t row, int32_t col) { return load_vector<TYPE>(from, source(row), col); },
      [&](int32_t row, int32_t col, float row_scale) {
        const QuantizedStrip strip =
            quantize_strip(to.rule, load_strip<TYPE>(from, source(row), col, cols), row_scale);
        if (col >= cols)
          return;
        *(uint4 *)(to.values + (uint32_t)col + row * to.stride) = strip.bits;
        if (mg_stores_scale(&to, col))
          *mg_quantized_scale(&to, row, col) = strip.scale;
      });
}

#endif

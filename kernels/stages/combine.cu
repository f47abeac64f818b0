// A layer's last stage: each token's weighted sum over its slots, or a masked layer's bias.
#include "kernels/arena.h"
#include "kernels/stages/entries.h"
#include "kernels/stages/warp_tiles.cuh"

constexpr int THREADS = 256;
constexpr int CTAS = 3;
constexpr int WAVES = 16; // SMs share memory unevenly, so the faster ones get more CTAs.

template <mg_type TYPE>
static MG_DEVICE void store_output(const mg_layer &layer, int32_t row, int32_t col,
                                   const Vector &vector) {
  *(uint4 *)(layer.output + row * layer.output_stride + col) = round_vector<TYPE>(vector);
}

// Whether the products of this thread and the next seven are a whole line of L2.
static MG_DEVICE bool starts_line(const mg_layer &layer, int32_t col) {
  const uint32_t bytes = (uint32_t)(layer.hidden | col) * (uint32_t)sizeof(uint16_t);
  return (bytes | (uintptr_t)layer.products.data) % LINE_BYTES == 0;
}

static MG_DEVICE void discard_unless_kept(const void *line) {
  if ((uintptr_t)line % MG_KEPT_LINE_STRIDE)
    discard_line(line);
}

// Adds up to BATCH slots from `first` on, in their order, with all their loads in flight at once.
// These stream through L2, so as not to push out the products that w2 has left there.
template <int BATCH>
static MG_DEVICE void add_slots(const mg_layer &layer, int32_t first, int32_t end, int32_t col,
                                Vector &sum) {
  mg_slot slots[BATCH];
  uint4 products[BATCH];
#pragma unroll
  for (int i = 0; i < BATCH; i++)
    slots[i] = first + i < end ? layer.tables.slots[first + i] : mg_slot{MG_SKIPPED, 0};
  wait_for_earlier_kernels();
#pragma unroll
  for (int i = 0; i < BATCH; i++)
    products[i] = slots[i].row < 0 ? uint4{} : __ldcs(bits_at(layer.products, slots[i].row, col));
#pragma unroll
  for (int i = 0; i < BATCH; i++) {
    const float weight = slots[i].row == MG_DROPPED                         ? NAN
                         : layer.activation.row_weights || slots[i].row < 0 ? 1
                                                                            : slots[i].weight;
    const Vector product = unpack_vector<MG_BF16>(products[i]);
#pragma unroll
    for (int j = 0; j < VECTOR_COLS; j++)
      sum.at[j] = fmaf(weight, product.at[j], sum.at[j]);
  }
  // Nothing reads a product twice, so L2 need not write back what it still holds.
  __syncwarp();
#pragma unroll
  for (int i = 0; i < BATCH; i++)
    if (slots[i].row >= 0 && starts_line(layer, col))
      discard_unless_kept(bits_at(layer.products, slots[i].row, col));
}

static MG_DEVICE void add_biases(const mg_layer &layer, int32_t first, int32_t end, int32_t col,
                                 Vector &sum) {
#pragma unroll 1
  for (int32_t slot = first; slot < end; slot++) {
    const int32_t expert = mg_slot_expert(&layer, slot);
    if (expert >= 0)
      add_vector(sum, layer.tables.slots[slot].weight, layer.bias, expert, col);
  }
}

template <mg_type TYPE>
static __global__
__launch_bounds__(THREADS, CTAS) void combine_tokens(const __grid_constant__ mg_layer layer) {
  constexpr int BATCH = 8;
  const int32_t top_k = layer.router.top_k;
  let_next_kernel_start();
  acquire_early(); // Dispatch has ended, or w2 had not let this kernel start.
  for_each_warp_tile<WARP_COLS>(
      whole_grid(), 0, layer.tokens, layer.hidden, [&](int32_t token, int32_t col) {
        const int32_t end = (token + 1) * top_k;
        Vector sum = {};
#pragma unroll 1
        for (int32_t first = end - top_k; first < end; first += BATCH)
          add_slots<BATCH>(layer, first, end, readable_col(col, layer.hidden), sum);
        if (col >= layer.hidden)
          return;
        if (layer.bias.data)
          add_biases(layer, end - top_k, end, col, sum);
        if (layer.addend.data)
          add_vector(sum, 1, layer.addend, token, col);
        store_output<TYPE>(layer, token, col, sum);
      });
}

template <mg_type TYPE>
static __global__
__launch_bounds__(THREADS, CTAS) void add_slab_biases(const __grid_constant__ mg_layer layer) {
  const int32_t *offsets = layer.tables.offsets;
  let_next_kernel_start();
  wait_for_earlier_kernels();
  for_each_warp_tile<WARP_COLS>(whole_grid(), 0, offsets[layer.experts], layer.hidden,
                                [&](int32_t row, int32_t col) {
                                  if (col >= layer.hidden)
                                    return;
                                  const int32_t expert = mg_bisect(offsets, layer.experts, row);
                                  const int32_t slab_row = row + layer.tables.to_slab[expert];
                                  Vector sum = load_vector<TYPE>(layer.products, slab_row, col);
                                  add_vector(sum, 1, layer.bias, expert, col);
                                  store_output<TYPE>(layer, slab_row, col, sum);
                                });
}

mg_stage_entry mg_combine_entry(bool masked, mg_type output) {
  void (*const kernels[2][2])(mg_layer) = {{combine_tokens<MG_BF16>, combine_tokens<MG_FP16>},
                                           {add_slab_biases<MG_BF16>, add_slab_biases<MG_FP16>}};
  return {(const void *)kernels[masked][output == MG_FP16], THREADS, CTAS * (masked ? 1 : WAVES),
          WARP_COLS};
}

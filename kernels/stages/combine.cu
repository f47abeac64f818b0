// A layer's last stage: each token's weighted sum over its slots, or a masked layer's bias.
//
// The sums may follow w2 as it runs. w2 then finishes one stripe of columns after another, and
// leaves some SMs to this kernel, which finds each stripe's products still in L2. Only this kernel
// ever waits, and it starts after all of w2's CTAs have.
#include "kernels/arena.h"
#include "kernels/cuda/atomics.cuh"
#include "kernels/cuda/scan.cuh"
#include "kernels/stages/entries.h"
#include "kernels/stages/patches.h"
#include "kernels/stages/warp_tiles.cuh"

constexpr int THREADS = MG_ROUND_VALUES / VECTOR_COLS;
constexpr int CTAS = 3;
constexpr int WAVES = 512; // A CTA for each patch: they start in order, on whichever SM is free.
constexpr int BATCH = 8;   // Slots whose loads are in flight at once.
constexpr int LINE_LANES = LINE_BYTES / sizeof(uint4);

template <mg_type TYPE>
static MG_DEVICE void store_output(const mg_layer &layer, int32_t row, int32_t col,
                                   const Vector &vector) {
  auto *to = (uint4 *)(layer.output + row * layer.output_stride + col);
  if (layer.stripe_cols) // It leaves L2 to the products.
    __stcs(to, round_vector<TYPE>(vector));
  else
    *to = round_vector<TYPE>(vector);
}

// Lists the tokens' slots in whole batches, with the weights that are left to apply.
static MG_DEVICE void list_terms(const mg_layer &layer, Span tokens, mg_slot *terms) {
  const int32_t top_k = layer.router.top_k, padded = mg_round_up(top_k, BATCH);
#pragma unroll 2
  for (auto at = (int32_t)threadIdx.x; at < (tokens.end - tokens.begin) * padded; at += THREADS) {
    const int32_t token = mg_div(at, padded), i = at - token * padded;
    const mg_slot slot =
        i < top_k ? layer.tables.slots[(tokens.begin + token) * top_k + i] : mg_slot{MG_SKIPPED, 0};
    const float weight = layer.activation.row_weights ? 1 : slot.weight;
    terms[at] = {slot.row, slot.row == MG_DROPPED ? NAN : weight};
  }
}

// What this thread saw of its panel of the patch, and must see. Looking early hides the latency.
struct Watch {
  const int32_t *counter = nullptr;
  int32_t seen = 0;
  int32_t wanted = 0;
  bool follows;

  // The last columns wait for w2's end, so that this kernel outlasts it.
  MG_DEVICE Watch(const mg_layer &layer, Span cols)
      : follows(layer.stripe_cols && cols.end < layer.hidden) {
    const int32_t col = cols.begin + (int32_t)threadIdx.x * MG_PANEL_COLS;
    if (!follows || col >= cols.end)
      return;
    counter = layer.tables.stored_rows + mg_div(col, MG_PANEL_COLS);
    wanted = layer.tables.offsets[layer.experts];
    seen = load_relaxed(counter);
  }

  // For the whole CTA.
  MG_DEVICE void wait_for_products() {
    if (!follows)
      wait_for_earlier_kernels();
    for (; seen != wanted; seen = load_relaxed(counter))
      __nanosleep(100);
    if (counter)
      acquire_what_was_seen();
    __syncthreads();
  }
};

// Nothing reads a product twice, so L2 need not write it back. Each of the lanes that have read a
// line of all slots of a batch drops that of one.
static MG_DEVICE void discard_products(const mg_layer &layer, const mg_slot *batch, int32_t col) {
  static_assert(BATCH == LINE_LANES);
  if ((layer.hidden * sizeof(uint16_t) | (uintptr_t)layer.products.data) % LINE_BYTES)
    return;
  const uint32_t mine = lane_id() % LINE_LANES;
  __syncwarp(((1U << LINE_LANES) - 1) << (lane_id() - mine));
  const uint4 *line = bits_at(layer.products, batch[mine].row, col) - mine;
  if (batch[mine].row >= 0 && (uintptr_t)line % MG_KEPT_LINE_STRIDE)
    discard_line(line);
}

// In their order. The loads stream through L2, so as not to push out the products that are there.
static MG_DEVICE void add_batch(const mg_layer &layer, const mg_slot *batch, int32_t col,
                                Vector &sum) {
  const auto *first_row = (const char *)bits_at(layer.products, 0, col);
  const uint32_t pitch = (uint32_t)layer.hidden * sizeof(uint16_t);
  mg_slot slots[BATCH];
  uint4 products[BATCH];
  memcpy(slots, __builtin_assume_aligned(batch, sizeof(uint4)), sizeof slots);
#pragma unroll
  for (int i = 0; i < BATCH; i++) {
    const char *from = first_row + (uint64_t)(uint32_t)slots[i].row * pitch;
    products[i] = slots[i].row < 0 ? uint4{} : __ldcs((const uint4 *)from);
  }
#pragma unroll
  for (int i = 0; i < BATCH; i++)
    if (slots[i].row != MG_SKIPPED) {
      const Vector product = unpack_vector<MG_BF16>(products[i]);
#pragma unroll
      for (int j = 0; j < VECTOR_COLS; j++)
        sum.at[j] = fmaf(slots[i].weight, product.at[j], sum.at[j]);
    }
  discard_products(layer, batch, col);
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
static MG_DEVICE void sum_patch(const mg_layer &layer, Span tokens, Span cols,
                                const mg_slot *terms) {
  const int32_t top_k = layer.router.top_k, padded = mg_round_up(top_k, BATCH);
  const int32_t shift = __ffs((cols.end - cols.begin) / VECTOR_COLS) - 1; // Of a token's threads.
  const int32_t first = (int32_t)threadIdx.x >> shift;
  const int32_t col = cols.begin + ((int32_t)threadIdx.x - (first << shift)) * VECTOR_COLS;
  const int32_t end = col < layer.hidden ? tokens.end : 0;
#pragma unroll 1
  for (int32_t token = tokens.begin + first; token < end; token += THREADS >> shift) {
    Vector sum = {};
#pragma unroll 1
    for (int32_t slot = 0; slot < top_k; slot += BATCH)
      add_batch(layer, terms + ((token - tokens.begin) * padded + slot), col, sum);
    if (layer.bias.data)
      add_biases(layer, token * top_k, (token + 1) * top_k, col, sum);
    if (layer.addend.data)
      add_vector(sum, 1, layer.addend, token, col);
    store_output<TYPE>(layer, token, col, sum);
  }
}

// Patches go down the stripes if there are any, and otherwise along the rows, which memory prefers.
template <mg_type TYPE>
static __global__
__launch_bounds__(THREADS, CTAS) void combine_tokens(const __grid_constant__ mg_layer layer) {
  __shared__ __align__(16) mg_slot terms[MG_MOST_PATCH_TOKENS * MG_MAX_TOP_K];
  const mg_patches patches = mg_cut_patches(&layer);
  let_next_kernel_start();
  acquire_early(); // Dispatch has ended, or w2 had not let this kernel start.
  const Span lot = {mg_lot_begin(&layer), mg_lot_end(&layer)};
  const int32_t down = mg_ceil_div(lot.end - lot.begin, patches.tokens);
  const int32_t run = layer.stripe_cols ? down : patches.across;
  if (!down)
    return wait_for_earlier_kernels();
  for (auto patch = (int32_t)blockIdx.x; patch < down * patches.across;
       patch += (int32_t)gridDim.x) {
    const int32_t outer = mg_div(patch, run), inner = patch - outer * run;
    const int32_t token = lot.begin + (layer.stripe_cols ? inner : outer) * patches.tokens;
    const int32_t col = (layer.stripe_cols ? outer : inner) * patches.cols;
    const Span tokens = {token, mg_min(token + patches.tokens, lot.end)};
    const Span cols = {col, col + patches.cols};
    Watch watch(layer, cols);
    list_terms(layer, tokens, terms);
    watch.wait_for_products();
    sum_patch<TYPE>(layer, tokens, cols, terms);
    __syncthreads();
  }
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

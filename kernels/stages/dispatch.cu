// A layer's first stage, in one launch: it packs the rows, and quantizes the input for them.
#include "kernels/stages/entries.h"
#include "kernels/stages/routing.cuh"
#include "kernels/stages/spreading.cuh"
#include "kernels/stages/top_k.cuh"

// Routing is a chain of short steps, which few warps take sooner than many. So up to FEW_SLOTS,
// CTAs are small. They cannot find a lot.
constexpr int32_t FEW_SLOTS = 1024;
constexpr int FEW_THREADS = 128;
constexpr int FEW_CTAS = 4;
constexpr int MOST_THREADS = 1024;
template <int THREADS>
constexpr int STRIPS = THREADS == FEW_THREADS ? 1 : 2;

// ---- Routed ----

// Each thread prefetches a line of the tokens' rows of `cols` values, as far as they go.
static MG_DEVICE void prefetch_tokens(const mg_matrix &matrix, int32_t cols, Span tokens) {
  const int32_t bytes = mg_type_bytes(matrix.type);
  const int32_t lines = mg_ceil_div(cols * bytes, LINE_BYTES);
  const int32_t row = mg_div((int32_t)threadIdx.x, lines);
  const int32_t at = ((int32_t)threadIdx.x - row * lines) * LINE_BYTES;
  if (tokens.begin + row < tokens.end)
    prefetch_to_l2((const char *)matrix.data + (tokens.begin + row) * matrix.stride * bytes + at);
}

// Each thread prefetches a slot's id and weight. Between them, the CTAs cover all ids.
static MG_DEVICE void prefetch_slots(const mg_router &router, Span tokens) {
  const int64_t slot = tokens.begin * router.top_k + (int32_t)threadIdx.x;
  if (slot < (int64_t)tokens.end * router.top_k) {
    prefetch_to_l2((const char *)router.ids + slot * mg_type_bytes(router.id_type));
    prefetch_to_l2((const char *)router.weights + slot * mg_type_bytes(router.weight_type));
  }
}

// Every CTA chooses all tokens' experts. Returns a router that has the choices.
static MG_DEVICE mg_router route_tokens(const mg_layer &layer, KeyMemory *keys) {
  static_assert(MG_DISPATCH_ROUTED_TOKENS == FEW_THREADS / 32 &&
                sizeof(KeyMemory[MG_DISPATCH_ROUTED_TOKENS]) <= sizeof(Histogram<FEW_THREADS>));
  __shared__ int32_t ids[FEW_THREADS];
  __shared__ float weights[FEW_THREADS];
  const int32_t token = (int32_t)warp_max(threadIdx.x / 32);
  const int32_t lane = (int32_t)lane_id();
  const mg_router &router = layer.router;
  if (token < layer.tokens) {
    const mg_choice choice = choose_experts(layer.top_k, token, keys[token]);
    if (lane < router.top_k) {
      ids[token * router.top_k + lane] = choice.id;
      weights[token * router.top_k + lane] = choice.weight;
      if (blockIdx.x == 0)
        mg_record_choice(&layer.top_k, token, lane, choice);
    }
  }
  __syncthreads();
  return {router.top_k,        MG_INT32,   MG_FP32,          ids, weights,
          router.first_expert, router.map, router.map_length};
}

static MG_DEVICE void clear_stored_rows(const mg_layer &layer) {
#pragma unroll 1
  for (uint32_t panel = threadIdx.x; panel * MG_PANEL_COLS < layer.hidden; panel += blockDim.x)
    layer.tables.stored_rows[panel] = 0;
}

// A CTA takes a span of tokens or, if there are more CTAs than tokens, a part of one.
struct Share {
  Span tokens;
  int32_t part;
  int32_t parts;
};

static MG_DEVICE Share share_of(Span lot) {
  const int32_t count = mg_max(lot.end - lot.begin, 1);
  const int32_t parts = mg_max(mg_div((int32_t)gridDim.x, count), 1);
  const int32_t span = mg_div((int32_t)blockIdx.x, parts);
  const int32_t each = mg_ceil_div(count, (int32_t)gridDim.x);
  const int32_t begin = mg_min(lot.begin + span * each, lot.end);
  return {{begin, mg_min(begin + each, lot.end)}, (int32_t)blockIdx.x - span * parts, parts};
}

// MG_NO_TYPE stands for input that w13 takes as it is.
template <mg_type TYPE, int THREADS, bool ROUTES = false>
static __global__
__launch_bounds__(THREADS, 1) void dispatch_tokens(const __grid_constant__ mg_layer layer) {
  __shared__ Histogram<THREADS> histogram;
  const int32_t top_k = layer.router.top_k;
  Span lot = {0, layer.tokens};
  Share mine = share_of(lot);
  if (!writes_index())
    let_next_kernel_start();
  if (!ROUTES) // Or else the router borrows its memory first.
    clear_histogram(histogram, layer.experts);
  wait_for_earlier_kernels();
  const bool in_lots = THREADS == MOST_THREADS && layer.lot_tokens;
  if (in_lots)
    mine = share_of(lot = {mg_lot_begin(&layer), layer.tokens});
  if (!ROUTES)
    prefetch_slots(layer.router, mine.tokens);
  // Input can arrive during routing, but much of it would hold the ids up.
  if (THREADS == FEW_THREADS && layer.quantized.values)
    prefetch_tokens(layer.input, layer.hidden, mine.tokens);
  const mg_router router = ROUTES ? route_tokens(layer, (KeyMemory *)&histogram) : layer.router;
  if (ROUTES)
    clear_histogram(histogram, layer.experts);
  if (writes_index() && layer.stripe_cols)
    clear_stored_rows(layer);
  for (;; clear_histogram(histogram, layer.experts)) { // The second count, if any, fits.
    count_slots(layer, router, {lot.begin * top_k, lot.end * top_k}, mine.tokens.begin * top_k,
                histogram);
    if (!in_lots || lot.end < layer.tokens || !has_counted_too_many(layer, histogram))
      break;
    mine = share_of(lot = {lot.begin, find_lot_end(layer, lot.begin, histogram)});
  }
  if (in_lots && writes_index() && threadIdx.x == 0)
    layer.tables.lot_ends[layer.lot] = lot.end;
  if (THREADS != FEW_THREADS && layer.quantized.values)
    prefetch_tokens(layer.input, layer.hidden, mine.tokens);
  find_first_rows(layer, histogram);
  let_w13_start();

  const int32_t batch = mg_div(THREADS, top_k);
  [[maybe_unused]] const Team team = {(int32_t)threadIdx.x / 32 * mine.parts + mine.part,
                                      THREADS / 32 * mine.parts};
  for (int32_t first = mine.tokens.begin; first < mine.tokens.end; first += batch) {
    const int32_t last = mg_min(first + batch, mine.tokens.end);
    place_tokens(layer, router, {first, last}, mine.part == 0, histogram);
    if constexpr (TYPE != MG_NO_TYPE)
      for_each_warp_tile<STRIPS<THREADS> * WARP_STRIP_COLS, STRIP_COLS>(
          team, first, last, layer.hidden, [&](int32_t token, int32_t col) {
            spread_warp_tile<TYPE, STRIPS<THREADS>>(
                layer, &histogram.rows[(uint32_t)((token - first) * top_k)], token, col);
          });
  }
}

// ---- Masked ----

// Every CTA finds the `offsets`, and one also writes the tables.
static MG_DEVICE void pack_slabs(const mg_layer &layer, int32_t *offsets) {
  __shared__ int32_t warp_totals[MOST_THREADS / 32];
  const Span experts = my_span<MOST_THREADS>(layer.experts);
  int32_t rows = 0;
  for (int32_t expert = experts.begin; expert < experts.end; expert++)
    rows += mg_slab_count(&layer, expert);
  int32_t before = sum_before<MOST_THREADS>(rows, layer.experts * layer.tokens, warp_totals);
  for (int32_t expert = experts.begin; expert < experts.end; expert++) {
    if (writes_index() && mg_pack_slab(&layer, expert, before) && layer.status)
      atomicOr(layer.status, MG_STATUS_CLAMPED);
    before += mg_slab_count(&layer, expert);
    offsets[expert + 1] = mg_min(before, layer.max_rows);
  }
  if (threadIdx.x == 0)
    offsets[0] = 0;
  if (threadIdx.x == 0 && writes_index())
    layer.tables.offsets[0] = 0;
  __syncthreads();
}

template <mg_type TYPE>
static __global__ __launch_bounds__(MOST_THREADS,
                                    1) void dispatch_slabs(const __grid_constant__ mg_layer layer) {
  __shared__ int32_t offsets[MG_MAX_LAYER_EXPERTS + 1];
  if (!writes_index())
    let_next_kernel_start();
  wait_for_earlier_kernels();
  pack_slabs(layer, offsets);
  let_w13_start();
  if constexpr (mg_is_16_bit(TYPE)) // w13 reads other slabs where they are.
    quantize_rows<TYPE>(layer.input, layer.quantized, offsets[layer.experts], layer.hidden,
                        [&](int32_t row) {
                          const int32_t expert = mg_bisect(offsets, layer.experts, row);
                          return expert * layer.tokens + row - offsets[expert];
                        });
}

template <mg_type TYPE>
static mg_stage_entry entry(bool masked, int32_t slots) {
  if (!masked && slots <= FEW_SLOTS)
    return {(const void *)dispatch_tokens<TYPE, FEW_THREADS>, FEW_THREADS, FEW_CTAS,
            WARP_STRIP_COLS};
  return {(const void *)(masked ? dispatch_slabs<TYPE> : dispatch_tokens<TYPE, MOST_THREADS>),
          MOST_THREADS, 1, WARP_STRIP_COLS};
}

mg_stage_entry mg_routing_dispatch_entry(bool only_sorts) {
  return {(const void *)(only_sorts ? dispatch_tokens<MG_NO_TYPE, FEW_THREADS, true>
                                    : dispatch_tokens<MG_BF16, FEW_THREADS, true>),
          FEW_THREADS, FEW_CTAS, WARP_STRIP_COLS};
}

mg_stage_entry mg_dispatch_entry(bool masked, mg_type input, int32_t slots) {
  return mg_is_quantized(input) ? entry<MG_E4M3>(masked, slots)
         : input == MG_FP16     ? entry<MG_FP16>(masked, slots)
         : input == MG_BF16     ? entry<MG_BF16>(masked, slots)
                                : entry<MG_NO_TYPE>(masked, slots);
}

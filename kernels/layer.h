/* The operands of a layer's stages, other than its two GEMMs.
 *
 *     input -dispatch-> quantized -w13-> gate_up -activation-> -w2-> products -combine-> output
 *
 * Between the first stage and the last, rows are packed: sorted by expert, without gaps, and within
 * an expert in the order of the input. */
#ifndef MG_KERNELS_LAYER_H
#define MG_KERNELS_LAYER_H

#include "kernels/gemm.h"
#include "kernels/top_k.h"

enum {
  MG_MAX_LAYER_EXPERTS = 4096,
  MG_MAX_TOP_K = 32,
  MG_DISPATCH_ROUTED_TOKENS = 4, /* With no more, each CTA of dispatch can route them all. */
  MG_PACKED_SCALE_STEP = 4       /* Packed rows of scales are padded to move so many at once. */
};

typedef enum {
  MG_ROUTE,
  MG_DISPATCH,
  MG_REORDER,
  MG_W13,
  MG_ACTIVATION,
  MG_W2,
  MG_COMBINE,
  MG_LAYER_STAGES
} mg_stage;

/* Slot number token * top_k + i is a token's i-th choice of an expert. */
typedef struct {
  int32_t top_k;
  mg_type id_type;
  mg_type weight_type;
  const void *ids;
  const void *weights;
  int64_t first_expert;
  const int32_t *map; /* May be NULL. */
  int64_t map_length;
} mg_router;

/* In place of a row: the slot names no local expert, or there is no room for it. */
enum { MG_SKIPPED = -1, MG_DROPPED = -2 };

typedef struct __attribute__((aligned(8))) { /* The alignment makes it one load. */
  int32_t row;                               /* Packed. */
  float weight;
} mg_slot;

/* What dispatch writes for the later stages. */
typedef struct {
  int32_t *offsets; /* Each expert's first packed row, and the end. */

  mg_slot *slots;      /* Routed layers have these five. */
  int32_t *row_tokens; /* By packed row. */
  float *row_weights;
  int32_t *stored_rows; /* As in mg_gemm. Dispatch zeroes them if combine follows w2. */
  int32_t *lot_ends;    /* The token after each lot's last. */

  int32_t *counts;    /* Masked layers have these three, by expert. The counts are clamped. */
  int32_t *to_packed; /* Added to a row of the slabs. */
  int32_t *to_slab;   /* Added to a packed row. */
} mg_layer_tables;

typedef struct {
  bool masked;
  bool gather; /* Quantized values stay in the order of the tokens. Scales are always packed. */
  bool routes_in_dispatch;
  int32_t experts;
  int32_t hidden;
  int32_t tokens;     /* Or each expert's capacity. */
  int32_t max_rows;   /* Packed. */
  int32_t lot_tokens; /* The fewest that a lot takes, if there are several. See moe/lots.h. */
  int32_t lot;
  int32_t stripe_cols; /* Of w2, if combine follows it. Otherwise 0. */
  const int32_t *counts;
  mg_router router;
  mg_layer_tables tables;

  mg_matrix input;
  mg_scales input_scales; /* Of quantized input, as in mg_gemm. */
  mg_quantized quantized; /* It has no values where w13 reads quantized input in place. */
  mg_matrix gate_up;
  mg_activation activation;
  mg_matrix products; /* BF16, for its range. But a masked layer's are its output. */
  mg_matrix bias;     /* Of w2. Its data may be NULL, and so may the addend's. */
  mg_matrix addend;
  uint16_t *output;
  mg_type output_type;
  int64_t output_stride;
  uint32_t *status; /* May be NULL. */
  mg_top_k top_k;   /* If it has a scoring, its outputs are the router's ids and weights. */

  const int32_t *input_order; /* For the reorder stage, if there is one: [experts, hidden]. */
} mg_layer;

/* Whether dispatch leaves the input alone, since w13 takes 16 bits. */
MG_PORTABLE bool mg_only_sorts(const mg_layer *layer) {
  return mg_is_16_bit(layer->quantized.rule.type);
}

MG_PORTABLE int32_t mg_lot_count(const mg_layer *layer) {
  return layer->lot_tokens ? mg_ceil_div(layer->tokens, layer->lot_tokens) : 1;
}

MG_PORTABLE int32_t mg_lot_begin(const mg_layer *layer) {
  return layer->lot ? layer->tables.lot_ends[layer->lot - 1] : 0;
}

/* Once dispatch has found it. */
MG_PORTABLE int32_t mg_lot_end(const mg_layer *layer) {
  return layer->lot_tokens ? layer->tables.lot_ends[layer->lot] : layer->tokens;
}

MG_PORTABLE int64_t mg_slot_id(const mg_router *router, int32_t slot) {
  return router->id_type == MG_INT64 ? ((const int64_t *)router->ids)[slot]
                                     : ((const int32_t *)router->ids)[slot];
}

/* The local expert that an id names, or -1. */
MG_PORTABLE int32_t mg_local_expert(const mg_router *router, int32_t experts, int64_t id) {
  uint64_t local = (uint64_t)id - (uint64_t)router->first_expert;
  if (router->map)
    local = (uint64_t)id < (uint64_t)router->map_length ? (uint64_t)router->map[id] : UINT64_MAX;
  return local < (uint64_t)experts ? (int32_t)local : -1;
}

MG_PORTABLE int32_t mg_slot_expert(const mg_layer *layer, int32_t slot) {
  return mg_local_expert(&layer->router, layer->experts, mg_slot_id(&layer->router, slot));
}

/* Of a slot that would get `row`, which may be MG_SKIPPED. */
MG_PORTABLE int32_t mg_row_or_dropped(const mg_layer *layer, int32_t row) {
  return row < layer->max_rows ? row : MG_DROPPED;
}

/* The rows that a masked layer's caller gives an expert, within its slab. */
MG_PORTABLE int32_t mg_slab_count(const mg_layer *layer, int32_t expert) {
  return mg_clamp(layer->counts[expert], 0, layer->tokens);
}

/* Fills in a masked layer's tables for an expert whose slab has `before` live rows ahead of it, and
 * makes NaN of the rows that find no room. Returns whether it differs from the caller's count. */
MG_PORTABLE bool mg_pack_slab(const mg_layer *layer, int32_t expert, int32_t before) {
  const int32_t begin = mg_min(before, layer->max_rows);
  const int32_t count = mg_min(mg_slab_count(layer, expert), layer->max_rows - begin);
  layer->tables.offsets[expert + 1] = begin + count;
  layer->tables.counts[expert] = count;
  layer->tables.to_slab[expert] = expert * layer->tokens - begin;
  layer->tables.to_packed[expert] = begin - expert * layer->tokens;
  for (int32_t row = count; row < mg_slab_count(layer, expert); row++)
    for (int32_t col = 0; col < layer->hidden; col++)
      layer->output[(expert * layer->tokens + row) * layer->output_stride + col] =
          MG_NAN_BITS >> 16;
  return count != layer->counts[expert];
}

#endif

/* The shape key: all that plans know of a layer. */
#ifndef MG_MOE_LAYER_PROBLEM_H
#define MG_MOE_LAYER_PROBLEM_H

#include "kernels/layer.h"

typedef enum { MG_QUANTIZED, MG_UNQUANTIZED, MG_FASTEST } mg_precision;

typedef struct {
  bool masked;
  bool routes;   /* From logits. */
  bool reorders; /* Each expert takes the input's columns in an order of its own. */
  bool batch_invariant;
  mg_precision precision;
  mg_gating gating;
  int32_t experts;
  int32_t hidden;
  int32_t intermediate;
  int32_t top_k;
  int32_t max_tokens;    /* Or each expert's capacity. */
  int32_t lot_tokens;    /* The fewest that a lot takes, if max_tokens may need several. Or 0. */
  int32_t max_rows;      /* Packed, in one lot. */
  int32_t expected_rows; /* Likewise. At least 1. */
  int32_t expected_lots;
  mg_type input_type;
  mg_type output_type;
  mg_formats formats; /* As the caller states them. Unless quantized, the input is `input_type`. */
} mg_layer_problem;

static inline bool mg_layer_quantizes(const mg_layer_problem *layer) {
  return mg_is_quantized(layer->formats.input);
}

static inline int32_t mg_layer_w13_cols(const mg_layer_problem *layer) {
  return mg_w13_cols(layer->gating, layer->intermediate);
}

/* At most. Under expert parallelism few tokens have more than one row. */
static inline int32_t mg_layer_expected_tokens(const mg_layer_problem *layer) {
  return layer->masked ? layer->expected_rows
                       : mg_clamp(mg_ceil_div(layer->max_tokens, layer->expected_lots), 1,
                                  layer->expected_rows);
}

#endif

/* What both backends' reorder stages share. It leaves 16-bit rows where dispatch leaves quantized
 * ones. */
#ifndef MG_KERNELS_REORDER_H
#define MG_KERNELS_REORDER_H

#include "kernels/layer.h"

enum { MG_MAX_REORDERED_COLS = 16384 }; /* A row passes through shared memory. */

/* The row of the layer's input that a packed row of `expert` stands for. */
MG_PORTABLE int32_t mg_input_row(const mg_layer *layer, int32_t expert, int32_t row) {
  return layer->masked ? row + layer->tables.to_slab[expert] : layer->tables.row_tokens[row];
}

MG_PORTABLE const int32_t *mg_input_order(const mg_layer *layer, int32_t expert) {
  return layer->input_order + (int64_t)expert * layer->hidden;
}

MG_PORTABLE_INLINE uint16_t *mg_reordered_row(const mg_layer *layer, int32_t row) {
  return (uint16_t *)layer->quantized.values + row * layer->quantized.stride;
}

/* Of a row's `values`. A column that it lacks gives NaN, and sets `strays`. */
MG_PORTABLE uint16_t mg_pick_column(const mg_layer *layer, const uint16_t *values, int32_t col,
                                    bool *strays) {
  const bool exists = (uint32_t)col < (uint32_t)layer->hidden;
  *strays |= !exists;
  return exists ? values[col] : (uint16_t)(MG_NAN_BITS >> 16);
}

#endif

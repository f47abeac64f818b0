/* Connects the stages of a staged layer through its workspace. */
#ifndef MG_MOE_STRATEGIES_STAGED_WIRING_H
#define MG_MOE_STRATEGIES_STAGED_WIRING_H

#include "moe/strategy.h"

/* Whether w13 reads the caller's slabs, which already have the type and order that it takes,
 * where they lie. */
bool mg_reads_slabs(const mg_layer_problem *layer);

/* Those of a GEMM that reads packed rows. Any scales are FP32, and coarse ones are repeated. */
mg_formats mg_packed_formats(const mg_layer_problem *layer);

/* w2's output. Ahead of its router weight, an expert's output may be too large for FP16. */
mg_type mg_product_type(const mg_layer_problem *layer);

/* The GEMMs' own workspace is at its start. */
int64_t mg_staged_workspace_bytes(const mg_layer_problem *problem,
                                  const mg_layer_candidate *choice);

/* As mg_strategy.wire. */
void mg_wire_stages(const mg_layer_problem *problem, const mg_layer_candidate *choice,
                    mg_layer_run *run);

/* Dispatch routes a few tokens of BF16 itself, which spares a launch. */
static inline bool mg_has_route_stage(const mg_layer_problem *layer) {
  return layer->routes && (layer->max_tokens > MG_DISPATCH_ROUTED_TOKENS ||
                           layer->input_type != MG_BF16 || layer->lot_tokens);
}

#endif

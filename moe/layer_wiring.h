/* Connects the stages of a layer through its workspace. */
#ifndef MG_MOE_LAYER_WIRING_H
#define MG_MOE_LAYER_WIRING_H

#include "moe/layer_choice.h"

/* Offsets in bytes. Parts that are never needed at the same time overlap. */
typedef struct {
  int64_t gemm; /* The GEMMs' own workspace. */
  int64_t offsets;
  int64_t slots;
  int64_t row_tokens;
  int64_t row_weights;
  int64_t slab_tables;
  int64_t input_values;
  int64_t input_scales;
  int64_t gate_up;
  int64_t activation_values;
  int64_t activation_scales;
  int64_t products;
  int64_t bytes;
} mg_layer_workspace;

/* The operands of every stage. */
typedef struct {
  mg_layer layer;
  mg_gemm w13;
  mg_gemm w2;
} mg_layer_run;

mg_layer_workspace mg_lay_out_layer(const mg_layer_problem *problem, const mg_layer_choice *choice);

/* `run` comes with its sizes, and the caller's buffers and options. This fills in the rest. */
void mg_wire_layer(const mg_layer_problem *problem, const mg_layer_choice *choice,
                   const mg_layer_workspace *at, bool weight_before_w2, char *workspace,
                   mg_layer_run *run);

#endif

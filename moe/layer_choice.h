/* How to run a layer: whether w13 gathers and activates, and a launch for each GEMM. */
#ifndef MG_MOE_LAYER_CHOICE_H
#define MG_MOE_LAYER_CHOICE_H

#include "kernels/layer.h"
#include "moe/ranking.h"
#include "moe/tuning.h"

/* The shape key of a layer. */
typedef struct {
  bool masked;
  bool batch_invariant;
  mg_gating gating;
  int32_t experts;
  int32_t hidden;
  int32_t intermediate;
  int32_t top_k;
  int32_t max_tokens;    /* Or each expert's capacity. */
  int32_t max_rows;      /* Packed. */
  int32_t expected_rows; /* At least 1. */
  mg_type input_type;
  mg_type output_type;
  mg_formats formats; /* As the caller states them. */
} mg_layer_problem;

typedef struct {
  int32_t fuse; /* 0, 1 or MG_UNPINNED. */
  int32_t gather;
  mg_config w13;
  mg_config w2;
} mg_layer_pins;

typedef struct {
  bool fuse;
  bool gather;
  mg_candidate w13; /* Either has a fault if no legal way obeys the pins. */
  mg_candidate w2;
} mg_layer_choice;

/* Whether w13 reads the caller's slabs, which are already quantized, where they lie. */
bool mg_reads_slabs(const mg_layer_problem *layer);

/* Those of a GEMM that reads packed rows. They have FP32 scales, and coarse ones are repeated. */
mg_formats mg_packed_formats(const mg_layer_problem *layer);

int32_t mg_layer_w13_cols(const mg_layer_problem *layer);

/* w2's output. Ahead of its router weight, an expert's output may be too large for FP16. */
mg_type mg_product_type(const mg_layer_problem *layer);

bool mg_has_stage(const mg_layer_choice *choice, mg_stage stage);

mg_layer_choice mg_choose_layer(const mg_layer_problem *layer, const mg_profile *profile,
                                const mg_tuning *tuning, const mg_layer_pins *pins);

#endif

/* The shape key: all that plans know of a GEMM. */
#ifndef MG_KERNELS_PROBLEM_H
#define MG_KERNELS_PROBLEM_H

#include "kernels/activation.h"
#include "kernels/schedule/segments.h"

typedef struct {
  mg_routing capacity; /* The largest routing that a run may bring. It has no index. */
  int32_t n;
  int32_t k;
  int32_t expected_rows; /* At least 1. */
  mg_formats formats;
  mg_type output_type;
  bool batch_invariant;

  /* These describe a layer's GEMMs. See mg_gemm. */
  int32_t expected_tokens; /* Which each give an expert one row at most. 0: one for each row. */
  bool gathers;
  bool activates;
  bool is_summed; /* By a combine, which could follow it. */
  mg_gating gating;
} mg_problem;

/* Whether rows of the input, the weights and the output can all be aligned for TMA. */
bool mg_is_aligned(const mg_problem *problem);

double mg_expected_tokens(const mg_problem *problem);

/* How many experts get a row, on average. */
double mg_live_experts(const mg_problem *problem);

const char *mg_layout_name(mg_layout layout);

/* The entries that routing->index has. */
int32_t mg_index_length(const mg_routing *routing);

#endif

/* Persistent GEMMs whose CTAs are dealt their units of work in turn: what the families dequant and
 * mma share of their parameters, their workspace and their price. */
#ifndef MG_KERNELS_DEALING_H
#define MG_KERNELS_DEALING_H

#include "kernels/family.h"
#include "kernels/operands/weights.h"
#include "kernels/schedule/segment_table.h"

enum {
  MG_DEALT_SEGMENTS = 1024, /* That a CTA numbers itself. */
  MG_SORTED_SEGMENTS = 512, /* That it can also sort. */
  MG_DEALT_COHORT = 8,
  MG_LINE_COUNTERS = 16
};

typedef struct {
  mg_gemm gemm;
  mg_weights weights;
  mg_tiling tiling;
  mg_split_policy policy;
  mg_segment_table table;
  int32_t window_begin; /* The row ids that this launch covers. */
  int32_t window_end;
  int32_t max_blocks;
  int32_t steps; /* Along k. */
  int32_t output_cols;
  bool starts_early; /* It may read the index and weights before the kernel ahead has ended. */
  bool evict;
  bool balances;

  char *counter_lines; /* Kept ones. */
  float *partials;
  int32_t partial_floats; /* Of each partial sum. */
} mg_deal;

/* Whether the key `balance` has an effect. */
bool mg_can_balance(const mg_routing *routing);

/* It starts before its first window. */
mg_deal mg_make_deal(const mg_launch *launch, mg_row_cut cut, const mg_gemm *gemm, void *workspace);

/* Returns false after the last. */
bool mg_next_window(mg_deal *deal);

/* The tiles that an even routing gives. */
typedef struct {
  double count;
  double readers; /* Of the same weights. */
  int32_t rows;
  double step_bytes; /* Of weights, that one reads from memory. */
} mg_tile_set;

mg_tile_set mg_expect_tiles(const mg_problem *problem, const mg_kernel *kernel);

/* Of one CTA, with memory to itself. */
typedef struct {
  double step_cycles;
  double tile_cycles; /* For the epilogue. */
} mg_tile_price;

/* Completes a candidate that has its config, capacity and workers. */
void mg_assess_deal(const mg_problem *problem, const mg_profile *profile, mg_tile_price price,
                    mg_candidate *candidate);

#endif

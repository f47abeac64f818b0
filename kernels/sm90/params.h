/* What the host hands to the Hopper kernels. */
#ifndef MG_KERNELS_SM90_PARAMS_H
#define MG_KERNELS_SM90_PARAMS_H

#include "kernels/cuda/device.h"
#include "kernels/gemm.h"
#include "kernels/launch.h"
#include "kernels/schedule/segment_table.h"
#include "kernels/sm90/geometry.h"
#include "kernels/sm90/table.h"

#include <cuda.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Those of the output and the tokens are ragged. */
typedef struct {
  CUtensorMap weights;
  CUtensorMap output;
  CUtensorMap tokens[MG_TOKEN_MAPS];
} mg_tensor_maps;

/* The scale loader has a loop for each. */
typedef enum {
  MG_PLAIN_SCALES,    /* FP32, for each step of each row and of each 128 weight rows. */
  MG_COPIED_SCALES,   /* FP32, but coarser. */
  MG_CONVERTED_SCALES /* Some are of another type. */
} mg_scale_kind;

typedef struct {
  mg_gemm gemm;
  mg_config config;
  mg_tiling tiling;
  mg_split_policy policy;
  mg_segment_table table;
  int32_t col_shifts[MG_MAX_CLUSTER]; /* From a tile's first column to each CTA's. */
  int32_t window_begin;               /* The row ids that this launch covers. */
  int32_t window_end;
  int32_t max_blocks;
  int32_t steps; /* Along k. */
  int32_t workers;
  int32_t stripes;     /* `tiling` is that of one. */
  int32_t token_maps;  /* How many of them this launch can need. */
  int32_t early_steps; /* Of its first tile, whose weights a CTA prefetches before it waits. */
  int32_t scale_step;  /* 1, or 0 if no scale changes along k. */
  int32_t input_shift; /* 2^shift parts of a step share a scale. */
  int32_t weight_shift;
  bool by_channel; /* Weight scales are applied in the epilogue. */
  mg_scale_kind scale_kind;
  int32_t counter_count;
  int32_t partial_floats;
  uint64_t *latch;   /* Of the counters. See latch.cuh. */
  int32_t *counters; /* The queue's, then one for each split tile. */
  float *partials;
} mg_sm90_params;

/* The MXFP4 shelf that holds a column. Past n, the last shelf stands in. */
MG_PORTABLE_INLINE const mg_shelf_header *mg_shelf_at(const mg_gemm *gemm, int32_t expert,
                                                      int32_t col) {
  return (const mg_shelf_header *)(gemm->weights + mg_shelf_offset(gemm->n, gemm->k, expert,
                                                                   mg_min(col, gemm->n - 1)));
}

typedef struct {
  const void *function;
  int32_t shared_bytes;
} mg_sm90_entry;

/* Each takes (mg_sm90_params, mg_tensor_maps). */
#define MG_DECLARE_ENTRY(name, ...) mg_sm90_entry mg_entry_of_##name(bool full);
MG_SM90_KERNELS(MG_DECLARE_ENTRY)
#undef MG_DECLARE_ENTRY

#ifdef __cplusplus
}
#endif

#endif

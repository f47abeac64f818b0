/* The operands of one grouped GEMM, checked and with every default filled in. */
#ifndef MG_KERNELS_GEMM_H
#define MG_KERNELS_GEMM_H

#include "kernels/activation.h"
#include "kernels/schedule/segments.h"
#include "scales/mxfp4.h"

enum { MG_STATUS_CLAMPED = 1, MG_STATUS_NOT_PACKED = 2 };

typedef struct {
  mg_routing routing;
  int32_t n;
  int32_t k;
  mg_type input_type;
  mg_type weight_type;
  mg_type output_type;
  const uint8_t *input;
  const uint8_t *weights;
  uint16_t *output;
  int64_t input_stride;
  int64_t output_stride;
  mg_scales input_scales;  /* By expert, and by row as segments count them. */
  mg_scales weight_scales; /* MXFP4 has only their grouping here. */
  uint32_t *status;        /* May be NULL. */

  /* The rest is for layers, and is zero otherwise. */
  const int32_t *input_rows;    /* Gathers: the row of `input` that holds each row's values. */
  const int32_t *output_shifts; /* Moves each expert's output down by so many rows, */
  int32_t output_rows;          /* within this many. */
  bool settled; /* The kernel ahead lets this one start only once the index is ready. */
  bool shares_full_instance; /* With the layer's other GEMM, which needs it. */
  mg_activation activation;  /* If it has a width, its output takes the place of `output`. */
} mg_gemm;

/* Those within MXFP4 weights do not count. */
MG_PORTABLE bool mg_has_fp32_scales(const mg_gemm *gemm) {
  return gemm->input_scales.grouping.type == MG_FP32 &&
         (gemm->weight_type == MG_MXFP4 || gemm->weight_scales.grouping.type == MG_FP32);
}

/* Each Hopper kernel has a lean instance without these rarer paths, which slow it down even where
 * they are not taken. */
MG_PORTABLE bool mg_needs_full_instance(const mg_gemm *gemm) {
  return gemm->input_rows || gemm->output_type == MG_FP16 || !mg_has_fp32_scales(gemm) ||
         !mg_is_swiglu(&gemm->activation) || gemm->shares_full_instance;
}

MG_PORTABLE int32_t mg_output_row(const mg_gemm *gemm, int32_t expert, int32_t row) {
  return gemm->output_shifts ? row + gemm->output_shifts[expert] : row;
}

/* The MXFP4 shelf that holds a column. Past n, the last shelf stands in. */
MG_PORTABLE_INLINE const mg_shelf_header *mg_shelf_at(const mg_gemm *gemm, int32_t expert,
                                                      int32_t col) {
  return (const mg_shelf_header *)(gemm->weights + mg_shelf_offset(gemm->n, gemm->k, expert,
                                                                   mg_min(col, gemm->n - 1)));
}

/* The bits of one weight, and its scale, for kernels that take any format. */
MG_PORTABLE_INLINE uint8_t mg_weight_bits(const mg_gemm *gemm, int32_t expert, int32_t col,
                                          int32_t i) {
  if (gemm->weight_type != MG_MXFP4)
    return gemm->weights[((int64_t)expert * gemm->n + col) * gemm->k + i];
  return mg_packed_value(
      gemm->weights, mg_place_of_group(gemm->n, gemm->k, expert, col, mg_div(i, MG_MXFP4_GROUP)),
      (uint32_t)i % MG_MXFP4_GROUP);
}

MG_PORTABLE_INLINE float mg_weight_scale(const mg_gemm *gemm, int32_t expert, int32_t col,
                                         int32_t i) {
  if (gemm->weight_type != MG_MXFP4)
    return mg_scale_of(&gemm->weight_scales, expert, col, i);
  return mg_e8m0_value(mg_packed_exponent(
      gemm->weights, mg_place_of_group(gemm->n, gemm->k, expert, col, mg_div(i, MG_MXFP4_GROUP))));
}

#endif

/* The operands of one grouped GEMM, checked and with every default filled in. */
#ifndef MG_KERNELS_GEMM_H
#define MG_KERNELS_GEMM_H

#include "kernels/activation.h"
#include "kernels/schedule/segments.h"
#include "scales/format.h"

enum { MG_STATUS_CLAMPED = 1, MG_STATUS_NOT_PACKED = 2 };

enum { MG_PANEL_COLS = 64 };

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
  mg_scales input_scales;  /* By expert, and by row as segments count them. 16 bits have none. */
  mg_scales weight_scales; /* Packed weights have only their grouping here. */
  uint32_t *status;        /* May be NULL. */

  /* The rest is for layers, and is zero otherwise. */
  const int32_t *input_rows;    /* Gathers: the row of `input` that holds each row's values. */
  const int32_t *output_shifts; /* Moves each expert's output down by so many rows, */
  int32_t output_rows;          /* within this many. */
  bool index_is_early; /* The kernel ahead lets this one start only once the index is ready. */
  bool shares_full_instance; /* With the layer's other GEMM, which needs it. */
  mg_activation activation;  /* If it has a width, its output takes the place of `output`. */
  int32_t *stored_rows;      /* Counts those of each MG_PANEL_COLS, for a kernel that follows. */
} mg_gemm;

/* Those within packed weights do not count. */
MG_PORTABLE bool mg_has_fp32_scales(const mg_gemm *gemm) {
  return gemm->input_scales.grouping.type == MG_FP32 &&
         (mg_is_packed(gemm->weight_type) || gemm->weight_scales.grouping.type == MG_FP32);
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

MG_PORTABLE mg_weight_shape mg_gemm_shape(const mg_gemm *gemm) {
  const mg_weight_shape shape = {gemm->weight_type, gemm->n, gemm->k, gemm->weight_scales.grouping};
  return shape;
}

/* The weight that multiplies element `i` of a row into the output's column `col`. */
MG_PORTABLE_INLINE mg_element mg_weight_at(const mg_gemm *gemm, int32_t expert, int32_t col,
                                           int32_t i) {
  const mg_element at = {gemm->weights, mg_gemm_shape(gemm), expert, col, i};
  return at;
}

/* The index in `input` of a row's first element. */
MG_PORTABLE int64_t mg_input_start(const mg_gemm *gemm, int32_t row) {
  return (gemm->input_rows ? gemm->input_rows[row] : row) * gemm->input_stride;
}

/* Without its scale. */
MG_PORTABLE_INLINE float mg_input_value(const mg_gemm *gemm, int64_t index) {
  return mg_is_16_bit(gemm->input_type) ? mg_scale_value(gemm->input, gemm->input_type, index)
                                        : mg_code_value(gemm->input_type, gemm->input[index]);
}

MG_PORTABLE_INLINE float mg_input_scale(const mg_gemm *gemm, int32_t expert, int32_t row,
                                        int32_t i) {
  return mg_is_16_bit(gemm->input_type) ? 1 : mg_scale_of(&gemm->input_scales, expert, row, i);
}

#endif

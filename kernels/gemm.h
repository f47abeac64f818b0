/* The operands of one grouped GEMM, checked and with every default filled in. */
#ifndef MG_KERNELS_GEMM_H
#define MG_KERNELS_GEMM_H

#include "kernels/activation.h"
#include "kernels/segments.h"

enum { MG_STATUS_CLAMPED = 1 };

typedef struct {
  mg_routing routing;
  int32_t n;
  int32_t k;
  mg_type output_type;
  const uint8_t *input;
  const uint8_t *weights;
  uint16_t *output;
  int64_t input_stride;
  int64_t output_stride;
  mg_scales input_scales; /* By expert, and by row as segments count them. */
  mg_scales weight_scales;
  uint32_t *status; /* May be NULL. */

  /* The rest is for layers, and is zero otherwise. */
  const int32_t *input_rows;    /* Gathers: the row of `input` that holds each row's values. */
  const int32_t *output_shifts; /* Moves each expert's output down by so many rows, */
  int32_t output_rows;          /* within this many. */
  bool settled;             /* The kernel ahead lets this one start only once the index is ready. */
  mg_activation activation; /* If it has a width, its output takes the place of `output`. */
} mg_gemm;

MG_PORTABLE int32_t mg_output_row(const mg_gemm *gemm, int32_t expert, int32_t row) {
  return gemm->output_shifts ? row + gemm->output_shifts[expert] : row;
}

#endif

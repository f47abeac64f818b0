/* The operands of one grouped GEMM, checked and with every default filled in. */
#ifndef MG_KERNELS_GEMM_H
#define MG_KERNELS_GEMM_H

#include "kernels/segments.h"
#include "scales/layout.h"
#include "scales/numbers.h"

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
} mg_gemm;

#endif

/* Where the rows of a case lie in its layout. This is the one part that knows the layouts. */
#ifndef CLI_TRIAL_PLACEMENT_H
#define CLI_TRIAL_PLACEMENT_H

#include "options.h"
#include "reference/tensor.h"

enum {
  /* Each expert's slots start at a multiple of this, which keeps cuBLASLt's operands aligned. */
  SLOT_ALIGNMENT = 16,
  /* Unowned rows after the last that the library is told of, to catch a write past the end. */
  GUARD_ROWS = 8
};

struct placement {
  moegemm_gemm_desc desc; /* Without a config. */
  struct operand_format format;
  struct segment *segments; /* Of the experts that have rows, in order. Owned. */
  int64_t segment_count;
  int64_t owned_rows;
  int64_t buffer_rows; /* Of the input and the output, through all slabs and the guard. */
  int64_t slot_count;
};

/* `alignment` counts only in the layouts that have one. */
struct placement place_rows(const struct gemm_case *gemm, int64_t alignment,
                            const struct operand_format *format, moegemm_type output_type);

/* The problem, with `config` pinned unless that is DEFAULT_CONFIG. */
moegemm_gemm_desc configured(const struct placement *placement, const char *config);

/* The caller frees these: the layout's expert_index, the slot of each buffer row, and any list. */
int32_t *make_expert_index(const struct placement *placement, int64_t *length);
int32_t *make_slots(const struct placement *placement);
int32_t *filled_array(int64_t length, int32_t value);

double multiply_adds(const struct placement *placement);
/* Of the experts that have rows. Scales count only for 4-bit weights and MXFP8. */
double live_weight_bytes(const struct placement *placement);
/* What any kernel has to move: the live experts' weights, and the owned input and output rows. */
double essential_bytes(const struct placement *placement);

#endif

/* What the host hands to the dequantizing kernels. */
#ifndef MG_KERNELS_DEQUANT_PARAMS_H
#define MG_KERNELS_DEQUANT_PARAMS_H

#include "kernels/dequant/geometry.h"
#include "kernels/gemm.h"
#include "kernels/schedule/divisor.h"
#include "kernels/schedule/segment_table.h"
#include "kernels/schedule/stream_k.h"

#include <cuda.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { MG_DEQUANT_TALL_BOX_ROWS = 32 };

typedef struct {
  CUtensorMap plain_weights; /* Its box is a step of a shelf. */
  CUtensorMap
      tokens[2]; /* Unless they are gathered. Their boxes are a panel of 8 rows, and a tall one. */
  mg_gemm gemm;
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

  int64_t expert_bytes; /* These three describe packed weights, */
  int64_t shelf_bytes;
  int32_t record_shift;  /* A record is for 2^shift along k. */
  mg_divisor scale_rows; /* and these two the scales of plain ones. */
  mg_divisor scale_cols;

  char *counter_lines; /* Kept ones. */
  float *partials;
  int32_t partial_floats;
} mg_dequant_params;

typedef struct {
  const void *function; /* It takes (mg_dequant_params). */
  int32_t shared_bytes;
} mg_dequant_entry;

#define MG_DECLARE_ENTRY(name, ...) mg_dequant_entry mg_entry_of_##name(void);
MG_DEQUANT_KERNELS(MG_DECLARE_ENTRY)
#undef MG_DECLARE_ENTRY

#ifdef __cplusplus
}
#endif

#endif

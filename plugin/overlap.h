/* Refuses a call that would write over another of its buffers. */
#ifndef MG_PLUGIN_OVERLAP_H
#define MG_PLUGIN_OVERLAP_H

#include "kernels/gemm.h"

#include <moegemm.h>

/* The bytes of a buffer: rows of equal length at equal distances. It has none if `first` is NULL.
 */
typedef struct {
  const char *name;
  const void *first;
  int64_t row_bytes;
  int64_t pitch_bytes;
  int64_t rows;
  bool may_be_output; /* It may start where the first region of its list does. */
} mg_region;

mg_region mg_array_region(const char *name, const void *data, int64_t count, int64_t element_bytes);
mg_region mg_matrix_region(const char *name, mg_matrix matrix, int64_t rows, int32_t cols);

/* The scales of the rows of `routing`, which have `k` columns. */
mg_region mg_input_scales_region(const char *name, const mg_scales *scales,
                                 const mg_routing *routing, int32_t k);
mg_region mg_weights_region(const char *name, const mg_gemm *gemm);
mg_region mg_weight_scales_region(const char *name, const mg_gemm *gemm);

/* The call writes the first `written` regions of the array, and only reads the others. */
#define MG_CHECK_OVERLAPS(regions, written, error)                                                 \
  mg_check_overlaps(regions, written, sizeof(regions) / sizeof *(regions), error)

moegemm_status mg_check_overlaps(const mg_region *regions, size_t written, size_t count,
                                 moegemm_error *error);

#endif

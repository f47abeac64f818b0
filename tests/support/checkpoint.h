/* Random 4-bit weights as a checkpoint holds them, and their packing. */
#ifndef MG_TESTS_CHECKPOINT_H
#define MG_TESTS_CHECKPOINT_H

#include "tests/support/weights.h"

/* Buffers that the format lacks are empty. */
typedef struct {
  int64_t experts;
  int64_t n;
  int64_t k;
  format of;
  buffer values;
  buffer scales;
  buffer global_scales;
  buffer zero_points;
} checkpoint;

/* Scales' exponents, counted as E8M0 does, lie within `spread` above `least`, as far as the format
 * allows. Some groups of MXFP4 are zeros, with any exponent. */
checkpoint checkpoint_create(moegemm_backend backend, format of, int64_t experts, int64_t n,
                             int64_t k, int least, int spread, uint64_t *state);
void checkpoint_destroy(checkpoint *c);

/* Makes zeros of the values and the scales. */
void checkpoint_clear_expert(const checkpoint *c, int64_t expert);

/* `row` counts through all experts. */
void checkpoint_read_row(const checkpoint *c, int64_t row, double *values);

moegemm_pack_args checkpoint_pack_args(const checkpoint *c, const buffer *packed);

/* Packs on the backend. `packed` then has the bytes on the host too. */
void checkpoint_pack(const checkpoint *c, const buffer *packed);

/* The other way. Returns the device's status. */
uint32_t checkpoint_unpack(const checkpoint *c, const buffer *packed);

/* These make the host's values positive. Packed weights are packed again, from `source`. */
void drop_signs(const buffer *values, moegemm_type type);
void drop_weight_signs(const buffer *weights, moegemm_type type, const checkpoint *source);

#endif

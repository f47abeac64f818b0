/* Random expert weights in any format, as a checkpoint holds them and as a backend takes them. */
#ifndef MG_TESTS_WEIGHTS_H
#define MG_TESTS_WEIGHTS_H

#include "tests/support/buffer.h"
#include "tests/support/formats.h"

/* The fields of a description that say how operands are stored. */
typedef struct {
  moegemm_type weight_type;
  moegemm_type input_scale_type;
  moegemm_type weight_scale_type;
  int32_t input_group;
  int32_t weight_block_n;
  int32_t weight_block_k;
} format;

#define SET_FORMAT(desc, f)                                                                        \
  ((desc).weight_type = (f).weight_type, (desc).input_scale_type = (f).input_scale_type,           \
   (desc).weight_scale_type = (f).weight_scale_type, (desc).input_group = (f).input_group,         \
   (desc).weight_block_n = (f).weight_block_n, (desc).weight_block_k = (f).weight_block_k)

/* One format for each kind of kernel. On a GPU the last gets the SIMT kernel. */
enum { SAMPLE_FORMATS = 7 };
extern const format sample_formats[SAMPLE_FORMATS];

#define FOR_EACH_SAMPLE(sample)                                                                    \
  for (const format *(sample) = sample_formats; (sample) < sample_formats + SAMPLE_FORMATS;        \
       (sample)++)

/* What k is a multiple of, given that it is one of `step`. */
int32_t k_step(moegemm_type weight_type, int32_t step);

/* What inputs are multiplied as, and what scales are, by default too. */
moegemm_type operand_type(moegemm_type weight_type);
moegemm_type scale_type(moegemm_type type);

/* Any format that a Hopper kernel of this weight type and scale group takes. */
format draw_tuned_format(moegemm_type weight_type, int32_t group, uint64_t *state);

/* Any format at all, with one of the quantizer's input groups. */
format draw_format(uint64_t *state);

/* MXFP4 in a checkpoint's layout. */
typedef struct {
  int64_t experts;
  int64_t n;
  int64_t k;
  buffer values;
  buffer scales;
} checkpoint;

/* Exponents lie within `spread` above `least`. Some groups are zeros, with any exponent. */
checkpoint checkpoint_create(moegemm_backend backend, int64_t experts, int64_t n, int64_t k,
                             int least, int spread, uint64_t *state);
void checkpoint_destroy(checkpoint *c);

/* `row` counts through all experts. */
void checkpoint_read_row(const checkpoint *c, int64_t row, double *values);

moegemm_pack_args checkpoint_pack_args(const checkpoint *c, const buffer *packed);

/* Packs on the backend. `packed` then has the bytes on the host too. */
void checkpoint_pack(const checkpoint *c, const buffer *packed);

/* The other way. Returns the device's status. */
uint32_t checkpoint_unpack(const checkpoint *c, const buffer *packed);

/* These make the host's values positive. MXFP4 weights are packed again, from `mxfp4`. */
void drop_signs(const buffer *values, moegemm_type type);
void drop_weight_signs(const buffer *weights, moegemm_type type, const checkpoint *mxfp4);

#endif

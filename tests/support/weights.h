/* The formats of operands that tests go through. */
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
  moegemm_type input_type; /* BF16 or FP16, or 0 for quantized input. */
} format;

void set_gemm_format(moegemm_gemm_desc *desc, format f);

/* One with 16-bit input makes it a staged layer that quantizes nothing, until the next. */
void set_layer_format(moegemm_layer_desc *desc, format f);

#define SET_FORMAT(desc, f)                                                                        \
  _Generic((desc), moegemm_gemm_desc: set_gemm_format, moegemm_layer_desc: set_layer_format)(      \
      &(desc), f)

/* One format for each kind of kernel. On a GPU the seventh gets the SIMT kernel. */
enum { SAMPLE_FORMATS = 10 };
extern const format sample_formats[SAMPLE_FORMATS];

extern const format mxfp8_format;

#define FOR_EACH_SAMPLE(sample)                                                                    \
  for (const format *(sample) = sample_formats; (sample) < sample_formats + SAMPLE_FORMATS;        \
       (sample)++)

bool is_packed(moegemm_type weight_type);

/* What k is a multiple of, given that it is one of `step`. */
int32_t k_step(moegemm_type weight_type, int32_t step);

/* What quantized inputs are multiplied as, and what scales are, by default too. */
moegemm_type operand_type(moegemm_type weight_type);
moegemm_type scale_type(moegemm_type type);

/* Any format that a Hopper kernel of this weight type and scale group takes. */
format draw_tuned_format(moegemm_type weight_type, int32_t group, uint64_t *state);

/* Any format that the Hopper kernels for such 16-bit input take. INT4 may become UINT4. */
format draw_16_bit_format(moegemm_type weight_type, moegemm_type input_type, uint64_t *state);

/* Any format of quantized inputs, with one of the quantizer's groups. */
format draw_format(uint64_t *state);

/* Pins the one launch, in the format of one of its instances. */
enum { ONE_LAUNCH_FORMATS = 8 };
void use_one_launch(moegemm_layer_desc *desc, int instance);

/* Widens its blocks to those that the kernels on mma.sync take. */
format fit_to_atoms(format f);

/* Rounds a row of weights as the kernel that `config` or a name gives does, where that is not
 * exact. */
void round_as_decoded(double *weights, int64_t k, format of, const char *kernel);

#endif

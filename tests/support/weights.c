#include "tests/support/weights.h"

#include "tests/support/random.h"

const format sample_formats[SAMPLE_FORMATS] = {
    {MOEGEMM_TYPE_E4M3, .input_group = GROUP},
    {MOEGEMM_TYPE_INT8, .input_group = GROUP},
    {MOEGEMM_TYPE_MXFP4, .input_group = GROUP},
    {MOEGEMM_TYPE_E4M3, .input_group = 64, .weight_block_n = 64, .weight_block_k = 64},
    {MOEGEMM_TYPE_INT8, .input_group = 32, .weight_block_n = 32, .weight_block_k = 32},
    {MOEGEMM_TYPE_MXFP4, .input_group = 32},
    {MOEGEMM_TYPE_E4M3, .input_group = 32, .weight_block_n = 24},
    {MOEGEMM_TYPE_NVFP4, .input_type = MOEGEMM_TYPE_BF16},
    {MOEGEMM_TYPE_UINT4, .weight_scale_type = MOEGEMM_TYPE_FP16, .weight_block_k = 64,
     .input_type = MOEGEMM_TYPE_FP16},
    {MOEGEMM_TYPE_E4M3, .weight_block_n = 1, .weight_block_k = 32,
     .input_type = MOEGEMM_TYPE_BF16}};

const format mxfp8_format = {MOEGEMM_TYPE_E4M3, .weight_scale_type = MOEGEMM_TYPE_E8M0,
                             .weight_block_n = 1, .weight_block_k = 32,
                             .input_type = MOEGEMM_TYPE_BF16};

#define SET_STORAGE(desc, f)                                                                       \
  ((desc)->weight_type = (f).weight_type, (desc)->input_scale_type = (f).input_scale_type,         \
   (desc)->weight_scale_type = (f).weight_scale_type, (desc)->input_group = (f).input_group,       \
   (desc)->weight_block_n = (f).weight_block_n, (desc)->weight_block_k = (f).weight_block_k)

void set_gemm_format(moegemm_gemm_desc *desc, format f) {
  SET_STORAGE(desc, f);
  desc->input_type = f.input_type;
}

void set_layer_format(moegemm_layer_desc *desc, format f) {
  static const char staged[] = "staged";
  SET_STORAGE(desc, f);
  if (!f.input_type && desc->strategy != staged)
    return;
  desc->input_type = f.input_type;
  desc->precision = f.input_type ? MOEGEMM_PRECISION_UNQUANTIZED : MOEGEMM_PRECISION_QUANTIZED;
  desc->strategy = f.input_type ? staged : NULL;
}

bool is_packed(moegemm_type weight_type) {
  return weight_type >= MOEGEMM_TYPE_MXFP4;
}

int32_t k_step(moegemm_type weight_type, int32_t step) {
  return is_packed(weight_type) ? MXFP4_GROUP : step;
}

moegemm_type operand_type(moegemm_type weight_type) {
  return weight_type == MOEGEMM_TYPE_INT8 ? MOEGEMM_TYPE_INT8 : MOEGEMM_TYPE_E4M3;
}

moegemm_type scale_type(moegemm_type type) {
  return type ? type : MOEGEMM_TYPE_FP32;
}

/* Along k, no finer than `group`. */
static int32_t draw_coarser(int32_t group, uint64_t *state) {
  return ANY_OF(state, 0, group, group < GROUP ? 64 : GROUP, MOEGEMM_WHOLE);
}

format draw_tuned_format(moegemm_type weight_type, int32_t group, uint64_t *state) {
  format f = {weight_type, .input_scale_type = ANY_OF(state, 0, MOEGEMM_TYPE_FP32,
                                                      MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_E8M0)};
  f.input_group = random_bits(state) % 5 ? draw_coarser(group, state) : MOEGEMM_PER_TENSOR;
  int32_t *finest = &f.input_group;
  if (weight_type == MOEGEMM_TYPE_INT4) {
    f.weight_scale_type = ANY_OF(state, 0, MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_FP16);
    f.weight_block_k = ANY_OF(state, 0, GROUP, MOEGEMM_WHOLE);
  } else if (weight_type != MOEGEMM_TYPE_MXFP4) {
    f.weight_scale_type = ANY_OF(state, 0, MOEGEMM_TYPE_FP32, MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_FP16,
                                 MOEGEMM_TYPE_E8M0);
    f.weight_block_n = ANY_OF(state, 0, 1, 3 * group, MOEGEMM_WHOLE);
    f.weight_block_k = f.weight_block_n == 1 ? MOEGEMM_WHOLE : draw_coarser(group, state);
    if (f.weight_block_n != 1 && random_bits(state) % 2)
      finest = random_bits(state) % 2 ? &f.weight_block_n : &f.weight_block_k;
  }
  if (group < GROUP)
    *finest = group;
  return f;
}

format draw_16_bit_format(moegemm_type weight_type, moegemm_type input_type, uint64_t *state) {
  format f = {weight_type, .input_type = input_type};
  if (weight_type == MOEGEMM_TYPE_INT4) {
    f.weight_type = ANY_OF(state, MOEGEMM_TYPE_INT4, MOEGEMM_TYPE_UINT4);
    f.weight_scale_type = input_type;
    f.weight_block_k = ANY_OF(state, 0, 32, 64, MOEGEMM_WHOLE);
  } else if (!is_packed(weight_type)) {
    f.weight_scale_type = ANY_OF(state, 0, MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_FP16, MOEGEMM_TYPE_E8M0);
    f.weight_block_n = ANY_OF(state, 0, 1, 1, 24, MOEGEMM_WHOLE);
    f.weight_block_k = ANY_OF(state, 0, 32, 96, MOEGEMM_WHOLE);
  }
  return f;
}

format draw_format(uint64_t *state) {
  const moegemm_type weight_type =
      ANY_OF(state, MOEGEMM_TYPE_E4M3, MOEGEMM_TYPE_INT8, MOEGEMM_TYPE_MXFP4);
  format f = draw_tuned_format(weight_type, ANY_OF(state, 32, 64, GROUP, GROUP), state);
  if (weight_type != MOEGEMM_TYPE_MXFP4 && random_bits(state) % 4 == 0) {
    f.weight_block_n = random_int(state, 1, 100);
    f.weight_block_k = 16 * random_int(state, 1, 20);
  }
  return f;
}

void use_one_launch(moegemm_layer_desc *desc, int instance) {
  const format formats[ONE_LAUNCH_FORMATS] = {
      {MOEGEMM_TYPE_E4M3},
      {MOEGEMM_TYPE_INT8},
      {MOEGEMM_TYPE_MXFP4},
      mxfp8_format,
      {MOEGEMM_TYPE_NVFP4, .input_type = MOEGEMM_TYPE_BF16},
      {MOEGEMM_TYPE_NVFP4, .input_type = MOEGEMM_TYPE_FP16},
      {MOEGEMM_TYPE_UINT4, .weight_block_k = 32, .input_type = MOEGEMM_TYPE_BF16},
      mxfp8_format};
  SET_FORMAT(*desc, formats[instance]);
  /* Without whole groups, the last would take the instance for any scales. */
  if (instance == ONE_LAUNCH_FORMATS - 1) {
    desc->hidden += -desc->hidden & (GROUP - 1);
    desc->intermediate += -desc->intermediate & (GROUP - 1);
  }
  desc->strategy = "one_launch";
  desc->precision = MOEGEMM_PRECISION_UNQUANTIZED;
}

format fit_to_atoms(format f) {
  if (f.weight_block_n > 1)
    f.weight_block_n += -f.weight_block_n & 15;
  while (f.weight_block_k > 0 &&
         (f.weight_block_k < 32 || f.weight_block_k & (f.weight_block_k - 1)))
    f.weight_block_k += 16;
  return f;
}

void round_as_decoded(double *weights, int64_t k, format of, const char *kernel) {
  const bool is_exact = is_packed(of.weight_type) ? of.weight_type == MOEGEMM_TYPE_NVFP4
                                                  : group_size(of.weight_block_k, k) >= k;
  if (!strstr(kernel, "mma_int4_") && (is_exact || !strstr(kernel, "dequant_")))
    return;
  for (int64_t i = 0; i < k; i++)
    weights[i] = round_to(weights[i], of.input_type);
}

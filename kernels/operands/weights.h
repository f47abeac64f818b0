/* A GEMM's weights as the kernels that decode them in registers see them. */
#ifndef MG_KERNELS_OPERANDS_WEIGHTS_H
#define MG_KERNELS_OPERANDS_WEIGHTS_H

#include "kernels/gemm.h"
#include "kernels/schedule/divisor.h"

enum {
  MG_MMA_CAPABILITY = 80,
  MG_ATOM_ROWS = 16,         /* Of weights, in one mma.sync, */
  MG_ATOM_TOKENS = 8,        /* and the tokens that they meet. */
  MG_MOST_SCALED_TOKENS = 64 /* Shared memory has room for so many of a group's input scales. */
};

typedef struct {
  const uint8_t *data;
  mg_weight_shape shape;
  int64_t expert_bytes;
  int64_t shelf_bytes; /* Of packed weights. */
  int32_t scale_shift; /* Scales, or their records, are for 2^shift along k. See mg_suits_atoms. */
  mg_scales scales;    /* Plain weights have these six. */
  int32_t scale_bytes;
  bool step_in_word; /* A row's scales for 128 along k lie in one aligned word. */
  bool is_mxfp8;     /* As checkpoints store it. */
  mg_divisor scale_rows;
  mg_divisor scale_cols;
} mg_weights;

static inline bool mg_has_step_in_word(const mg_scales *scales) {
  const int32_t cols = scales->grouping.cols, bytes = mg_type_bytes(scales->grouping.type);
  if (!scales->group_stride || cols % MG_GROUP_K == 0)
    return true;
  const int32_t span = MG_GROUP_K / cols * bytes;
  const uint64_t starts =
      (uintptr_t)scales->data | (uint64_t)((scales->expert_stride | scales->row_stride) * bytes);
  return scales->group_stride == 1 && MG_GROUP_K % cols == 0 && span <= 4 &&
         starts % (uint64_t)span == 0;
}

MG_PORTABLE bool mg_has_mxfp8_scales(mg_type weights, mg_grouping by) {
  return weights == MG_E4M3 && by.type == MG_E8M0 && by.rows == 1 && by.cols == MG_PACKED_K_STEP;
}

static inline mg_weights mg_weights_of(const mg_gemm *gemm) {
  const mg_scales *scales = &gemm->weight_scales;
  const bool step_in_word = mg_has_step_in_word(scales);
  const mg_weight_shape shape = mg_gemm_shape(gemm);
  const mg_weights weights = {
      gemm->weights,
      shape,
      mg_weight_bytes(shape),
      shape.type == MG_MXFP4 ? mg_shelf_bytes(shape.k) : mg_nibble_shelf_bytes(shape),
      mg_log2(mg_record_cols(shape)),
      gemm->weight_scales,
      mg_type_bytes(shape.scales.type),
      step_in_word,
      mg_has_mxfp8_scales(shape.type, shape.scales) && scales->group_stride == 1 && step_in_word,
      mg_make_divisor(shape.scales.rows),
      mg_make_divisor(shape.scales.cols)};
  return weights;
}

/* Whether a lane finds its scales at the same distance from those of any atom, and by a shift. */
static inline bool mg_suits_atoms(const mg_formats *formats) {
  const mg_grouping by = formats->weight_scales;
  return mg_is_packed(formats->weights) ||
         ((by.rows == 1 || by.rows % MG_ATOM_ROWS == 0) && by.cols >= MG_PACKED_K_STEP &&
          !(by.cols & (by.cols - 1)));
}

#define MG_ATOMS_NEED                                                                              \
  "it needs weight scales per row or multiple of 16 rows, and per power of two from 32 along k"

/* ---- In shared memory, for a step of 128 along k ---- */

/* These two are of an atom. */
MG_PORTABLE int32_t mg_value_bytes(mg_type weights) {
  return MG_ATOM_ROWS * MG_GROUP_K >> mg_is_packed(weights);
}

MG_PORTABLE int32_t mg_scale_bytes(mg_type weights) {
  return mg_is_packed(weights) ? 160 : 320;
}

/* Whether a lane's weights come four neighbours at a time, as 8-bit multiplies take them. */
MG_PORTABLE bool mg_comes_in_fours(mg_type weights) {
  return !mg_is_packed(weights) || weights == MG_MXFP4;
}

/* The bytes after a row of inputs that keep a warp's loads in different banks. */
MG_PORTABLE int32_t mg_input_padding(mg_type weights, mg_type input) {
  return mg_comes_in_fours(weights) && mg_is_16_bit(input) ? 32 : 16;
}

#endif

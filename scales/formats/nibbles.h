/* The packed layout, version 1, that NVFP4, INT4 and UINT4 share. Users store it: docs/formats.md
 * specifies it.
 *
 * An expert is a header, and a shelf for each 64 rows. A shelf has its values, and then a record of
 * scales for each group along k. Nothing along k is padded, so that narrow shards keep their size.
 *
 * Values lie as a warp group holds the tensor cores' operand A for 16-bit inputs. For each 16 along
 * k, a thread has a word of four pairs: two neighbours of its row, the same of the row 8 below, and
 * those two pairs again 8 further along k. A pair has a value in each half of the word. */
#ifndef MG_SCALES_FORMATS_NIBBLES_H
#define MG_SCALES_FORMATS_NIBBLES_H

#include "scales/layout.h"

enum { MG_NVFP4_GROUP = 16, MG_SHELF_QUADS = MG_SHELF_ROWS / 2 };

typedef struct {
  uint32_t tag;
  uint32_t group;      /* Or 0 for a whole row. */
  uint32_t scale_type; /* As moegemm_type. */
  uint32_t zero;
  float global_scales[2]; /* NVFP4's, or else zeros. */
  uint32_t zeros[26];
} mg_expert_header;

/* 32 along k. */
typedef struct {
  uint32_t words[4 * MG_SHELF_QUADS][2]; /* By thread, and 16 along k. */
} mg_nibble_block;

/* NVFP4 has a record for each block, with both of its groups. */
typedef struct {
  uint8_t scales[MG_SHELF_QUADS][2][2]; /* By quad, group and row of the two. */
} mg_nvfp4_record;

/* INT4's ends before the zero points. */
typedef struct {
  uint16_t scales[MG_SHELF_QUADS][2];  /* By quad, and row of the two. */
  uint8_t zero_points[MG_SHELF_QUADS]; /* The upper row's is the low nibble. */
} mg_int4_record;

MG_PORTABLE uint32_t mg_nibbles_tag(mg_type type) {
  return type == MG_NVFP4 ? 0x31344E4D : type == MG_INT4 ? 0x3134494D : 0x3134554D; /* "MN41" */
}

/* ---- Places, in bytes ---- */

MG_PORTABLE int32_t mg_record_cols(mg_weight_shape shape) {
  return mg_max(shape.scales.cols, MG_PACKED_K_STEP);
}

MG_PORTABLE int32_t mg_record_bytes(mg_type type) {
  return (int32_t)(type == MG_UINT4 ? sizeof(mg_int4_record) : sizeof(mg_nvfp4_record));
}

/* Of a shelf's values. */
MG_PORTABLE int32_t mg_blocks_bytes(int32_t cols) {
  return cols * (MG_SHELF_ROWS / 2);
}

MG_PORTABLE int64_t mg_nibble_shelf_bytes(mg_weight_shape shape) {
  return mg_blocks_bytes(shape.k) +
         (int64_t)mg_ceil_div(shape.k, mg_record_cols(shape)) * mg_record_bytes(shape.type);
}

MG_PORTABLE int64_t mg_nibbles_bytes(mg_weight_shape shape) {
  return (int64_t)sizeof(mg_expert_header) +
         mg_ceil_div(shape.n, MG_SHELF_ROWS) * mg_nibble_shelf_bytes(shape);
}

/* These are from the first expert. */
MG_PORTABLE int64_t mg_nibble_shelf_offset(mg_weight_shape shape, int32_t expert, int32_t row) {
  return expert * mg_nibbles_bytes(shape) + (int64_t)sizeof(mg_expert_header) +
         mg_div(row, MG_SHELF_ROWS) * mg_nibble_shelf_bytes(shape);
}

MG_PORTABLE int64_t mg_record_offset(mg_element at) {
  return mg_nibble_shelf_offset(at.shape, at.expert, at.row) + mg_blocks_bytes(at.shape.k) +
         (int64_t)mg_div(at.col, mg_record_cols(at.shape)) * mg_record_bytes(at.shape.type);
}

MG_PORTABLE uint32_t mg_quad_of(mg_element at) {
  return mg_quad_of_row((uint32_t)at.row % MG_SHELF_ROWS);
}

/* Which of its quad's two rows. */
MG_PORTABLE uint32_t mg_half_of(mg_element at) {
  return (uint32_t)at.row / 8 % 2;
}

MG_PORTABLE int64_t mg_word_offset(mg_element at) {
  const uint32_t col = (uint32_t)at.col;
  const uint32_t thread = 4 * mg_quad_of(at) + col / 2 % 4;
  return mg_nibble_shelf_offset(at.shape, at.expert, at.row) +
         mg_blocks_bytes(at.col & -MG_PACKED_K_STEP) + ((2 * thread + col / 16 % 2) << 2);
}

MG_PORTABLE int64_t mg_nibble_scale_offset(mg_element at) {
  const uint32_t within = at.shape.type == MG_NVFP4
                              ? (uint32_t)at.col / MG_NVFP4_GROUP % 2 * 2 + mg_half_of(at)
                              : 2 * mg_half_of(at);
  return mg_record_offset(at) + (mg_quad_of(at) << 2) + within;
}

MG_PORTABLE int64_t mg_zero_point_offset(mg_element at) {
  return mg_record_offset(at) + mg_record_bytes(MG_INT4) + mg_quad_of(at);
}

/* ---- Reading ---- */

/* Where in its word a bit of a code lies. NVFP4's are placed so that a shift and a mask make a pair
 * of BF16: the sign belongs at bit 15, and the magnitude at bits 6 to 8. */
MG_PORTABLE uint32_t mg_place_of_bit(mg_element at, uint32_t bit) {
  const uint32_t pair = (uint32_t)at.col / 8 % 2 * 2 + mg_half_of(at);
  const uint32_t nibble = 4 * pair + bit;
  const uint32_t scattered = (uint32_t)(0xBAED9210C543F876 >> 4 * nibble) & 15;
  return (uint32_t)at.col % 2 * 16 + (at.shape.type == MG_NVFP4 ? scattered : nibble);
}

MG_PORTABLE_INLINE uint8_t mg_nibble_at(mg_element at) {
  const uint32_t word = *(const uint32_t *)(at.weights + mg_word_offset(at));
  uint32_t code = 0;
  for (uint32_t bit = 0; bit < 4; bit++)
    code |= (word >> mg_place_of_bit(at, bit) & 1) << bit;
  return (uint8_t)code;
}

MG_PORTABLE_INLINE uint8_t mg_zero_point_at(mg_element at) {
  return at.weights[mg_zero_point_offset(at)] >> 4 * mg_half_of(at) & 15;
}

MG_PORTABLE_INLINE const mg_expert_header *mg_header_of(mg_element at) {
  return (const mg_expert_header *)(at.weights + at.expert * mg_nibbles_bytes(at.shape));
}

/* ---- On the host only ---- */

void mg_nibbles_pack(const mg_packing *job);
bool mg_nibbles_unpack(const mg_packing *job);

#endif

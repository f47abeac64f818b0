/* Packed MXFP4 weights, version 1. Users store this layout: docs/formats.md specifies it.
 *
 * An expert's rows are cut into shelves of 64, and a shelf into chunks of 128 along k. A shelf's
 * header has an E8M0 scale for each row, and a group's exponent is kept relative to that. Headers
 * and chunks are whole lines of 128 bytes, which TMA moves fastest.
 *
 * E4M3 holds every MXFP4 value times 2^-5 to 2^6 exactly, so a kernel can fold such relative
 * exponents into the values. A shelf in which some row spreads over more than these 12 is wide. Its
 * header then lists the chunks that can be folded, and in the others a kernel scales each group in
 * FP32. */
#ifndef MG_SCALES_FORMATS_MXFP4_H
#define MG_SCALES_FORMATS_MXFP4_H

#include "scales/layout.h"

enum {
  MG_MXFP4_GROUP = 32,
  MG_CHUNK_GROUPS = MG_GROUP_K / MG_MXFP4_GROUP,
  MG_E8M0_ONE = 127,
  MG_LEAST_FOLDED = MG_E8M0_ONE - 5,
  MG_MOST_FOLDED = MG_E8M0_ONE + 6,
  MG_FOLDING_WORDS = 14,
  MG_MXFP4_TAG = 0x3134474D /* "MG41" */
};

/* In the order in which a warp group holds wgmma's operand A. A quad of threads has two rows, 8
 * apart, and each of its threads a word of 8 values from each group of each. */
typedef struct {
  uint32_t words[2][128][MG_CHUNK_GROUPS];   /* By row of the two, thread and group. */
  uint8_t exponents[32][2][MG_CHUNK_GROUPS]; /* By quad, row of the two and group. */
} mg_mxfp4_chunk;

typedef struct {
  uint8_t row_scales[MG_SHELF_ROWS];
  uint32_t tag;
  uint32_t wide;                      /* 0 or 1. */
  uint32_t folding[MG_FOLDING_WORDS]; /* If it is wide, a bit for each chunk that folds. */
} mg_shelf_header;

/* ---- Places ---- */

MG_PORTABLE int64_t mg_shelf_bytes(int32_t k) {
  return (int64_t)sizeof(mg_shelf_header) +
         mg_ceil_div(k, MG_GROUP_K) * (int64_t)sizeof(mg_mxfp4_chunk);
}

MG_PORTABLE int64_t mg_mxfp4_bytes(mg_weight_shape shape) {
  return mg_ceil_div(shape.n, MG_SHELF_ROWS) * mg_shelf_bytes(shape.k);
}

/* Of the shelf that holds `row`, from the first expert. */
MG_PORTABLE int64_t mg_shelf_offset(int32_t n, int32_t k, int32_t expert, int32_t row) {
  return ((int64_t)expert * mg_ceil_div(n, MG_SHELF_ROWS) + mg_div(row, MG_SHELF_ROWS)) *
         mg_shelf_bytes(k);
}

MG_PORTABLE_INLINE const mg_mxfp4_chunk *mg_chunks_of(const mg_shelf_header *shelf) {
  return (const mg_mxfp4_chunk *)(shelf + 1);
}

typedef struct {
  int64_t header; /* In bytes from the first expert, */
  int64_t chunk;  /* likewise. */
  uint32_t row;   /* Within the shelf. */
  uint32_t half;
  uint32_t quad;
  uint32_t group; /* Within the chunk. */
} mg_group_place;

MG_PORTABLE mg_group_place mg_place_of_group(int32_t n, int32_t k, int32_t expert, int32_t row,
                                             int32_t group) {
  const int64_t header = mg_shelf_offset(n, k, expert, row);
  const uint32_t in_shelf = (uint32_t)row % MG_SHELF_ROWS;
  const mg_group_place place = {header,
                                header + mg_shelf_bytes(group / MG_CHUNK_GROUPS * MG_GROUP_K),
                                in_shelf,
                                in_shelf / 8 % 2,
                                mg_quad_of_row(in_shelf),
                                (uint32_t)group % MG_CHUNK_GROUPS};
  return place;
}

/* Where value `i` of a group lies. Magnitudes are nibbles, so that they select bytes of a table.
 * Signs are where they belong once that is done: those of the second four after a shift by 4. */
typedef struct {
  uint32_t thread; /* Of the quad. */
  uint32_t magnitude_shift;
  uint32_t sign_shift;
} mg_value_place;

MG_PORTABLE mg_value_place mg_place_of_value(uint32_t i) {
  const mg_value_place place = {i / 4 % 4, i / 16 * 16 + i % 4 * 4, i % 4 * 8 + 7 - i / 16 * 4};
  return place;
}

/* ---- Reading ---- */

MG_PORTABLE_INLINE uint8_t mg_packed_value(const uint8_t *packed, mg_group_place at, uint32_t i) {
  const mg_value_place place = mg_place_of_value(i);
  const uint32_t word = ((const mg_mxfp4_chunk *)(packed + at.chunk))
                            ->words[at.half][4 * at.quad + place.thread][at.group];
  return (uint8_t)((word >> place.magnitude_shift & 7) | (word >> place.sign_shift & 1) << 3);
}

/* As the checkpoint had it. The sum wraps round, for groups of zeros. */
MG_PORTABLE_INLINE uint8_t mg_packed_exponent(const uint8_t *packed, mg_group_place at) {
  const mg_shelf_header *header = (const mg_shelf_header *)(packed + at.header);
  const mg_mxfp4_chunk *chunk = (const mg_mxfp4_chunk *)(packed + at.chunk);
  return (uint8_t)(chunk->exponents[at.quad][at.half][at.group] + header->row_scales[at.row] -
                   MG_E8M0_ONE);
}

MG_PORTABLE_INLINE mg_group_place mg_place_of_element(mg_element at) {
  return mg_place_of_group(at.shape.n, at.shape.k, at.expert, at.row,
                           mg_div(at.col, MG_MXFP4_GROUP));
}

MG_PORTABLE_INLINE uint8_t mg_mxfp4_code(mg_element at) {
  return mg_packed_value(at.weights, mg_place_of_element(at), (uint32_t)at.col % MG_MXFP4_GROUP);
}

MG_PORTABLE_INLINE float mg_mxfp4_scale(mg_element at) {
  return mg_e8m0_value(mg_packed_exponent(at.weights, mg_place_of_element(at)));
}

MG_PORTABLE_INLINE float mg_mxfp4_value(uint8_t code) {
  return mg_e2m1_value(code);
}

/* A row scale is neither of E8M0's special cases, 0 and 255. */
MG_PORTABLE_INLINE float mg_row_scale_value(uint8_t bits) {
  return mg_float_of_bits((uint32_t)bits << 23);
}

MG_PORTABLE bool mg_folds(int32_t exponent) {
  return exponent >= MG_LEAST_FOLDED && exponent <= MG_MOST_FOLDED;
}

/* The E4M3 bits of the 8 magnitudes, times a relative exponent that can be folded. */
typedef struct {
  uint32_t low;
  uint32_t high;
} mg_fold_table;

MG_PORTABLE mg_fold_table mg_fold_exponent(uint32_t exponent) {
  /* An exponent step adds 8 to each byte but zero's, which thus holds whatever the exponent. */
  const mg_fold_table table = {0x14100800U + (exponent - MG_LEAST_FOLDED) * 0x08080800U,
                               0x24201C18U + (exponent - MG_LEAST_FOLDED) * 0x08080808U};
  return table;
}

/* ---- On the host only ---- */

void mg_mxfp4_pack(const mg_packing *job);
bool mg_mxfp4_unpack(const mg_packing *job);

#endif

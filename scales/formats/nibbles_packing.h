/* Packs and unpacks the layout of nibbles.h. Every backend runs these same steps.
 *
 * An item is a quad's two rows by 32 along k. No two items write the same byte. */
#ifndef MG_SCALES_FORMATS_NIBBLES_PACKING_H
#define MG_SCALES_FORMATS_NIBBLES_PACKING_H

#include "scales/formats/nibbles.h"

#include <string.h>

MG_PORTABLE int64_t mg_nibble_items(const mg_packing *job) {
  return (int64_t)job->experts * mg_ceil_div(job->shape.n, MG_SHELF_ROWS) * MG_SHELF_QUADS *
         mg_div(job->shape.k, MG_PACKED_K_STEP);
}

/* The item's first element. */
MG_PORTABLE mg_element mg_nibble_item(const mg_packing *job, int64_t item) {
  const int32_t blocks = mg_div(job->shape.k, MG_PACKED_K_STEP);
  const int32_t quads = mg_ceil_div(job->shape.n, MG_SHELF_ROWS) * MG_SHELF_QUADS;
  const int32_t quad = (int32_t)(item / blocks % quads);
  const mg_element first = {job->packed, job->shape, (int32_t)(item / blocks / quads),
                            quad / 8 * 16 + quad % 8, (int32_t)(item % blocks) * MG_PACKED_K_STEP};
  return first;
}

MG_PORTABLE mg_element mg_moved(mg_element at, int32_t rows, int32_t cols) {
  at.row += rows;
  at.col += cols;
  return at;
}

/* ---- Where the checkpoint has an element's parts ---- */

MG_PORTABLE uint8_t *mg_given_values(const mg_packing *job, mg_element at) {
  return job->values + (((int64_t)at.expert * at.shape.n + at.row) * at.shape.k + at.col) / 2;
}

MG_PORTABLE int64_t mg_given_group(mg_element at, int32_t rows, int32_t row) {
  const int32_t cols = at.shape.scales.cols;
  return ((int64_t)at.expert * rows + row) * mg_ceil_div(at.shape.k, cols) + mg_div(at.col, cols);
}

MG_PORTABLE uint8_t *mg_given_scale(const mg_packing *job, mg_element at) {
  return job->scales + mg_given_group(at, at.shape.n, at.row) * mg_type_bytes(at.shape.scales.type);
}

MG_PORTABLE uint8_t *mg_given_zero_points(const mg_packing *job, mg_element at) {
  return job->zero_points + mg_given_group(at, mg_ceil_div(at.shape.n, 2), at.row / 2);
}

MG_PORTABLE bool mg_starts_group(mg_element at) {
  return at.col % at.shape.scales.cols == 0;
}

MG_PORTABLE mg_expert_header mg_plain_header(mg_weight_shape shape) {
  const mg_expert_header header = {mg_nibbles_tag(shape.type),
                                   (uint32_t)shape.scales.cols % MG_WHOLE,
                                   (uint32_t)shape.scales.type,
                                   0,
                                   {0, 0},
                                   {0}};
  return header;
}

/* ---- Packing. Rows past n become zeros. ---- */

/* `first` is the first element of the word. */
MG_PORTABLE_INLINE void mg_pack_word(const mg_packing *job, mg_element first) {
  uint32_t word = 0;
  for (int32_t i = 0; i < 8; i++) {
    const mg_element at = mg_moved(first, i / 2 % 2 * 8, i / 4 * 8 + i % 2);
    const uint32_t code =
        at.row < at.shape.n ? (uint32_t)*mg_given_values(job, at) >> i % 2 * 4 & 15 : 0;
    for (uint32_t bit = 0; bit < 4; bit++)
      word |= (code >> bit & 1) << mg_place_of_bit(at, bit);
  }
  *(uint32_t *)(job->packed + mg_word_offset(first)) = word;
}

MG_PORTABLE_INLINE void mg_pack_scales(const mg_packing *job, mg_element first) {
  uint32_t zero_points = 0;
  for (int32_t half = 0; half < 2; half++) {
    const mg_element at = mg_moved(first, 8 * half, 0);
    const bool present = at.row < at.shape.n;
    for (int32_t i = 0; i < mg_type_bytes(at.shape.scales.type); i++)
      job->packed[mg_nibble_scale_offset(at) + i] = present ? mg_given_scale(job, at)[i] : 0;
    if (job->zero_points && present)
      zero_points |= ((uint32_t)*mg_given_zero_points(job, at) >> at.row % 2 * 4 & 15) << 4 * half;
  }
  if (job->zero_points)
    job->packed[mg_zero_point_offset(first)] = (uint8_t)zero_points;
}

MG_PORTABLE_INLINE void mg_pack_item(const mg_packing *job, int64_t item) {
  const mg_element first = mg_nibble_item(job, item);
  for (int32_t col = 0; col < MG_PACKED_K_STEP; col += MG_GROUP_STEP) {
    for (int32_t thread = 0; thread < 4; thread++)
      mg_pack_word(job, mg_moved(first, 0, col + 2 * thread));
    if (mg_starts_group(mg_moved(first, 0, col)))
      mg_pack_scales(job, mg_moved(first, 0, col));
  }
  if (first.row || first.col)
    return;
  mg_expert_header *header = (mg_expert_header *)mg_header_of(first);
  *header = mg_plain_header(first.shape);
  if (job->global_scales)
    memcpy(header->global_scales, job->global_scales + (int64_t)2 * first.expert,
           sizeof header->global_scales);
}

/* ---- Unpacking ---- */

MG_PORTABLE_INLINE void mg_unpack_scale(const mg_packing *job, mg_element at) {
  for (int32_t i = 0; i < mg_type_bytes(at.shape.scales.type); i++)
    mg_given_scale(job, at)[i] = job->packed[mg_nibble_scale_offset(at) + i];
  if (job->zero_points && at.row % 2 == 0)
    *mg_given_zero_points(job, at) =
        (uint8_t)(mg_zero_point_at(at) | mg_zero_point_at(mg_moved(at, 1, 0)) << 4);
}

/* Returns false if the item's expert was not packed with this layout, group and type of scale. */
MG_PORTABLE_INLINE bool mg_unpack_item(const mg_packing *job, int64_t item) {
  const mg_element first = mg_nibble_item(job, item);
  for (int32_t row = 0; row <= 8 && first.row + row < first.shape.n; row += 8)
    for (int32_t col = 0; col < MG_PACKED_K_STEP; col += 2) {
      const mg_element at = mg_moved(first, row, col);
      *mg_given_values(job, at) =
          (uint8_t)(mg_nibble_at(at) | mg_nibble_at(mg_moved(at, 0, 1)) << 4);
      if (mg_starts_group(at))
        mg_unpack_scale(job, at);
    }
  const mg_expert_header *header = mg_header_of(first);
  const mg_expert_header expected = mg_plain_header(first.shape);
  if (job->global_scales && !first.row && !first.col)
    memcpy(job->global_scales + (int64_t)2 * first.expert, header->global_scales,
           sizeof header->global_scales);
  return header->tag == expected.tag && header->group == expected.group &&
         header->scale_type == expected.scale_type;
}

#endif

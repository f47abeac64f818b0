/* Packs and unpacks MXFP4, a group at a time. Every backend runs these same steps. */
#ifndef MG_SCALES_FORMATS_MXFP4_PACKING_H
#define MG_SCALES_FORMATS_MXFP4_PACKING_H

#include "scales/formats/mxfp4.h"

#include <string.h>

/* The least and most exponent among a row's groups. With none, `most` is the smaller. */
typedef struct {
  int32_t least;
  int32_t most;
} mg_spread;

MG_PORTABLE mg_spread mg_no_spread(void) {
  const mg_spread none = {255, 0};
  return none;
}

MG_PORTABLE mg_spread mg_join_spreads(mg_spread a, mg_spread b) {
  const mg_spread both = {mg_min(a.least, b.least), mg_max(a.most, b.most)};
  return both;
}

MG_PORTABLE int32_t mg_row_groups(const mg_packing *job) {
  return mg_div(job->shape.k, MG_MXFP4_GROUP);
}

MG_PORTABLE int64_t mg_group_number(const mg_packing *job, int32_t expert, int32_t row,
                                    int32_t group) {
  return ((int64_t)expert * job->shape.n + row) * mg_row_groups(job) + group;
}

/* Zeros are exact under any exponent, and so do not count. A NaN cannot be folded at all. */
MG_PORTABLE mg_spread mg_group_spread(const mg_packing *job, int32_t expert, int32_t row,
                                      int32_t group) {
  if (row >= job->shape.n)
    return mg_no_spread();
  const int64_t number = mg_group_number(job, expert, row, group);
  const int32_t exponent = job->scales[number];
  const mg_spread spread = {exponent == 255 ? 0 : exponent, exponent};
  uint32_t bits = 0;
  for (int32_t i = 0; i < MG_MXFP4_GROUP / 2; i++)
    bits |= job->values[number * (MG_MXFP4_GROUP / 2) + i];
  return bits & 0x77 || exponent == 255 ? spread : mg_no_spread();
}

MG_PORTABLE bool mg_is_wide(mg_spread row) {
  return row.most - row.least > MG_MOST_FOLDED - MG_LEAST_FOLDED;
}

MG_PORTABLE uint8_t mg_row_scale(mg_spread row, bool wide_shelf) {
  const bool neutral = wide_shelf || row.most < row.least;
  return (uint8_t)(neutral ? MG_E8M0_ONE : mg_max(row.most - (MG_MOST_FOLDED - MG_E8M0_ONE), 1));
}

/* For every row and group of a whole shelf and chunk. Those past n or k become zeros. */
MG_PORTABLE_INLINE void mg_pack_group(const mg_packing *job, int32_t expert, int32_t row,
                                      int32_t group, uint8_t row_scale, bool wide_shelf) {
  const bool present = row < job->shape.n && group < mg_row_groups(job);
  const int64_t number = mg_group_number(job, expert, row, group);
  uint32_t words[4] = {0, 0, 0, 0};
  for (uint32_t i = 0; i < MG_MXFP4_GROUP; i++) {
    const uint32_t pair = present ? job->values[number * (MG_MXFP4_GROUP / 2) + i / 2] : 0;
    const uint32_t value = pair >> i % 2 * 4;
    const mg_value_place place = mg_place_of_value(i);
    words[place.thread] |= (value & 7) << place.magnitude_shift | (value >> 3 & 1)
                                                                      << place.sign_shift;
  }
  const mg_group_place at = mg_place_of_group(job->shape.n, job->shape.k, expert, row, group);
  mg_mxfp4_chunk *chunk = (mg_mxfp4_chunk *)(job->packed + at.chunk);
  for (uint32_t thread = 0; thread < 4; thread++)
    chunk->words[at.half][4 * at.quad + thread][at.group] = words[thread];
  chunk->exponents[at.quad][at.half][at.group] =
      (uint8_t)(MG_E8M0_ONE + (present ? job->scales[number] - row_scale : 0));
  mg_shelf_header *header = (mg_shelf_header *)(job->packed + at.header);
  if (group == 0)
    header->row_scales[at.row] = row_scale;
  if (group == 0 && at.row == 0) {
    header->tag = MG_MXFP4_TAG;
    header->wide = wide_shelf;
    memset(header->zeros, 0, sizeof header->zeros);
  }
}

/* Takes a mg_group_number. Returns false if that group's shelf is not of this layout. */
MG_PORTABLE_INLINE bool mg_unpack_group(const mg_packing *job, int64_t number) {
  const int64_t row = number / mg_row_groups(job);
  const mg_group_place at =
      mg_place_of_group(job->shape.n, job->shape.k, (int32_t)(row / job->shape.n),
                        (int32_t)(row % job->shape.n), (int32_t)(number % mg_row_groups(job)));
  for (uint32_t i = 0; i < MG_MXFP4_GROUP; i += 2)
    job->values[number * (MG_MXFP4_GROUP / 2) + i / 2] =
        (uint8_t)(mg_packed_value(job->packed, at, i) | mg_packed_value(job->packed, at, i + 1)
                                                            << 4);
  job->scales[number] = mg_packed_exponent(job->packed, at);
  return ((const mg_shelf_header *)(job->packed + at.header))->tag == MG_MXFP4_TAG;
}

#endif

/* Packs and unpacks MXFP4, a group at a time. Every backend runs these same steps. */
#ifndef MG_SCALES_FORMATS_MXFP4_PACKING_H
#define MG_SCALES_FORMATS_MXFP4_PACKING_H

#include "scales/formats/mxfp4.h"

#include <string.h>

/* The exponents of a row's groups. With none, `most` is the smaller. */
typedef struct {
  int32_t least;
  int32_t most;
  int32_t sum;
  int32_t count;
} mg_spread;

MG_PORTABLE mg_spread mg_no_spread(void) {
  const mg_spread none = {255, 0, 0, 0};
  return none;
}

MG_PORTABLE mg_spread mg_join_spreads(mg_spread a, mg_spread b) {
  const mg_spread both = {mg_min(a.least, b.least), mg_max(a.most, b.most), a.sum + b.sum,
                          a.count + b.count};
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
  const mg_spread spread = {exponent == 255 ? 0 : exponent, exponent, exponent, 1};
  uint32_t bits = 0;
  for (int32_t i = 0; i < MG_MXFP4_GROUP / 2; i++)
    bits |= job->values[number * (MG_MXFP4_GROUP / 2) + i];
  return bits & 0x77 || exponent == 255 ? spread : mg_no_spread();
}

MG_PORTABLE bool mg_is_wide(mg_spread row) {
  return row.most - row.least > MG_MOST_FOLDED - MG_LEAST_FOLDED;
}

/* A wide row's outliers are few, so most of its groups lie around their mean. */
MG_PORTABLE uint8_t mg_row_scale(mg_spread row) {
  if (!row.count)
    return MG_E8M0_ONE;
  const int32_t top = row.most - (MG_MOST_FOLDED - MG_E8M0_ONE);
  return (uint8_t)mg_clamp(mg_is_wide(row) ? row.sum / row.count : top, 1, 254);
}

/* How a group of a wide shelf suits the scale of its row. One that is unfit leaves the shelf with
 * row scales of 1 and no chunk that folds: it is a NaN, would look like one, or could take the
 * row's sums out of FP32's range. */
typedef enum { MG_FOLDS, MG_OUTLYING, MG_UNFIT } mg_fit;

MG_PORTABLE mg_fit mg_group_fit(const mg_packing *job, int32_t expert, int32_t row, int32_t group,
                                uint8_t row_scale) {
  enum { REACH = 40 };
  if (row >= job->shape.n)
    return MG_FOLDS;
  const int32_t own = job->scales[mg_group_number(job, expert, row, group)];
  const int32_t relative = MG_E8M0_ONE + own - row_scale;
  if (own == 255 || (uint8_t)relative == 255)
    return MG_UNFIT;
  if (mg_folds(relative) || !mg_group_spread(job, expert, row, group).count)
    return MG_FOLDS;
  const bool in_range =
      relative >= mg_min(own, MG_E8M0_ONE - REACH) && relative <= mg_max(own, MG_E8M0_ONE + REACH);
  return in_range ? MG_OUTLYING : MG_UNFIT;
}

/* Chunks past those that a header has bits for never fold. */
MG_PORTABLE void mg_list_chunk(mg_shelf_header *header, int32_t chunk) {
  if (chunk < 32 * MG_FOLDING_WORDS)
    header->folding[chunk / 32] |= 1U << chunk % 32;
}

/* Settles a header that has its row scales and its chunks, and stores it. */
MG_PORTABLE_INLINE void mg_store_header(const mg_packing *job, int32_t expert, int32_t first_row,
                                        mg_shelf_header *header, bool unfit) {
  uint32_t any = 0;
  for (int32_t i = 0; i < MG_FOLDING_WORDS; i++)
    any |= header->folding[i] = unfit ? 0 : header->folding[i];
  if (header->wide && !any)
    memset(header->row_scales, MG_E8M0_ONE, sizeof header->row_scales);
  memcpy(job->packed + mg_shelf_offset(job->shape.n, job->shape.k, expert, first_row), header,
         sizeof *header);
}

/* For every row and group of a whole shelf and chunk. Those past n or k become zeros. */
MG_PORTABLE_INLINE void mg_pack_group(const mg_packing *job, int32_t expert, int32_t row,
                                      int32_t group, uint8_t row_scale) {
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

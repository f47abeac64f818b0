#include "scales/formats/mxfp4.h"

#include "scales/formats/mxfp4_packing.h"

/* Returns whether some group is unfit. */
static bool list_chunks(const mg_packing *job, int32_t expert, int32_t first_row,
                        mg_shelf_header *header) {
  bool unfit = false;
  for (int32_t first = 0; first < mg_row_groups(job); first += MG_CHUNK_GROUPS) {
    int32_t worst = MG_FOLDS;
    for (int32_t i = 0; i < MG_SHELF_ROWS; i++)
      for (int32_t group = first; group < mg_min(first + MG_CHUNK_GROUPS, mg_row_groups(job));
           group++)
        worst = mg_max(
            worst, (int32_t)mg_group_fit(job, expert, first_row + i, group, header->row_scales[i]));
    if (worst == MG_FOLDS)
      mg_list_chunk(header, first / MG_CHUNK_GROUPS);
    unfit |= worst == MG_UNFIT;
  }
  return unfit;
}

static void pack_shelf(const mg_packing *job, int32_t expert, int32_t first_row) {
  mg_shelf_header header = {.tag = MG_MXFP4_TAG};
  for (int32_t i = 0; i < MG_SHELF_ROWS; i++) {
    mg_spread spread = mg_no_spread();
    for (int32_t group = 0; group < mg_row_groups(job); group++)
      spread = mg_join_spreads(spread, mg_group_spread(job, expert, first_row + i, group));
    header.row_scales[i] = mg_row_scale(spread);
    header.wide |= mg_is_wide(spread);
  }
  const bool unfit = header.wide && list_chunks(job, expert, first_row, &header);
  mg_store_header(job, expert, first_row, &header, unfit);
  for (int32_t i = 0; i < MG_SHELF_ROWS; i++)
    for (int32_t group = 0; group < mg_round_up(mg_row_groups(job), MG_CHUNK_GROUPS); group++)
      mg_pack_group(job, expert, first_row + i, group, header.row_scales[i]);
}

void mg_mxfp4_pack(const mg_packing *job) {
  for (int32_t expert = 0; expert < job->experts; expert++)
    for (int32_t row = 0; row < job->shape.n; row += MG_SHELF_ROWS)
      pack_shelf(job, expert, row);
}

bool mg_mxfp4_unpack(const mg_packing *job) {
  bool packed = true;
  for (int64_t number = 0; number < mg_group_number(job, job->experts, 0, 0); number++)
    packed &= mg_unpack_group(job, number);
  return packed;
}

#include "scales/formats/mxfp4.h"

#include "scales/formats/mxfp4_packing.h"

static void pack_shelf(const mg_packing *job, int32_t expert, int32_t first_row) {
  mg_spread spreads[MG_SHELF_ROWS];
  bool wide = false;
  for (int32_t i = 0; i < MG_SHELF_ROWS; i++) {
    spreads[i] = mg_no_spread();
    for (int32_t group = 0; group < mg_row_groups(job); group++)
      spreads[i] = mg_join_spreads(spreads[i], mg_group_spread(job, expert, first_row + i, group));
    wide |= mg_is_wide(spreads[i]);
  }
  for (int32_t i = 0; i < MG_SHELF_ROWS; i++)
    for (int32_t group = 0; group < mg_round_up(mg_row_groups(job), MG_CHUNK_GROUPS); group++)
      mg_pack_group(job, expert, first_row + i, group, mg_row_scale(spreads[i], wide), wide);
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

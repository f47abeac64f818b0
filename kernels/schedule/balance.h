/* Deals units of work in advance, so that workers end together though tiles differ in height.
 *
 * Segments are numbered from those with the tallest tiles down. Each wave of units goes to the
 * workers in the opposite direction to the wave before, which evens out their sums. */
#ifndef MG_KERNELS_SCHEDULE_BALANCE_H
#define MG_KERNELS_SCHEDULE_BALANCE_H

#include "kernels/schedule/stream_k.h"
#include "kernels/schedule/tiles.h"

/* Of the tallest tile of a segment of `rows`. */
MG_PORTABLE int32_t mg_tallest_units(const mg_tiling *tiling, int32_t rows) {
  return mg_ceil_div(mg_unit_count(tiling, rows), mg_max(mg_block_count(tiling, rows), 1));
}

/* What a worker takes in its turn, after or among so many `full` waves. With 0 of them, units are
 * simply dealt in turn.
 *
 * Half the workers take the full waves backwards, so that tall tiles multiply while short ones wait
 * for memory. A wave that is not full spares the first workers, who had the tallest tiles. */
MG_PORTABLE int32_t mg_dealt_unit(int32_t workers, int32_t full, int32_t worker, int32_t turn) {
  const int32_t wave = turn < full && 2 * worker >= workers ? full - 1 - turn : turn;
  const bool is_reversed = wave < full ? wave % 2 : full > 0;
  return wave * workers + (is_reversed ? workers - 1 - worker : worker);
}

/* A worker's job in its turn, which is empty after the last. Only a share, which is a worker's last
 * unit, can have a second slice. */
MG_PORTABLE mg_slice mg_dealt_slice(const mg_partition *partition, bool balances, int32_t worker,
                                    int32_t turn) {
  const int32_t workers = partition->workers, units = mg_unit_total(partition);
  const int32_t full = balances ? mg_div(partition->whole, workers) : 0;
  const int32_t dealt = mg_dealt_unit(workers, full, worker, turn);
  const bool is_second = dealt >= units && turn > full;
  const int32_t unit = is_second ? dealt - workers : dealt;
  const mg_slice none = {0, 0, 0, 0, 0, 0, 0};
  return unit < units ? mg_unit_slice(partition, unit, is_second) : none;
}

#endif

/* Shares tiles among workers (CTAs or clusters), in units of work.
 *
 * While tiles fill whole waves, a unit is a tile. The k steps of the remaining tiles, the tail, are
 * laid end to end and cut into even shares, each a unit. If the shares are a multiple of the tail,
 * no share crosses a tile: each tile is a region of its own, which is plain split-K. Otherwise the
 * tail is one region, and a share has a slice in one tile or in two.
 *
 * The partition depends on the tile count alone, never on timing, so results repeat bit for bit. */
#ifndef MG_KERNELS_SCHEDULE_STREAM_K_H
#define MG_KERNELS_SCHEDULE_STREAM_K_H

#include "scales/numbers.h"

enum {
  MG_MAX_PEERS = 16,   /* Shares of one tile. */
  MG_MAX_WORKERS = 512 /* Keeps shares times tail steps within 32 bits. */
};

typedef struct {
  int32_t peers;   /* 0: weigh the costs below. 1: never split. More: split this many ways. */
  bool trim;       /* Leave workers idle where that evens out the waves, and memory is the bound. */
  bool queue;      /* Free workers take the next unit. */
  float step_us;   /* One step on one worker, with memory to itself. */
  float memory_us; /* One step's claim on the memory of the whole device. */
  float scattered_us; /* More in one region, where tiles that share operands are at different k. */
  float base_us;      /* Splitting at all: storing a partial sum and counting it. */
  float peer_us;      /* Adding one partial sum. */
} mg_split_policy;

typedef struct {
  int32_t workers; /* That take part. */
  int32_t whole;   /* Tiles, and units, before the tail. */
  int32_t tail;    /* Tiles. */
  int32_t shares;  /* Units. At least `tail`, and at most the workers. */
  int32_t steps;   /* Of each tile. */
} mg_partition;

/* The steps [begin, end) of a tile. If `peers` is over 1, the slices of the tile keep their partial
 * sums in the buffers from `first_partial` on, in the order of k, and count them at `counter`. */
typedef struct {
  int32_t tile;
  int32_t begin;
  int32_t end;
  int32_t peers;
  int32_t first_partial;
  int32_t partial; /* Below twice the workers. */
  int32_t counter; /* Below the workers. */
} mg_slice;

MG_PORTABLE bool mg_is_one_region(int32_t tail, int32_t shares) {
  return mg_div(shares, tail) * tail != shares;
}

MG_PORTABLE float mg_reduction_us(const mg_split_policy *policy, int32_t tail, int32_t shares) {
  if (shares == tail)
    return 0;
  const bool one_region = mg_is_one_region(tail, shares); /* A share may then store twice. */
  return policy->base_us * (one_region ? 2.0F : 1.0F) +
         policy->peer_us * (float)(mg_div(shares, tail) + 2 * one_region);
}

MG_PORTABLE float mg_tail_us(const mg_split_policy *policy, int32_t tail, int32_t steps,
                             int32_t shares) {
  const float alone = (float)mg_ceil_div(tail * steps, shares) * policy->step_us;
  const float scattered_us = mg_is_one_region(tail, shares) ? policy->scattered_us : 0;
  const float together = (float)(tail * steps) * (policy->memory_us + scattered_us);
  return (alone > together ? alone : together) + mg_reduction_us(policy, tail, shares);
}

MG_PORTABLE_WARP int32_t mg_choose_shares(const mg_split_policy *policy, int32_t tail,
                                          int32_t steps, int32_t workers) {
  const int32_t most_peers = mg_min(policy->peers ? policy->peers : MG_MAX_PEERS, steps);
  const int32_t most = mg_min(tail * most_peers, workers);
  if (policy->peers)
    return most;
  /* Each lane prices one number of peers, and keeps it in the low bits of the price. */
  uint32_t best = UINT32_MAX;
  MG_FOR_EACH_LANE (lane) {
    const int32_t more_peers = lane % MG_MAX_PEERS;
    const float us = mg_tail_us(policy, tail, steps, mg_min(tail * (1 + more_peers), most));
    best = MG_LEAST_OF_LANES(best, (mg_bits_of_float(us) & -(uint32_t)MG_MAX_PEERS) |
                                       (uint32_t)more_peers);
  }
  return mg_min(tail * (1 + (int32_t)(best % MG_MAX_PEERS)), most);
}

MG_PORTABLE_WARP mg_partition mg_partition_tiles(const mg_split_policy *policy, int32_t tiles,
                                                 int32_t steps, int32_t workers) {
  if (policy->trim && policy->peers <= 1 && tiles > workers) {
    const int32_t fewest = mg_ceil_div(tiles, mg_ceil_div(tiles, workers));
    /* A queue needs spare workers to even out tiles of unequal height, so it idles half as many. */
    const int32_t kept = policy->queue ? (fewest + workers) / 2 : fewest;
    const mg_partition trimmed = {kept, tiles, 0, 0, steps};
    if (policy->step_us <= (float)kept * policy->memory_us)
      return trimmed;
  }
  const int32_t tail = policy->peers == 1 ? 0 : tiles - mg_div(tiles, workers) * workers;
  mg_split_policy costs = *policy;
  if (tail < tiles) { /* After whole waves, memory is busy and workers reach the tail apart. */
    costs.base_us *= 3;
    costs.step_us *= 0.75F;
  }
  const mg_partition partition = {workers, tiles - tail, tail,
                                  tail ? mg_choose_shares(&costs, tail, steps, workers) : 0, steps};
  return partition;
}

MG_PORTABLE int32_t mg_unit_total(const mg_partition *partition) {
  return partition->whole + partition->shares;
}

/* The first step of a share, counted through the tail. */
MG_PORTABLE int32_t mg_share_begin(const mg_partition *partition, int32_t share) {
  return (int32_t)((uint32_t)share * (uint32_t)(partition->tail * partition->steps) /
                   (uint32_t)partition->shares);
}

MG_PORTABLE int32_t mg_share_of_step(const mg_partition *partition, int32_t step) {
  return (int32_t)(((uint32_t)(step + 1) * (uint32_t)partition->shares - 1) /
                   (uint32_t)(partition->tail * partition->steps));
}

/* Slice 0 or 1 of a unit. Slice 1 is mostly empty, with end <= begin. */
MG_PORTABLE mg_slice mg_unit_slice(const mg_partition *partition, int32_t unit, int32_t which) {
  const int32_t steps = partition->steps;
  if (unit < partition->whole || partition->shares == partition->tail) {
    const mg_slice whole = {unit, 0, which ? 0 : steps, 1, 0, 0, 0};
    return whole;
  }
  const int32_t share = unit - partition->whole;
  const int32_t begin = mg_share_begin(partition, share);
  const int32_t tile = mg_div(begin, steps) + which;
  const int32_t origin = tile * steps;
  const int32_t first_share = mg_share_of_step(partition, origin);
  /* From one slice to the next the share or the tile grows, so their sum names a slice. */
  const mg_slice slice = {partition->whole + tile,
                          mg_max(begin - origin, 0),
                          mg_min(mg_share_begin(partition, share + 1) - origin, steps),
                          mg_share_of_step(partition, origin + steps - 1) - first_share + 1,
                          first_share + tile,
                          share + tile,
                          tile};
  return slice;
}

#endif

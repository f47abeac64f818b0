/* What the Hopper kernels keep in the host's workspace. */
#ifndef MG_KERNELS_SM90_WORKSPACE_H
#define MG_KERNELS_SM90_WORKSPACE_H

#include "kernels/launch.h"
#include "kernels/schedule/segment_table.h"

enum { MG_WORKSPACE_LIMIT_BYTES = 60 * 1000 * 1000 };

/* Up to this many experts, each CTA numbers the tiles itself, in shared memory. Tall tiles leave
 * less of that. */
MG_PORTABLE int32_t mg_resident_segments(bool tall) {
  return tall ? 512 : 1024;
}

/* Offsets are in bytes. A part that the launch does not need has a count of 0. */
typedef struct {
  int32_t counters; /* The queue's, then one for each split tile. */
  mg_table_parts table;
  int32_t partial_floats; /* Of each partial sum. */
  int64_t latches_offset; /* The counters' and the table's are in the first kept line from here. */
  int64_t counters_offset;
  int64_t partials_offset;
  int64_t bytes;
} mg_workspace;

mg_workspace mg_sm90_workspace(const mg_launch *launch);

#endif

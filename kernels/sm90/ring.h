/* The arithmetic of the shared-memory ring.
 *
 * A step of the pipeline takes a barrier slot and as many bytes as its tile needs, so one kernel
 * keeps four tall steps in flight or a dozen short ones. Every role walks the same steps with a
 * cursor of its own, and so finds the same places without being told. */
#ifndef MG_KERNELS_SM90_RING_H
#define MG_KERNELS_SM90_RING_H

#include "scales/portable.h"

/* A place in a circle of barriers. `phase` is the parity of the lap. */
typedef struct {
  uint32_t slot;
  uint32_t phase;
} mg_cursor;

/* `count` is at most `slots`. */
MG_PORTABLE mg_cursor mg_advance(mg_cursor cursor, uint32_t count, uint32_t slots) {
  const bool wraps = cursor.slot + count >= slots;
  const mg_cursor next = {cursor.slot + count - (wraps ? slots : 0), cursor.phase ^ wraps};
  return next;
}

/* Where a step starts if the one before it ended at `end`. Steps never wrap around. */
MG_PORTABLE uint32_t mg_ring_place(uint32_t end, uint32_t bytes, uint32_t capacity) {
  return end + bytes > capacity ? 0 : end;
}

/* Whether that step would run over the oldest one in flight, which starts at `oldest`. */
MG_PORTABLE bool mg_ring_overruns(uint32_t end, uint32_t bytes, uint32_t capacity,
                                  uint32_t oldest) {
  const bool wraps = end + bytes > capacity;
  return oldest >= end ? wraps || end + bytes > oldest : wraps && bytes > oldest;
}

#endif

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

/* The loader's account of what is free. Positions count bytes through all laps, modulo 2^32. */
typedef struct {
  uint32_t lap;     /* The position of offset 0 in the current lap. */
  uint32_t limit;   /* Steps may end here at the latest. */
  int32_t slots;    /* So many more may start. */
  mg_cursor oldest; /* The first step that has not been seen released. */
} mg_ring_account;

/* Books the step that follows the one that ended at `end`, and returns its position. */
MG_PORTABLE uint32_t mg_ring_book(mg_ring_account *account, uint32_t end, uint32_t bytes,
                                  uint32_t capacity) {
  const uint32_t at = mg_ring_place(end, bytes, capacity);
  account->lap += at == end ? 0 : capacity;
  account->slots--;
  return account->lap + at;
}

/* Whether the step that was just booked must wait for the oldest one. */
MG_PORTABLE bool mg_ring_lacks_room(const mg_ring_account *account, uint32_t position,
                                    uint32_t bytes) {
  return ((int32_t)(account->limit - position - bytes) | account->slots) < 0;
}

/* Frees the oldest step, once `oldest` has moved on to the next, which lies at `position`. */
MG_PORTABLE void mg_ring_retire(mg_ring_account *account, uint32_t position, uint32_t capacity) {
  account->limit = position + capacity;
  account->slots++;
}

#endif

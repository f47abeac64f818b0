/* The shared-memory ring, driven as the operand loader drives it. */
#include "kernels/sm90/ring.h"
#include "kernels/sm90/geometry.h"
#include "tests/support/property.h"

enum { KB = 1024 };

typedef struct {
  uint32_t capacity;
  mg_ring_account account;
  mg_cursor step;
  uint32_t end;
  uint32_t positions[MG_STAGES];
  uint32_t starts[MG_STAGES]; /* Of the steps in flight, as the other roles find them. */
  uint32_t ends[MG_STAGES];
  int32_t in_flight;
} ring;

static ring make_ring(uint32_t capacity, int32_t stages, uint32_t lap) {
  return (ring){.capacity = capacity, .account = {lap, lap + capacity, stages, {0, 0}}};
}

static void take_step(uint64_t seed, ring *r, uint32_t bytes) {
  const uint32_t position = mg_ring_book(&r->account, r->end, bytes, r->capacity);
  r->positions[r->step.slot] = position;
  while (mg_ring_lacks_room(&r->account, position, bytes)) {
    HOLDS(r->in_flight-- > 0); /* Else it would wait for itself. */
    r->account.oldest = mg_advance(r->account.oldest, 1, MG_STAGES);
    mg_ring_retire(&r->account, r->positions[r->account.oldest.slot], r->capacity);
  }
  const uint32_t at = mg_ring_place(r->end, bytes, r->capacity);
  HOLDS(at == position - r->account.lap && at + bytes <= r->capacity);
  for (int32_t i = 0; i < r->in_flight; i++) {
    const uint32_t slot = mg_advance(r->account.oldest, (uint32_t)i, MG_STAGES).slot;
    HOLDS(slot != r->step.slot && (r->ends[slot] <= at || r->starts[slot] >= at + bytes));
  }
  r->starts[r->step.slot] = at;
  r->ends[r->step.slot] = r->end = at + bytes;
  r->step = mg_advance(r->step, 1, MG_STAGES);
  r->in_flight++;
}

Test(ring, steps_in_flight_never_overlap) {
  FOR_EACH_SEED (500) {
    uint64_t state = seed;
    const int32_t stages = random_int(&state, 3, MG_STAGES);
    /* Positions soon pass 2^32. */
    ring r = make_ring((uint32_t)random_int(&state, 204, 220) * KB, stages, UINT32_MAX - 9999 * KB);
    for (int job = 0; job < 200; job++) {
      const uint32_t bytes = (uint32_t)random_int(&state, 1, 51) * KB;
      for (int32_t steps = random_int(&state, 1, 20); steps > 0; steps--) {
        const int32_t before = r.in_flight;
        take_step(seed, &r, bytes);
        /* Consumers may hold one step while they wait for the next. */
        HOLDS(r.in_flight <= stages && r.in_flight >= mg_min(before + 1, 2));
      }
    }
  }
}

Test(ring, short_steps_go_deeper_than_tall_ones) {
  static const int32_t depths[][2] = {{8, 12}, {128, 6}, {192, 5}, {280, 4}};
  for (int i = 0; i < 4; i++) {
    ring r = make_ring(209 * KB, MG_STAGES, 0);
    for (int step = 0; step < 50; step++)
      take_step(0, &r, (uint32_t)mg_stage_bytes(128 * MG_ROW_BYTES, depths[i][0]));
    cr_assert_eq(r.in_flight, depths[i][1]);
  }
}

#include "kernels/schedule/group_map.h"
#include "tests/support/property.h"

enum { MOST_ATOMS = 9 };

static mg_axis random_axis(uint64_t *state) {
  mg_axis axis;
  axis.atom = 8 << random_int(state, 0, 3);
  axis.groups = random_int(state, 1, 3);
  axis.extent = axis.atom * axis.groups * random_int(state, 1, 3);
  axis.dealing = (mg_dealing)random_int(state, MG_BLOCKED, MG_RAKED);
  return axis;
}

static int32_t atom_at(mg_axis axis, mg_walk walk, int32_t i) {
  return (walk.origin + i * walk.step) / axis.atom;
}

Test(group_map, every_atom_has_exactly_one_group) {
  FOR_EACH_SEED (2000) {
    uint64_t state = seed;
    mg_group_map map;
    map.m = random_axis(&state);
    map.n = random_axis(&state);
    map.k = random_axis(&state);
    bool taken[MOST_ATOMS][MOST_ATOMS][MOST_ATOMS] = {0};
    int64_t volume = 0;
    for (int32_t group = 0; group < map.m.groups * map.n.groups * map.k.groups; group++) {
      const mg_placement at = mg_place_group(map, (uint32_t)group);
      for (int32_t i = 0; i < at.m.count * at.n.count * at.k.count; i++) {
        const int32_t m = atom_at(map.m, at.m, i % at.m.count);
        const int32_t n = atom_at(map.n, at.n, i / at.m.count % at.n.count);
        const int32_t k = atom_at(map.k, at.k, i / at.m.count / at.n.count);
        HOLDS(m * map.m.atom < map.m.extent && n * map.n.atom < map.n.extent &&
              k * map.k.atom < map.k.extent && !taken[m][n][k]);
        taken[m][n][k] = true;
        volume += (int64_t)map.m.atom * map.n.atom * map.k.atom;
      }
    }
    HOLDS(volume == (int64_t)map.m.extent * map.n.extent * map.k.extent);
  }
}

Test(group_map, blocked_groups_take_neighbours_and_raked_ones_take_turns) {
  const mg_walk blocked = mg_walk_axis((mg_axis){128, 32, 2, MG_BLOCKED}, 1);
  cr_assert(blocked.origin == 64 && blocked.step == 32 && blocked.count == 2);
  const mg_walk raked = mg_walk_axis((mg_axis){128, 32, 2, MG_RAKED}, 1);
  cr_assert(raked.origin == 32 && raked.step == 64 && raked.count == 2);
}

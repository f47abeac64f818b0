/* The thread-group map: which part of a CTA's tile each warp or warp group works on.
 *
 * Each axis is cut into atoms, the extent of one instruction, which are dealt to the groups:
 *
 *     blocked   0 0 1 1        raked   0 1 0 1
 *
 * Groups along k compute partial sums of the same outputs, which are then added. */
#ifndef MG_KERNELS_SCHEDULE_GROUP_MAP_H
#define MG_KERNELS_SCHEDULE_GROUP_MAP_H

#include "scales/portable.h"

typedef enum { MG_BLOCKED, MG_RAKED } mg_dealing;

typedef struct {
  int32_t extent; /* A multiple of atom times groups. */
  int32_t atom;
  int32_t groups;
  mg_dealing dealing;
} mg_axis;

/* m runs over tokens, n over weight rows. Groups are numbered with m fastest and k slowest. */
typedef struct {
  mg_axis m;
  mg_axis n;
  mg_axis k;
} mg_group_map;

/* A group's atoms along one axis start at origin + i * step, for i below count. */
typedef struct {
  int32_t origin;
  int32_t step;
  int32_t count;
} mg_walk;

typedef struct {
  mg_walk m;
  mg_walk n;
  mg_walk k;
} mg_placement;

MG_PORTABLE mg_walk mg_walk_axis(mg_axis axis, uint32_t group) {
  const int32_t place = (int32_t)(group % (uint32_t)axis.groups);
  const int32_t count = axis.extent / (axis.atom * axis.groups);
  const mg_walk raked = {place * axis.atom, axis.atom * axis.groups, count};
  const mg_walk blocked = {place * axis.atom * count, axis.atom, count};
  return axis.dealing == MG_RAKED ? raked : blocked;
}

MG_PORTABLE mg_placement mg_place_group(mg_group_map map, uint32_t group) {
  const mg_placement placement = {
      mg_walk_axis(map.m, group), mg_walk_axis(map.n, group / (uint32_t)map.m.groups),
      mg_walk_axis(map.k, group / (uint32_t)(map.m.groups * map.n.groups))};
  return placement;
}

#endif

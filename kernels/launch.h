/* Everything that is decided about a GEMM before its operands are known. */
#ifndef MG_KERNELS_LAUNCH_H
#define MG_KERNELS_LAUNCH_H

#include "kernels/schedule/segments.h"
#include "kernels/schedule/stream_k.h"

enum { MG_UNPINNED = -1 };

/* The choices that a user may pin, where the kernel's family has a key for them. docs/tuning.md
 * describes them. */
typedef struct {
  int32_t kernel;   /* In mg_kernels. */
  int32_t family;   /* In mg_families. */
  int32_t warps;    /* Of a CTA. */
  int32_t rows;     /* Of the tallest tile. */
  int32_t ctas;     /* On each SM. */
  int32_t stages;   /* The most steps in flight. */
  int32_t cluster;  /* CTAs that share their tokens by multicast. */
  int32_t split;    /* As mg_split_policy.peers. */
  int32_t trim;     /* As in mg_split_policy. */
  int32_t queue;    /* 1: a free worker takes the next unit. 0: units are dealt in turn. */
  int32_t balance;  /* 1: tiles are sorted by height, and dealt as in schedule/balance.h. */
  int32_t cohort;   /* As in mg_tiling. */
  int32_t evict;    /* 1: weights that only one tile reads are the first to leave L2. */
  int32_t pdl;      /* 1: programmatic dependent launch. */
  int32_t prefetch; /* 1: prefetch the TMA descriptors, and w2's first weights. */
  int32_t stripe;   /* Column tiles that all experts finish before the next. 0: all of them. */
  int32_t spare;    /* SMs that are left to a layer's combine, which follows the stripes. */
} mg_config;

typedef struct {
  mg_config config;
  mg_split_policy policy;
  int32_t workers;     /* The most clusters that run at once. */
  mg_routing capacity; /* The largest routing that a run may bring. It has no index. */
} mg_launch;

#endif

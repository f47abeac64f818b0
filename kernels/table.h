/* Every kernel, as data: the heuristics choose from it, and the CUDA build instantiates from it. */
#ifndef MG_KERNELS_TABLE_H
#define MG_KERNELS_TABLE_H

#include "kernels/group_map.h"
#include "kernels/tiles.h"

/* A name gives the tile's columns and most rows, then the CTAs per SM (x) or the K groups (k).
 *
 *  name, most rows, tall, warp groups along n, along k, k dealing, CTAs per SM, registers */
#define MG_SM90_KERNELS(X)                                                                         \
  X(sm90_e4m3_n128_m280, 280, true, 2, 1, MG_BLOCKED, 1, 232)                                      \
  X(sm90_e4m3_n64_m128_x2, 128, false, 1, 1, MG_BLOCKED, 2, 216)                                   \
  X(sm90_e4m3_n64_m64_x3, 64, false, 1, 1, MG_BLOCKED, 3, 120)                                     \
  X(sm90_e4m3_n64_m32_k2_blocked, 32, false, 1, 2, MG_BLOCKED, 1, 232)                             \
  X(sm90_e4m3_n64_m32_k2_raked, 32, false, 1, 2, MG_RAKED, 1, 232)

#define MG_KERNEL_ID(name, ...) MG_KERNEL_##name,
typedef enum { MG_KERNEL_CPU, MG_SM90_KERNELS(MG_KERNEL_ID) MG_KERNEL_COUNT } mg_kernel_id;
#undef MG_KERNEL_ID

typedef struct {
  const char *name;
  int32_t compute_capability; /* 0 for the CPU. */
  int32_t tile_n;
  int32_t tile_rows;
  bool tall; /* Tall tiles put their tokens on wgmma's M side. */
  int32_t n_groups;
  int32_t k_groups;
  int32_t ctas_per_sm; /* The most that fit. */
  int32_t registers;   /* Of each thread that multiplies. */
} mg_kernel;

extern const mg_kernel mg_kernels[MG_KERNEL_COUNT];

int32_t mg_kernel_warps(const mg_kernel *kernel);

/* What one CTA takes from the SM's register file. */
int32_t mg_kernel_cta_registers(const mg_kernel *kernel);

/* How a cluster of `cluster` CTAs, side by side along n, cuts an output of `n` columns. */
mg_tiling mg_kernel_tiling(const mg_kernel *kernel, int32_t n, int32_t cluster, int32_t cohort);

#endif

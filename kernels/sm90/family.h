/* The Hopper kernels. docs/kernels.md explains them. */
#ifndef MG_KERNELS_SM90_FAMILY_H
#define MG_KERNELS_SM90_FAMILY_H

#include "kernels/family.h"
#include "kernels/sm90/geometry.h"
#include "kernels/sm90/table.h"

extern const mg_family mg_sm90_family;

#define MG_SM90_RECORD(id, type, scale_group, rows, is_tall, along_n, along_k, dealing, ctas,      \
                       thread_registers)                                                           \
  {.name = #id,                                                                                    \
   .family = &mg_sm90_family,                                                                      \
   .weights = (type),                                                                              \
   .group = (scale_group),                                                                         \
   .tile_n = MG_WGMMA_M * (along_n),                                                               \
   .tile_rows = (rows),                                                                            \
   .tall = (is_tall),                                                                              \
   .n_groups = (along_n),                                                                          \
   .k_groups = (along_k),                                                                          \
   .ctas_per_sm = (ctas),                                                                          \
   .warps = ((along_n) * (along_k) + 1 + ((type) == MG_MXFP4 && (is_tall))) * MG_GROUP_WARPS,      \
   .registers = (thread_registers)},

/* What one CTA takes from the SM's register file. */
static inline int32_t mg_kernel_cta_registers(const mg_kernel *kernel) {
  const int32_t consumers = kernel->n_groups * kernel->k_groups;
  const int32_t producers = kernel->warps / MG_GROUP_WARPS - consumers;
  return (consumers * kernel->registers + producers * MG_PRODUCER_REGISTERS) * MG_GROUP_THREADS;
}

/* The height of a kernel's tiles of `rows` rows, or of its tallest. */
static inline int32_t mg_kernel_height(const mg_kernel *kernel, int32_t rows) {
  return mg_tile_height(mg_min(rows, kernel->tile_rows), kernel->tile_rows, kernel->tall);
}

/* How a cluster of `cluster` CTAs, side by side along n, cuts an output of `n` columns. */
static inline mg_tiling mg_kernel_tiling(const mg_kernel *kernel, int32_t n, int32_t cluster,
                                         int32_t cohort) {
  return (mg_tiling){
      .cut = mg_kernel_cut(kernel->weights, kernel->group, kernel->tile_rows, kernel->tall),
      .tile_n = kernel->tile_n * cluster,
      .col_tiles = mg_ceil_div(n, kernel->tile_n * cluster),
      .cohort = cohort};
}

#endif

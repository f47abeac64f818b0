#include "kernels/table.h"

#include "kernels/sm90/geometry.h"

#define SM90_RECORD(id, rows, is_tall, along_n, along_k, dealing, ctas, thread_registers)          \
  {.name = #id,                                                                                    \
   .compute_capability = 90,                                                                       \
   .tile_n = MG_WGMMA_M * (along_n),                                                               \
   .tile_rows = (rows),                                                                            \
   .tall = (is_tall),                                                                              \
   .n_groups = (along_n),                                                                          \
   .k_groups = (along_k),                                                                          \
   .ctas_per_sm = (ctas),                                                                          \
   .registers = (thread_registers)},

const mg_kernel mg_kernels[MG_KERNEL_COUNT] = {{.name = "cpu_e4m3", .tile_n = 1, .tile_rows = 1},
                                               MG_SM90_KERNELS(SM90_RECORD)};

int32_t mg_kernel_warps(const mg_kernel *kernel) {
  const int32_t consumers = kernel->n_groups * kernel->k_groups;
  return consumers ? (consumers + 1) * MG_GROUP_WARPS : 0;
}

int32_t mg_kernel_cta_registers(const mg_kernel *kernel) {
  return (kernel->n_groups * kernel->k_groups * kernel->registers + MG_PRODUCER_REGISTERS) *
         MG_GROUP_THREADS;
}

mg_tiling mg_kernel_tiling(const mg_kernel *kernel, int32_t n, int32_t cluster, int32_t cohort) {
  return (mg_tiling){.cut = mg_kernel_cut(kernel->tile_rows, kernel->tall),
                     .tile_n = kernel->tile_n * cluster,
                     .col_tiles = mg_ceil_div(n, kernel->tile_n * cluster),
                     .cohort = cohort};
}

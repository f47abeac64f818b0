#include "kernels/table.h"

#include "kernels/simt/geometry.h"
#include "kernels/sm90/geometry.h"

#define SM90_RECORD(id, type, scale_group, rows, is_tall, along_n, along_k, dealing, ctas,         \
                    thread_registers)                                                              \
  {.name = #id,                                                                                    \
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

const mg_kernel mg_kernels[MG_KERNEL_COUNT] = {
    {.name = "cpu", .tile_n = 1, .tile_rows = 1},
    {.name = "simt",
     .tile_n = MG_SIMT_TILE,
     .tile_rows = MG_SIMT_TILE,
     .k_groups = 1,
     .ctas_per_sm = MG_SIMT_CTAS,
     .warps = MG_SIMT_THREADS / 32,
     .registers = MG_SM_REGISTERS / (MG_SIMT_THREADS * MG_SIMT_CTAS)},
    MG_SM90_KERNELS(SM90_RECORD)};

int32_t mg_kernel_cta_registers(const mg_kernel *kernel) {
  const int32_t consumers = kernel->n_groups * kernel->k_groups;
  const int32_t producers = kernel->warps / MG_GROUP_WARPS - consumers;
  return (consumers * kernel->registers + producers * MG_PRODUCER_REGISTERS) * MG_GROUP_THREADS;
}

int32_t mg_kernel_height(const mg_kernel *kernel, int32_t rows) {
  return mg_tile_height(mg_min(rows, kernel->tile_rows), kernel->tile_rows, kernel->tall);
}

mg_tiling mg_kernel_tiling(const mg_kernel *kernel, int32_t n, int32_t cluster, int32_t cohort) {
  return (mg_tiling){.cut = mg_kernel_cut(kernel->tile_rows, kernel->tall),
                     .tile_n = kernel->tile_n * cluster,
                     .col_tiles = mg_ceil_div(n, kernel->tile_n * cluster),
                     .cohort = cohort};
}

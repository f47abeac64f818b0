// Packs and unpacks MXFP4 weights.
#include "kernels/cuda/threads.cuh"
#include "kernels/stages/entries.h"
#include "scales/formats/mxfp4_packing.h"

constexpr int THREADS = MG_SHELF_ROWS * MG_CHUNK_GROUPS; // One for each group of a chunk.
constexpr int CTAS = 4;

static MG_DEVICE mg_spread spread_of_row(const mg_packing &job, int32_t expert, int32_t row,
                                         int32_t first_group) {
  mg_spread spread = mg_no_spread();
  for (int32_t group = first_group; group < mg_row_groups(&job); group += MG_CHUNK_GROUPS)
    spread = mg_join_spreads(spread, mg_group_spread(&job, expert, row, group));
  for (int distance = 1; distance < MG_CHUNK_GROUPS; distance *= 2) {
    const auto other = [&](int32_t own) { return __shfl_xor_sync(ALL_LANES, own, distance); };
    spread = mg_join_spreads(
        spread, {other(spread.least), other(spread.most), other(spread.sum), other(spread.count)});
  }
  return spread;
}

static MG_DEVICE void pack_shelf(const mg_packing &job, int32_t expert, int32_t first_row) {
  __shared__ mg_shelf_header header;
  const int32_t in_shelf = (int32_t)(threadIdx.x / MG_CHUNK_GROUPS), row = first_row + in_shelf;
  const int32_t first_group = (int32_t)(threadIdx.x % MG_CHUNK_GROUPS);
  const int32_t groups = mg_row_groups(&job), padded = mg_round_up(groups, MG_CHUNK_GROUPS);
  const mg_spread spread = spread_of_row(job, expert, row, first_group);
  const uint8_t row_scale = mg_row_scale(spread);
  const bool wide = __syncthreads_or(mg_is_wide(spread));
  if (threadIdx.x == 0)
    header = {{}, MG_MXFP4_TAG, wide, {}};
  __syncthreads();
  if (first_group == 0)
    header.row_scales[in_shelf] = row_scale;

  bool unfit = false;
  for (int32_t group = first_group; wide && group < padded; group += MG_CHUNK_GROUPS) {
    const mg_fit fit =
        group < groups ? mg_group_fit(&job, expert, row, group, row_scale) : MG_FOLDS;
    unfit |= fit == MG_UNFIT;
    if (__syncthreads_and(fit == MG_FOLDS) && threadIdx.x == 0)
      mg_list_chunk(&header, group / MG_CHUNK_GROUPS);
  }
  unfit = __syncthreads_or(unfit);
  if (threadIdx.x == 0)
    mg_store_header(&job, expert, first_row, &header, unfit);
  __syncthreads();
  for (int32_t group = first_group; group < padded; group += MG_CHUNK_GROUPS)
    mg_pack_group(&job, expert, row, group, header.row_scales[in_shelf]);
}

static __global__ __launch_bounds__(THREADS) void pack(const __grid_constant__ mg_packing job) {
  const int32_t shelves = mg_ceil_div(job.shape.n, MG_SHELF_ROWS);
  for (int32_t i = (int32_t)blockIdx.x; i < job.experts * shelves; i += (int32_t)gridDim.x)
    pack_shelf(job, i / shelves, i % shelves * MG_SHELF_ROWS);
}

static __global__ __launch_bounds__(THREADS) void unpack(const __grid_constant__ mg_packing job) {
  const int64_t groups = mg_group_number(&job, job.experts, 0, 0);
  const int64_t threads = (int64_t)gridDim.x * THREADS;
  bool foreign = false;
  for (int64_t number = (int64_t)blockIdx.x * THREADS + threadIdx.x; number < groups;
       number += threads)
    foreign |= !mg_unpack_group(&job, number);
  if (foreign && job.status)
    atomicOr(job.status, MG_STATUS_NOT_PACKED);
}

mg_stage_entry mg_mxfp4_packing_entry(bool unpacks) {
  return {(const void *)(unpacks ? unpack : pack), THREADS, CTAS, 0};
}

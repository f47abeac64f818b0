#include "kernels/sm90/launch.h"

#include "kernels/arena.h"
#include "kernels/cuda/driver.h"
#include "kernels/sm90/tensor_maps.h"
#include "kernels/sm90/workspace.h"
#include "kernels/table.h"

/* Of weights, which memory can deliver while the kernel ahead drains. More gains nothing. */
enum { EARLY_BYTES = 4 << 20 };

#define ENTRY(name, ...) [MG_KERNEL_##name] = mg_entry_of_##name,
static mg_sm90_entry (*const entries[MG_KERNEL_COUNT])(bool full) = {MG_SM90_KERNELS(ENTRY)};

mg_cuda_result mg_sm90_load(int32_t kernel) {
  cudaError_t error = cudaSuccess;
  for (int full = 0; full < 2 && !error; full++) {
    const mg_sm90_entry entry = entries[kernel](full);
    error = cudaFuncSetAttribute(entry.function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 entry.shared_bytes);
  }
  return mg_runtime_result("loading the kernels", error);
}

static void bind_workspace(mg_sm90_params *params, const mg_launch *launch, char *memory) {
  const mg_workspace parts = mg_sm90_workspace(launch);
  if (!parts.bytes)
    return;
  uint64_t *latches = (uint64_t *)mg_kept_line(memory + parts.latches_offset);
  params->latch = &latches[0];
  params->counters = (int32_t *)(memory + parts.counters_offset);
  params->counter_count = parts.counters;
  params->partials = (float *)(memory + parts.partials_offset);
  params->partial_floats = parts.partial_floats;
  params->table = mg_bind_table(&parts.table, memory, &latches[1]);
}

/* A cluster's CTAs take neighbouring columns. If it activates stacked gate and up rows, half of
 * them take gate rows, and the others the up rows that go with those. */
static void place_cluster(mg_sm90_params *params, int32_t tile_n) {
  const mg_activation *activation = &params->gemm.activation;
  const bool stacked = activation->width && activation->gating == MG_STACKED;
  if (stacked)
    params->tiling.tile_n = MG_GROUP_K;
  for (int32_t rank = 0; rank < params->config.cluster; rank++) {
    const int32_t col = rank * tile_n;
    params->col_shifts[rank] =
        stacked && col >= MG_GROUP_K ? activation->width + col - MG_GROUP_K : col;
  }
}

static mg_scale_kind scale_kind(const mg_gemm *gemm) {
  if (!mg_has_fp32_scales(gemm))
    return MG_CONVERTED_SCALES;
  const bool blocks =
      mg_is_packed(gemm->weight_type) || gemm->weight_scales.grouping.rows == MG_BLOCK_N;
  return blocks && gemm->input_scales.group_stride ? MG_PLAIN_SCALES : MG_COPIED_SCALES;
}

static int32_t parts_shift(const mg_kernel *kernel, const mg_scales *scales) {
  return mg_log2(mg_min(scales->grouping.cols, MG_GROUP_K) / kernel->group);
}

static mg_sm90_params make_params(const mg_launch *launch, const mg_gemm *gemm, void *workspace) {
  const mg_config *config = &launch->config;
  const mg_kernel *kernel = &mg_kernels[config->kernel];
  const mg_routing *routing = &gemm->routing;
  mg_sm90_params params = {.gemm = *gemm,
                           .config = *config,
                           .tiling =
                               mg_kernel_tiling(kernel, gemm->n, config->cluster, config->cohort),
                           .policy = launch->policy,
                           .steps = mg_ceil_div(gemm->k, MG_GROUP_K),
                           .workers = launch->workers};
  params.stripes = config->stripe ? params.tiling.col_tiles / config->stripe : 1;
  params.tiling.col_tiles /= params.stripes;
  params.max_blocks = mg_launch_blocks(&params.tiling, routing);
  const int32_t height = mg_kernel_height(kernel, routing->rows);
  while (!gemm->input_rows && params.token_maps < MG_TOKEN_MAPS &&
         mg_token_box_rows(params.token_maps) <= height)
    params.token_maps++;
  params.by_channel =
      !mg_is_packed(gemm->weight_type) && mg_is_per_channel(gemm->weight_scales.grouping);
  params.scale_kind = scale_kind(gemm);
  params.scale_step = gemm->input_scales.group_stride || gemm->weight_scales.group_stride;
  params.input_shift = parts_shift(kernel, &gemm->input_scales);
  params.weight_shift = parts_shift(kernel, &gemm->weight_scales);
  place_cluster(&params, kernel->tile_n);
  bind_workspace(&params, launch, workspace);
  if (gemm->index_is_early && config->prefetch && !params.table.count)
    params.early_steps =
        mg_ceil_div(EARLY_BYTES, launch->workers *
                                     mg_step_weight_bytes(gemm->weight_type, params.tiling.tile_n));
  return params;
}

static cudaError_t start_gemm(mg_tensor_maps *maps, mg_sm90_params *params, cudaStream_t stream) {
  const mg_config *config = &params->config;
  const mg_sm90_entry entry = entries[config->kernel](mg_needs_full_instance(&params->gemm));
  const cudaLaunchConfig_t shape = {
      .gridDim = {(unsigned)(params->workers * config->cluster), 1, 1},
      .blockDim = {(unsigned)mg_kernels[config->kernel].warps * 32, 1, 1},
      .dynamicSmemBytes = (size_t)entry.shared_bytes,
      .stream = stream};
  return mg_launch_kernel(entry.function, shape, config->cluster, config->pdl,
                          (void *[]){params, maps});
}

mg_cuda_result mg_sm90_run(const mg_launch *launch, const mg_gemm *gemm, void *workspace,
                           void *stream) {
  mg_sm90_params params = make_params(launch, gemm, workspace);
  mg_tensor_maps maps = {0};
  const mg_cuda_result encoded = mg_encode_tensor_maps(&params, &maps);
  if (encoded.call)
    return encoded;

  cudaError_t error = cudaSuccess;
  for (; !error && params.window_begin < gemm->routing.rows;
       params.window_begin = params.window_end) {
    params.window_end = mg_window_end(&gemm->routing, params.window_begin);
    error = start_gemm(&maps, &params, stream);
  }
  return mg_runtime_result("cudaLaunchKernelExC", error);
}

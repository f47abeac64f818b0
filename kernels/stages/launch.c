#include "kernels/stages/launch.h"

#include "kernels/cuda/driver.h"
#include "kernels/stages/entries.h"
#include "kernels/stages/patches.h"

#define PACKER(name, type, layout, ...) [type] = mg_##layout##_packing_entry,
static mg_stage_entry (*const packers[])(bool unpacks) = {MG_PACKED_FORMATS(PACKER)};

static void load(mg_stage_entry entry, cudaError_t *error) {
  struct cudaFuncAttributes attributes;
  if (!*error)
    *error = cudaFuncGetAttributes(&attributes, entry.function);
}

mg_cuda_result mg_cuda_load_stages(void) {
  cudaError_t error = cudaSuccess;
  static const mg_type floats[] = {MG_BF16, MG_FP16, MG_FP32};
  static const mg_type inputs[] = {MG_BF16, MG_FP16, MG_E4M3, MG_NO_TYPE};
  for (int i = 0; i < 3; i++)
    load(mg_quantize_entry(floats[i]), &error);
  for (int i = 0; i < 4; i++) {
    load(mg_dispatch_entry(true, inputs[i], 0), &error);
    load(mg_dispatch_entry(false, inputs[i], 1), &error);
    load(mg_dispatch_entry(false, inputs[i], INT32_MAX), &error);
  }
  for (int i = 0; i < 2; i++) {
    load(mg_routing_dispatch_entry(i), &error);
    for (size_t type = 0; type < sizeof packers / sizeof *packers; type++)
      if (packers[type])
        load(packers[type](i), &error);
    for (int j = 0; j < 2; j++) {
      load(mg_activation_entry(true, i, j), &error);
      load(mg_combine_entry(i, floats[j]), &error);
    }
  }
  load(mg_activation_entry(false, false, false), &error);
  load(mg_route_entry(), &error);
  load(mg_reorder_entry(), &error);
  load(mg_16_bit_activation_entry(), &error);
  return mg_runtime_result("loading the kernels", error);
}

/* With up to `wanted_ctas`. */
static mg_cuda_result start(mg_stage_entry entry, int64_t wanted_ctas, const mg_profile *profile,
                            bool pdl, const void *operands, void *stream) {
  const int32_t most = mg_resident_ctas(profile, entry.ctas_per_sm);
  const bool early = pdl && profile->compute_capability >= MG_PDL_CAPABILITY;
  const cudaLaunchConfig_t shape = {
      .gridDim = {(unsigned)(wanted_ctas < most ? wanted_ctas : most), 1, 1},
      .blockDim = {(unsigned)entry.threads, 1, 1},
      .stream = stream};
  return mg_runtime_result(
      "cudaLaunchKernelExC",
      mg_launch_kernel(entry.function, shape, MG_NO_CLUSTER, early, (void *[]){(void *)operands}));
}

static int64_t ctas_for(mg_stage_entry entry, int32_t rows, int32_t cols) {
  const int32_t warps = entry.threads / 32;
  return ((int64_t)rows * mg_ceil_div(cols, entry.warp_tile_cols) + warps - 1) / warps;
}

mg_cuda_result mg_cuda_pack(const mg_packing *job, bool unpack, const mg_profile *profile,
                            void *stream) {
  return start(packers[job->shape.type](unpack), INT32_MAX, profile, false, job, stream);
}

mg_cuda_result mg_cuda_quantize(const mg_quantization *job, const mg_profile *profile,
                                void *stream) {
  const mg_stage_entry entry = mg_quantize_entry(job->input.type);
  return start(entry, ctas_for(entry, job->rows, job->cols), profile, true, job, stream);
}

static mg_stage_entry dispatch_entry(const mg_layer *layer) {
  if (layer->routes_in_dispatch)
    return mg_routing_dispatch_entry(mg_only_sorts(layer));
  return mg_dispatch_entry(layer->masked, mg_only_sorts(layer) ? MG_NO_TYPE : layer->input.type,
                           layer->lot_tokens ? INT32_MAX : layer->tokens * layer->router.top_k);
}

/* One more than the work needs, with no token, gets the index out sooner. */
static int64_t dispatch_ctas(mg_stage_entry entry, const mg_layer *layer, int32_t rows) {
  enum { SORTED_SLOTS = 64 }; /* By one CTA, whose warps take turns. */
  if (layer->masked && !layer->quantized.values)
    return 1;
  return 1 + (mg_only_sorts(layer) ? mg_ceil_div(rows * layer->router.top_k, SORTED_SLOTS)
                                   : rows * ctas_for(entry, 1, layer->hidden));
}

/* Later lots are often empty, and then few CTAs end sooner. */
static int64_t combine_ctas(const mg_layer *layer, const mg_profile *profile) {
  enum { CTAS_PER_SM = 6 };
  const mg_patches patches = mg_cut_patches(layer);
  return layer->lot ? (int64_t)CTAS_PER_SM * profile->sm_count
                    : (int64_t)mg_ceil_div(layer->tokens, patches.tokens) * patches.across;
}

mg_cuda_result mg_cuda_stage(mg_stage stage, const mg_layer *layer, const mg_profile *profile,
                             bool pdl, void *stream) {
  const int32_t rows = layer->masked ? layer->max_rows : layer->tokens;
  const mg_activation *activation = &layer->activation;
  mg_stage_entry entry;
  int64_t ctas = 0;
  if (stage == MG_ROUTE) {
    entry = mg_route_entry();
    ctas = ctas_for(entry, rows, layer->top_k.experts);
  } else if (stage == MG_DISPATCH) {
    entry = dispatch_entry(layer);
    ctas = dispatch_ctas(entry, layer, rows);
  } else if (stage == MG_REORDER) {
    entry = mg_reorder_entry();
    ctas = layer->max_rows;
  } else if (stage == MG_ACTIVATION) {
    entry = mg_only_sorts(layer)
                ? mg_16_bit_activation_entry()
                : mg_activation_entry(mg_is_swiglu(activation),
                                      activation->gating == MG_ALTERNATING, activation->bias.data);
    ctas = ctas_for(entry, layer->max_rows, activation->width);
  } else {
    entry = mg_combine_entry(layer->masked, layer->output_type);
    ctas = layer->masked ? ctas_for(entry, rows, layer->hidden) : combine_ctas(layer, profile);
  }
  return start(entry, ctas, profile, pdl, layer, stream);
}

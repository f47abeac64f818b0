#include "moe/tuning_keys.h"

#include <stdio.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

void mg_name_device(const mg_profile *profile, char name[MG_NAME_BYTES]) {
  (void)snprintf(name, MG_NAME_BYTES, "%s/sm_%d/%d", profile->device_name,
                 profile->compute_capability, mg_usable_sms(profile));
}

static int32_t size_or_zero(int32_t size) {
  return size == MG_WHOLE ? 0 : size;
}

static mg_identity identify(const char *sizes, const mg_formats *formats, bool batch_invariant,
                            int32_t rows, const mg_profile *profile) {
  const mg_grouping *block = &formats->weight_scales;
  char blocks[32] = "";
  if (block->rows != MG_BLOCK_N || block->cols != MG_GROUP_K)
    (void)snprintf(blocks, sizeof blocks, ",block=%dx%d", size_or_zero(block->rows),
                   size_or_zero(block->cols));
  mg_identity of = {.rows = rows};
  mg_name_device(profile, of.device);
  (void)snprintf(of.shape, sizeof of.shape, "%s,%s*%s,group=%d%s%s", sizes,
                 mg_type_name(formats->input), mg_type_name(formats->weights),
                 size_or_zero(formats->input_scales.cols), blocks,
                 batch_invariant ? ",invariant" : "");
  of.key = XXH64(of.shape, strlen(of.shape), XXH64(of.device, strlen(of.device), 0));
  return of;
}

mg_identity mg_identify_gemm(const mg_problem *problem, const mg_profile *profile) {
  char sizes[MG_NAME_BYTES / 2];
  (void)snprintf(sizes, sizeof sizes, "%s,experts=%d,n=%d,k=%d",
                 mg_layout_name(problem->capacity.layout), problem->capacity.experts, problem->n,
                 problem->k);
  return identify(sizes, &problem->formats, problem->batch_invariant, problem->expected_rows,
                  profile);
}

mg_identity mg_identify_layer(const mg_layer_problem *layer, const mg_profile *profile) {
  static const char *const gatings[] = {
      [MG_STACKED] = "", [MG_ALTERNATING] = ",alternating", [MG_UNGATED] = ",ungated"};
  static const char *const precisions[] = {
      [MG_QUANTIZED] = "", [MG_UNQUANTIZED] = ",16", [MG_FASTEST] = ",any"};
  char sizes[MG_NAME_BYTES / 2 + 16];
  (void)snprintf(sizes, sizeof sizes,
                 MG_LAYER_PREFIX "experts=%d,hidden=%d,intermediate=%d,top_k=%d%s%s%s%s",
                 layer->experts, layer->hidden, layer->intermediate, layer->top_k,
                 gatings[layer->gating], mg_is_quantized(layer->input_type) ? ",quantized" : "",
                 precisions[layer->precision], layer->reorders ? ",reordered" : "");
  return identify(sizes, &layer->formats, layer->batch_invariant, layer->expected_rows, profile);
}

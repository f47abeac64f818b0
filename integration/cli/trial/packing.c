#include "trial/trial.h"

bool hand_over_weights(const struct host *host, const struct tensor *weights,
                       moegemm_weight_layout layout, int64_t expert_bytes, struct pool *pool,
                       moegemm_expert_weights *given, struct failure *failure) {
  if (layout == MOEGEMM_WEIGHTS_ROW_MAJOR) {
    given->data = weights->codes;
    given->scales = weights->scales;
    return true;
  }
  moegemm_gemm_desc format;
  DESCRIBE_FORMAT(&host->options->operands, &format);
  const moegemm_pack_args args = {
      .struct_size = sizeof args,
      .experts = weights->slabs,
      .n = weights->rows,
      .k = weights->cols,
      .weight_layout = layout,
      .values = weights->codes,
      .scales = weights->scales,
      .packed = pool_filled(pool, weights->slabs * expert_bytes, 1, POISON_BYTE),
      .stream = pool->device->stream,
      .global_scales = weights->global_scales,
      .zero_points = weights->zero_points,
      .group = format.weight_block_k,
      .scale_type = format.weight_scale_type,
  };
  moegemm_error error;
  if (host->api->pack_weights(host->context, &args, &error))
    return FAIL(failure, "its weights cannot be packed: %s", error.message);
  pool->device->finish("pack_weights");
  given->data = args.packed;
  given->scales = NULL;
  return true;
}

#include "trial/trial.h"

/* Each row of the ends is an input, a quantized input and an output, and each slot is in two
 * references. */
static double bytes_of_ends(const struct draw *draw) {
  const int64_t per_column = draw->ends.buffer_rows * 5 + draw->ends.slot_count * 8;
  return (double)per_column * (double)draw->desc.hidden;
}

static struct work lay_out(struct trial *trial) {
  trial->draw = draw_layer(&trial->subject->layer, trial->host->options);
  const struct draw *draw = &trial->draw;
  return (struct work){multiply_adds(&draw->w13) + multiply_adds(&draw->w2), touched_bytes(draw),
                       needed_bytes(&draw->w13) + needed_bytes(&draw->w2) + bytes_of_ends(draw)};
}

static bool plan(struct contender *contender, struct failure *failure) {
  const struct host *host = contender->trial->host;
  contender->pins = pins_of(contender->config);
  const moegemm_layer_desc desc = pinned(contender->trial->draw.desc, &contender->pins);
  moegemm_layer_info info = {.struct_size = sizeof info};
  moegemm_error error;
  if (host->api->query_layer(host->context, &desc, &info, &error) ||
      (host->device && host->api->plan_layer(host->context, &desc, &contender->layer_plan, &error)))
    return FAIL(failure, "%s", error.message);
  contender->layer_info = info;
  contender->workspace_bytes = info.workspace_bytes;
  return true;
}

static bool generate(struct trial *trial, const struct contender *planned,
                     struct failure *failure) {
  struct buffers *buffers = &trial->buffers;
  buffers->draw = &trial->draw;
  trial->layer = generate_layer(&trial->draw, buffers, trial->host->options->seed);
  buffers->fp64 = layer_in_fp64(&trial->layer, &buffers->pool);
  for (int i = 0; i < trial->contender_count && !buffers->unquantized_fp64.values; i++)
    if (in_one_launch(&trial->contenders[i]))
      buffers->unquantized_fp64 = unquantized_layer_in_fp64(&trial->layer, &buffers->pool);

  struct layer *layer = &trial->layer;
  const moegemm_layer_info *info = &planned->layer_info;
  return hand_over_weights(trial->host, &layer->w13.weights, info->weight_layout, info->w13.bytes,
                           &buffers->pool, &layer->args.w13, failure) &&
         hand_over_weights(trial->host, &layer->w2, info->weight_layout, info->w2.bytes,
                           &buffers->pool, &layer->args.w2, failure);
}

static moegemm_status run(const struct prefix *prefix, moegemm_error *error) {
  const struct trial *trial = prefix->contender->trial;
  moegemm_layer_args args = trial->layer.args;
  args.stage_limit = prefix->stages;
  return trial->host->api->run_layer(prefix->contender->layer_plan, &args, error);
}

const struct trial_kind LAYER_TRIAL = {lay_out, plan, generate, run};

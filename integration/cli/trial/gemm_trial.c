#include "trial/trial.h"

static struct work lay_out(struct trial *trial) {
  const struct options *options = trial->host->options;
  trial->placement = place_rows(&trial->subject->gemm, options->alignment, &options->operands,
                                options->output_type);
  trial->placement.desc.batch_invariant = options->batch_invariant;
  const struct placement *placement = &trial->placement;
  return (struct work){multiply_adds(placement), essential_bytes(placement),
                       needed_bytes(placement)};
}

static bool plan(struct contender *contender, struct failure *failure) {
  const struct host *host = contender->trial->host;
  const moegemm_gemm_desc desc = configured(&contender->trial->placement, contender->config);
  moegemm_gemm_info info = {.struct_size = sizeof info};
  moegemm_error error;
  contender->choice.struct_size = sizeof contender->choice;
  if (host->api->query_gemm(host->context, &desc, &info, &error) ||
      host->api->rank_gemm_configs(host->context, &desc, 0, &contender->choice, NULL, &error) ||
      (host->device && host->api->plan_gemm(host->context, &desc, &contender->plan, &error)))
    return FAIL(failure, "%s", error.message);
  contender->gemm_info = info;
  contender->workspace_bytes = info.workspace_bytes;
  return true;
}

static bool generate(struct trial *trial, const struct contender *planned,
                     struct failure *failure) {
  struct buffers *buffers = &trial->buffers;
  trial->problem = generate_problem(buffers, trial->host->options->seed);
  buffers->fp64 = multiply_in_fp64(&trial->problem, &buffers->pool);

  moegemm_expert_weights weights;
  if (!hand_over_weights(trial->host, &trial->problem.weights, planned->gemm_info.weight_layout,
                         planned->gemm_info.weight_bytes, &buffers->pool, &weights, failure))
    return false;
  int64_t index_length;
  int32_t *index = make_expert_index(&trial->placement, &index_length);
  trial->args = (moegemm_gemm_args){
      .struct_size = sizeof trial->args,
      .rows = trial->placement.desc.max_rows,
      .expert_index = pool_move(&buffers->pool, index, index_length, sizeof *index),
      .input = trial->problem.input.codes,
      .input_scales = trial->problem.input.scales,
      .weights = weights.data,
      .weight_scales = weights.scales,
      .output = buffers->output,
      .workspace = buffers->workspace,
      .workspace_bytes = buffers->workspace_bytes,
      .device_status = buffers->device_status,
      .stream = buffers->device->stream,
  };
  return true;
}

static moegemm_status run(const struct prefix *prefix, moegemm_error *error) {
  const struct trial *trial = prefix->contender->trial;
  return trial->host->api->run_gemm(prefix->contender->plan, &trial->args, error);
}

const struct trial_kind GEMM_TRIAL = {lay_out, plan, generate, run};

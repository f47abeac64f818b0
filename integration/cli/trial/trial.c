#include "trial/trial.h"

#include <stdlib.h>

static const double BYTES_PER_GB = 1e9;
/* Several seconds of one core, for each pass over the case. */
static const double LONG_CPU_MULTIPLY_ADDS = 1e10;

struct label {
  char text[512];
};

static struct label label_of(const struct contender *contender) {
  struct label label;
  const char *name = contender->trial->gemm->name;
  if (same_word(contender->config, DEFAULT_CONFIG))
    snprintf(label.text, sizeof label.text, "%s", name);
  else
    snprintf(label.text, sizeof label.text, "%s with %s", name, contender->config);
  return label;
}

/* Raises *workspace_bytes to what the plan needs. */
static bool plan_contender(struct contender *contender, int64_t *workspace_bytes) {
  const struct host *host = contender->trial->host;
  const moegemm_gemm_desc desc = configured(&contender->trial->placement, contender->config);
  moegemm_gemm_info info = {.struct_size = sizeof info};
  moegemm_error error;
  int32_t count;
  if (host->api->query_gemm(host->context, &desc, &info, &error) ||
      host->api->rank_gemm_configs(host->context, &desc, 0, &contender->choice, &count, &error) ||
      host->api->plan_gemm(host->context, &desc, &contender->plan, &error)) {
    note("%s is refused: %s", label_of(contender).text, error.message);
    return false;
  }
  contender->standing = PLANNED;
  *workspace_bytes = larger(*workspace_bytes, info.workspace_bytes);
  return true;
}

static bool fits_in_memory(const struct trial *trial) {
  const double needed = needed_bytes(&trial->placement);
  const double available = (double)trial->host->device->available_bytes();
  if (needed > available)
    note("%s is too large: with its references it needs %.1f GB, and the %s has %.1f GB to spare",
         trial->gemm->name, needed / BYTES_PER_GB, on_gpu(trial->host) ? "GPU" : "host",
         available / BYTES_PER_GB);
  return needed <= available;
}

bool open_trial(struct trial *trial, const struct host *host, const struct gemm_case *gemm,
                const char *const *configs, int config_count) {
  *trial = (struct trial){
      .host = host,
      .gemm = gemm,
      .placement = place_case(gemm, host->options),
      .contenders = allocate_array(config_count, sizeof *trial->contenders),
      .contender_count = config_count,
  };
  int64_t workspace_bytes = 0;
  int planned = 0;
  for (int i = 0; i < config_count; i++) {
    trial->contenders[i] = (struct contender){
        .trial = trial,
        .config = configs[i],
        .choice = {.struct_size = sizeof(moegemm_config_info)},
        .errors = {NAN, NAN},
        .us = NAN,
    };
    planned += plan_contender(&trial->contenders[i], &workspace_bytes);
  }
  if (planned == 0 || !fits_in_memory(trial))
    return false;
  if (!on_gpu(host) && multiply_adds(&trial->placement) > LONG_CPU_MULTIPLY_ADDS)
    note("%s has %.1e multiply-adds, so expect minutes on the CPU", gemm->name,
         multiply_adds(&trial->placement));
  create_problem(&trial->problem, &trial->placement, host->device, workspace_bytes,
                 host->options->seed);
  return true;
}

void close_trial(struct trial *trial) {
  destroy_problem(&trial->problem);
  for (int i = 0; i < trial->contender_count; i++)
    trial->host->api->destroy_plan(trial->contenders[i].plan, NULL);
  free(trial->contenders);
  free_placement(&trial->placement);
}

void mark_wrong(struct contender *contender, const char *cause) {
  note("%s: %s", label_of(contender).text, cause);
  contender->standing = WRONG;
}

static bool run_once(const struct contender *contender, struct failure *failure) {
  const struct trial *trial = contender->trial;
  moegemm_error error;
  return trial->host->api->run_gemm(contender->plan, &trial->problem.args, &error) == MOEGEMM_OK ||
         FAIL(failure, "the run failed: %s", error.message);
}

static bool check_device_status(const struct problem *problem, struct failure *failure) {
  uint32_t status;
  problem->device->copy(&status, problem->args.device_status, sizeof status);
  return status == 0 || FAIL(failure, "the device status is %u on a valid expert index", status);
}

void check_contender(struct contender *contender) {
  const struct problem *problem = &contender->trial->problem;
  struct failure failure;
  reset_outputs(problem);
  const bool ran = run_once(contender, &failure);
  problem->device->finish(label_of(contender).text);
  if (ran &&
      check_result(problem, problem->output, fp64_reference(problem), &contender->errors,
                   &failure) &&
      check_device_status(problem, &failure))
    contender->standing = CORRECT;
  else
    mark_wrong(contender, failure.text);
}

bool check_contenders(struct trial *trial) {
  bool none_wrong = true;
  for (int i = 0; i < trial->contender_count; i++) {
    if (trial->contenders[i].standing == PLANNED)
      check_contender(&trial->contenders[i]);
    none_wrong &= trial->contenders[i].standing != WRONG;
  }
  return none_wrong;
}

static void run_or_die(const void *contender) {
  struct failure failure;
  if (!run_once(contender, &failure))
    die("%s: %s", label_of(contender).text, failure.text);
}

struct call contender_call(const struct contender *contender) {
  return (struct call){run_or_die, contender};
}

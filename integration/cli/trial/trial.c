#include "trial/trial.h"

#include <stdlib.h>

enum { FIXED_BYTES = 512 << 20 }; /* The buffer that flushes L2, graphs and cuBLASLt's code. */

static const double BYTES_PER_GB = 1e9;
/* Several seconds of one core, for each pass over the case. */
static const double LONG_CPU_MULTIPLY_ADDS = 1e10;

static bool plan_contender(struct contender *contender, const struct trial *trial,
                           const char *config) {
  *contender = (struct contender){.trial = trial, .config = config, .errors = {NAN, NAN}};
  snprintf(contender->label, sizeof contender->label,
           same_word(config, DEFAULT_CONFIG) ? "%s" : "%s with %s", trial->subject->name, config);
  for (int stages = 0; stages < MOEGEMM_MAX_STAGES; stages++)
    contender->prefixes[stages] = (struct prefix){contender, stages, NAN};
  struct failure failure;
  if (!trial->kind->plan(contender, &failure)) {
    note("%s is refused: %s", contender->label, failure.text);
    return false;
  }
  contender->standing = PLANNED;
  return true;
}

bool plan_trial(struct trial *trial, const struct host *host, const struct case_list *list,
                int index, const char *const *configs, int config_count) {
  *trial = (struct trial){
      .host = host,
      .subject = &list->cases[index],
      .kind = list->kind == LAYER_CASES ? &LAYER_TRIAL : &GEMM_TRIAL,
      .contenders = allocate_array(config_count, sizeof *trial->contenders),
      .contender_count = config_count,
  };
  trial->work = trial->kind->lay_out(trial);
  bool planned = false;
  for (int i = 0; i < config_count; i++)
    planned |= plan_contender(&trial->contenders[i], trial, configs[i]);
  return planned;
}

static bool fits_in_memory(const struct trial *trial, int64_t workspace_bytes) {
  const double needed = trial->work.needed_bytes + (double)(workspace_bytes + FIXED_BYTES);
  const double available = (double)trial->host->device->available_bytes();
  if (needed > available)
    note("%s is too large: with its references it needs %.1f GB, and the %s has %.1f GB to spare",
         trial->subject->name, needed / BYTES_PER_GB, on_gpu(trial->host) ? "GPU" : "host",
         available / BYTES_PER_GB);
  return needed <= available;
}

bool open_trial(struct trial *trial, const struct host *host, const struct case_list *list,
                int index, const char *const *configs, int config_count) {
  if (!plan_trial(trial, host, list, index, configs, config_count))
    return false;
  int64_t workspace_bytes = 0;
  for (int i = 0; i < config_count; i++)
    workspace_bytes = larger(workspace_bytes, trial->contenders[i].workspace_bytes);
  if (!fits_in_memory(trial, workspace_bytes))
    return false;
  if (!on_gpu(host) && trial->work.multiply_adds > LONG_CPU_MULTIPLY_ADDS)
    note("%s has %.1e multiply-adds, so expect minutes on the CPU", trial->subject->name,
         trial->work.multiply_adds);
  const struct contender *planned = trial->contenders;
  while (planned->standing == REFUSED)
    planned++;
  create_buffers(&trial->buffers, is_layer(trial) ? &trial->draw.ends : &trial->placement,
                 host->device, workspace_bytes);
  struct failure failure;
  const bool generated = trial->kind->generate(trial, planned, &failure);
  host->device->finish("the making of the data and the FP64 reference");
  if (!generated)
    note("%s: %s", trial->subject->name, failure.text);
  return generated;
}

void close_trial(struct trial *trial) {
  release_pool(&trial->buffers.pool);
  for (int i = 0; i < trial->contender_count; i++) {
    trial->host->api->destroy_plan(trial->contenders[i].plan, NULL);
    if (is_layer(trial))
      trial->host->api->destroy_layer_plan(trial->contenders[i].layer_plan, NULL);
  }
  free(trial->contenders);
  free(trial->placement.segments);
  free_draw(&trial->draw);
}

void mark_wrong(struct contender *contender, const char *cause) {
  note("%s: %s", contender->label, cause);
  contender->standing = WRONG;
}

static bool run_once(const struct prefix *prefix, struct failure *failure) {
  moegemm_error error;
  return prefix->contender->trial->kind->run(prefix, &error) == MOEGEMM_OK ||
         FAIL(failure, "the run failed: %s", error.message);
}

void check_contender(struct contender *contender) {
  const struct buffers *buffers = &contender->trial->buffers;
  struct failure failure;
  reset_outputs(buffers);
  const bool ran = run_once(&contender->prefixes[0], &failure);
  buffers->device->finish(contender->label);
  uint32_t status;
  buffers->device->copy(&status, buffers->device_status, sizeof status);
  if (ran &&
      check_result(buffers, output_of(buffers),
                   (in_one_launch(contender) ? one_launch_reference : fp64_reference)(buffers),
                   &contender->errors, &failure) &&
      (status == 0 || FAIL(&failure, "the device status is %u on valid routing", status)))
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

static void run_or_die(const void *subject) {
  const struct prefix *prefix = subject;
  struct failure failure;
  if (!run_once(prefix, &failure))
    die("%s: %s", prefix->contender->label, failure.text);
}

struct call prefix_call(struct prefix *prefix) {
  return (struct call){run_or_die, prefix, &prefix->us};
}

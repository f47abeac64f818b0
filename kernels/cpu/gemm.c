#include "kernels/cpu/family.h"

enum { LANES = 4 }; /* Independent sums, which the processor can overlap. */

typedef struct {
  const mg_gemm *gemm;
  int32_t run; /* So many elements along k have the same two scales. */
  double inputs[256];
  double weights[256];
} cpu_job;

/* Products are multiples of 2^-18 below 2^18, so FP64 adds a run exactly, in any order. */
static double dot(const cpu_job *job, const uint8_t *input, const uint8_t *weights,
                  int32_t length) {
  double sums[LANES] = {0};
  int32_t i = 0;
  for (; i + LANES <= length; i += LANES)
    for (int32_t lane = 0; lane < LANES; lane++)
      sums[lane] += job->inputs[input[i + lane]] * job->weights[weights[i + lane]];
  for (; i < length; i++)
    sums[0] += job->inputs[input[i]] * job->weights[weights[i]];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

static double multiply_run(const cpu_job *job, int32_t expert, int32_t row, int32_t col,
                           int32_t at) {
  const mg_gemm *gemm = job->gemm;
  const int32_t length = mg_min(job->run, gemm->k - at);
  const mg_type type = gemm->weight_type;
  const mg_element first = mg_weight_at(gemm, expert, col, at);
  uint8_t unpacked[MG_GROUP_K];
  const uint8_t *weights = unpacked;
  if (mg_is_packed(type))
    for (mg_element weight = first; weight.col < at + length; weight.col++)
      unpacked[weight.col - at] = mg_weight_code(type, weight);
  else
    weights = gemm->weights + ((int64_t)expert * gemm->n + col) * gemm->k + at;
  return (double)mg_scale_of(&gemm->input_scales, expert, row, at) *
         mg_weight_scale(type, first, &gemm->weight_scales) *
         dot(job, gemm->input + row * gemm->input_stride + at, weights, length);
}

static void multiply_row(const cpu_job *job, int32_t expert, int32_t row) {
  const mg_gemm *gemm = job->gemm;
  uint16_t *output = gemm->output + mg_output_row(gemm, expert, row) * gemm->output_stride;
  for (int32_t col = 0; col < gemm->n; col++) {
    double sum = 0;
    for (int32_t at = 0; at < gemm->k; at += job->run)
      sum += multiply_run(job, expert, row, col, at);
    output[col] = mg_round_to_16_bits(sum, gemm->output_type);
  }
}

static mg_cuda_result run(const mg_launch *launch, const mg_gemm *gemm, void *workspace,
                          void *stream) {
  (void)launch, (void)workspace, (void)stream;
  const int32_t own_group = mg_format_of(gemm->weight_type)->group;
  cpu_job job = {.gemm = gemm, .run = own_group ? own_group : MG_GROUP_K};
  while (gemm->input_scales.grouping.cols % job.run || gemm->weight_scales.grouping.cols % job.run)
    job.run /= 2;
  for (int bits = 0; bits < 256; bits++) {
    job.inputs[bits] = mg_code_value(gemm->input_type, (uint8_t)bits);
    job.weights[bits] = mg_code_value(gemm->weight_type, (uint8_t)bits);
  }

  for (int32_t cursor = 0; cursor < mg_cursor_end(&gemm->routing);) {
    const mg_segment segment = mg_next_segment(&gemm->routing, &cursor);
    if (segment.clamped && gemm->status)
      *gemm->status |= MG_STATUS_CLAMPED;
    for (int32_t row = segment.begin; row < segment.end; row++)
      multiply_row(&job, segment.expert, row);
  }
  return (mg_cuda_result){0};
}

static const char *find_misfit(const mg_problem *problem, const mg_profile *profile,
                               const mg_kernel *kernel) {
  (void)problem, (void)kernel;
  return profile->compute_capability ? "it runs on the CPU backend only" : NULL;
}

static void assess(const mg_problem *problem, const mg_profile *profile, mg_candidate *candidate) {
  (void)problem, (void)profile;
  candidate->launch.workers = 1;
}

const mg_family mg_cpu_family = {.last_resort = "the CPU backend has one kernel",
                                 .find_misfit = find_misfit,
                                 .list = mg_list_the_only_way,
                                 .assess = assess,
                                 .run = run};

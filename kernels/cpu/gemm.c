#include "kernels/cpu/family.h"

enum {
  LANES = 4,      /* Independent sums, which the processor can overlap. */
  BLOCK_ROWS = 16 /* That share the work of decoding a run of weights. */
};

typedef struct {
  const mg_gemm *gemm;
  int32_t run; /* So many elements along k have the same two scales. */
  double inputs[256];
  double weights[256];
} cpu_job;

typedef struct {
  int32_t length;
  double scale;
  double values[MG_GROUP_K];
} weight_run;

static void decode_run(const cpu_job *job, mg_element first, weight_run *run) {
  run->length = mg_min(job->run, first.shape.k - first.col);
  run->scale = mg_weight_scale(first, &job->gemm->weight_scales);
  for (int32_t i = 0; i < run->length; i++, first.col++)
    run->values[i] = job->weights[mg_weight_code(first)];
}

static double read_input(const cpu_job *job, int64_t index) {
  const mg_gemm *gemm = job->gemm;
  return mg_is_16_bit(gemm->input_type) ? mg_input_value(gemm, index)
                                        : job->inputs[gemm->input[index]];
}

/* Products of 8 bits are multiples of 2^-18 below 2^18, so FP64 adds a run exactly. */
static double dot(const cpu_job *job, int64_t first, const weight_run *run) {
  double sums[LANES] = {0};
  int32_t i = 0;
  for (; i + LANES <= run->length; i += LANES)
    for (int32_t lane = 0; lane < LANES; lane++)
      sums[lane] += read_input(job, first + i + lane) * run->values[i + lane];
  for (; i < run->length; i++)
    sums[0] += read_input(job, first + i) * run->values[i];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

static void multiply_column(const cpu_job *job, mg_segment block, int32_t col) {
  const mg_gemm *gemm = job->gemm;
  double sums[BLOCK_ROWS] = {0};
  weight_run run;
  for (int32_t at = 0; at < gemm->k; at += job->run) {
    decode_run(job, mg_weight_at(gemm, block.expert, col, at), &run);
    for (int32_t row = block.begin; row < block.end; row++)
      sums[row - block.begin] += (double)mg_input_scale(gemm, block.expert, row, at) * run.scale *
                                 dot(job, mg_input_start(gemm, row) + at, &run);
  }
  for (int32_t row = block.begin; row < block.end; row++)
    gemm->output[mg_output_row(gemm, block.expert, row) * gemm->output_stride + col] =
        mg_round_to_16_bits(sums[row - block.begin], gemm->output_type);
}

static void multiply_segment(const cpu_job *job, mg_segment segment) {
  for (mg_segment block = segment; block.begin < segment.end; block.begin = block.end) {
    block.end = mg_min(block.begin + BLOCK_ROWS, segment.end);
    for (int32_t col = 0; col < job->gemm->n; col++)
      multiply_column(job, block, col);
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
    multiply_segment(&job, segment);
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

const mg_family mg_cpu_family = {.name = "cpu",
                                 .last_resort = "the CPU backend has one kernel",
                                 .find_misfit = find_misfit,
                                 .list = mg_list_the_only_way,
                                 .assess = assess,
                                 .run = run};

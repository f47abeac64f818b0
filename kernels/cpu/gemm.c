#include "kernels/cpu/gemm.h"

enum { LANES = 4 }; /* Independent sums, which the processor can overlap. */

typedef struct {
  const mg_gemm *gemm;
  double e4m3[256];
} cpu_job;

/* Products are multiples of 2^-18 below 2^18, so FP64 adds a group exactly, in any order. */
static double dot(const cpu_job *job, const uint8_t *a, const uint8_t *b, int32_t length) {
  double sums[LANES] = {0};
  for (int32_t i = 0; i < length; i += LANES)
    for (int32_t lane = 0; lane < LANES; lane++)
      sums[lane] += job->e4m3[a[i + lane]] * job->e4m3[b[i + lane]];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

static void multiply_row(const cpu_job *job, int32_t expert, int32_t row) {
  const mg_gemm *gemm = job->gemm;
  const uint8_t *input = gemm->input + row * gemm->input_stride;
  uint16_t *output = gemm->output + mg_output_row(gemm, expert, row) * gemm->output_stride;
  for (int32_t col = 0; col < gemm->n; col++) {
    const uint8_t *weights = gemm->weights + ((int64_t)expert * gemm->n + col) * gemm->k;
    double sum = 0;
    for (int32_t at = 0; at < gemm->k; at += MG_GROUP_K) {
      const int32_t group = at / MG_GROUP_K;
      const double scale = (double)*mg_scale_at(&gemm->input_scales, expert, row, group) *
                           *mg_scale_at(&gemm->weight_scales, expert, col / MG_BLOCK_N, group);
      sum += scale * dot(job, input + at, weights + at, mg_min(MG_GROUP_K, gemm->k - at));
    }
    output[col] = mg_round_to_16_bits(sum, gemm->output_type);
  }
}

static void multiply_segments(const cpu_job *job) {
  const mg_gemm *gemm = job->gemm;
  for (int32_t expert = 0; expert < gemm->routing.experts; expert++) {
    const mg_segment segment = mg_expert_segment(&gemm->routing, expert);
    if (segment.clamped && gemm->status)
      *gemm->status |= MG_STATUS_CLAMPED;
    for (int32_t row = segment.begin; row < segment.end; row++)
      multiply_row(job, expert, row);
  }
}

void mg_cpu_gemm(const mg_gemm *gemm) {
  cpu_job job = {.gemm = gemm};
  for (int bits = 0; bits < 256; bits++)
    job.e4m3[bits] = mg_e4m3_value((uint8_t)bits);

  if (gemm->routing.layout != MG_ROW_IDS) {
    multiply_segments(&job);
    return;
  }
  for (int32_t row = 0; row < gemm->routing.rows; row++)
    if (mg_row_is_owned(&gemm->routing, row))
      multiply_row(&job, gemm->routing.index[row], row);
}

/* The buffers of one case on a device: Gaussian operands, and the answer in FP64. */
#ifndef CLI_TRIAL_PROBLEM_H
#define CLI_TRIAL_PROBLEM_H

#include "device/pool.h"
#include "jobs/compare.h"
#include "jobs/tensor.h"
#include "trial/placement.h"

struct problem {
  const struct placement *placement; /* Borrowed. */
  const struct device *device;
  struct pool pool;
  struct tensor input, weights;
  const int32_t *slots;
  struct row_error *row_errors; /* Scratch for comparisons. */
  moegemm_gemm_args args;       /* Ready for run_gemm. */
  struct result output, fp64;
};

/* A generous estimate of the memory that a case takes, with its references and its timing. */
double needed_bytes(const struct placement *placement);

void create_problem(struct problem *problem, const struct placement *placement,
                    const struct device *device, int64_t workspace_bytes, int64_t seed);
void destroy_problem(struct problem *problem);

/* Dirties the output and the workspace, so that no run can profit from an earlier one. */
void reset_outputs(const struct problem *problem);

#endif

/* The operands of one grouped GEMM on a device, and their product in FP64. */
#ifndef CLI_TRIAL_PROBLEM_H
#define CLI_TRIAL_PROBLEM_H

#include "reference/tensor.h"
#include "trial/buffers.h"

struct problem {
  const struct placement *placement; /* Borrowed. */
  const struct device *device;
  struct tensor input, weights;
};

/* A generous estimate of the memory that a GEMM takes, with its references. */
double needed_bytes(const struct placement *placement);

/* An input of `rows` rows in that GEMM's format. All that can be NaN is. */
struct tensor allocate_input(struct pool *pool, const struct placement *gemm, int64_t rows);
/* Allocates job.tensor, and fills it. */
struct tensor generate_tensor(struct pool *pool, struct generate_job job);
struct tensor generate_input(struct buffers *buffers, int64_t seed); /* Of their placement. */
/* Gaussian, and such that inputs of deviation 1 give outputs of deviation `gain`. */
struct tensor generate_weights(struct pool *pool, const struct placement *gemm, uint64_t key,
                               float gain);

/* Gaussian operands for the GEMM whose output is in `buffers`. */
struct problem generate_problem(struct buffers *buffers, int64_t seed);

struct result multiply_in_fp64(const struct problem *problem, struct pool *pool);

#endif

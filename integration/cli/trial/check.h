/* Judges a result against a reference. */
#ifndef CLI_TRIAL_CHECK_H
#define CLI_TRIAL_CHECK_H

#include "trial/buffers.h"

struct reference {
  const char *name;
  struct result result;
  double tolerance; /* Of a GEMM's relative L2 error. A layer has its own, unless */
  bool one_launch;  /* it runs in one launch. */
};

/* Relative L2 errors. They are infinite or NaN where a value is not finite. */
struct errors {
  double overall, worst_row;
};

struct reference fp64_reference(const struct buffers *buffers);
struct reference one_launch_reference(const struct buffers *buffers);
struct reference cublaslt_reference(struct result result);

/* Passes if the result is within tolerance, as a whole and in every row, and no row without an
 * owner was written. A failure names the column, and the token or the expert and its row. */
bool check_result(const struct buffers *buffers, struct result actual, struct reference reference,
                  struct errors *errors, struct failure *failure);

#endif

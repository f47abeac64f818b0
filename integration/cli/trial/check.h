/* Judges a result against a reference. */
#ifndef CLI_TRIAL_CHECK_H
#define CLI_TRIAL_CHECK_H

#include "trial/problem.h"

struct reference {
  const char *name;
  struct result result;
  double tolerance; /* Of the relative L2 error. */
};

/* Relative L2 errors. They are infinite or NaN where a value is not finite. */
struct errors {
  double overall, worst_row;
};

struct reference fp64_reference(const struct problem *problem);
struct reference cublaslt_reference(struct result result);

/* Passes if the result is within tolerance, as a whole and in every row, and no row without an
 * owner was written. A failure names the expert, the row and the column. */
bool check_result(const struct problem *problem, struct result actual, struct reference reference,
                  struct errors *errors, struct failure *failure);

#endif

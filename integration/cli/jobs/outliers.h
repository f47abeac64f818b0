/* MXFP4 groups whose exponents lie too far below the rest of their row to be folded into E4M3.
 *
 * They add next to nothing to an ordinary token's sums, so a kernel could lose them unnoticed. Some
 * tokens are therefore probes: zero elsewhere, and as much larger in those columns as the weights
 * are smaller. A probe's whole output comes from the outliers. */
#ifndef CLI_JOBS_OUTLIERS_H
#define CLI_JOBS_OUTLIERS_H

#include "reference/numbers.h"

#define OUTLIER_FACTOR 0x1p16f

enum { PROBE_PERIOD = 8 }; /* In tokens. */

struct outliers {
  int64_t period; /* In groups along k. With 0 there are none. */
  bool of_input;  /* Otherwise of weights. */
};

/* What a value is multiplied by. Periods start at the second group and the second token, so that
 * ordinary ones always exist. */
PORTABLE float outlier_gain(struct outliers outliers, int64_t row, int64_t col) {
  if (outliers.period == 0 || (outliers.of_input && row % PROBE_PERIOD != 1))
    return 1;
  const bool outlying = col / MXFP4_GROUP % outliers.period == 1;
  if (outliers.of_input)
    return outlying ? OUTLIER_FACTOR : 0;
  return outlying ? 1 / OUTLIER_FACTOR : 1;
}

#endif

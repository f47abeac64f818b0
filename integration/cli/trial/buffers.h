/* What every case has on a device: the memory that a run writes, and the answer in FP64. */
#ifndef CLI_TRIAL_BUFFERS_H
#define CLI_TRIAL_BUFFERS_H

#include "device/pool.h"
#include "layer/draw.h"

enum { POISON_BYTE = 0xff }; /* NaN in every floating type, and -1 as an integer. */

struct buffers {
  const struct placement *placement; /* Of the output's rows. Borrowed. */
  const struct device *device;
  struct pool pool; /* Holds the case's operands too. */
  const int32_t *slots;
  struct row_error *row_errors; /* Scratch for comparisons. */
  void *output;
  void *workspace;
  int64_t workspace_bytes;
  uint32_t *device_status;
  struct result fp64; /* Set by whoever makes the operands. */

  const struct draw *draw;        /* Of a layer, or NULL. Borrowed. */
  struct result unquantized_fp64; /* If a contender runs in one launch. */
};

void create_buffers(struct buffers *buffers, const struct placement *placement,
                    const struct device *device, int64_t workspace_bytes);

static inline struct result output_of(const struct buffers *buffers) {
  return (struct result){buffers->output, buffers->placement->desc.output_type, .by_slot = false};
}

/* Dirties the output and the workspace, so that no run can profit from an earlier one. */
void reset_outputs(const struct buffers *buffers);

#endif

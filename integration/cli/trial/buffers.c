#include "trial/buffers.h"

void create_buffers(struct buffers *buffers, const struct placement *placement,
                    const struct device *device, int64_t workspace_bytes) {
  *buffers = (struct buffers){.placement = placement,
                              .device = device,
                              .pool = {.device = device},
                              .workspace_bytes = workspace_bytes};
  struct pool *pool = &buffers->pool;
  const int64_t rows = placement->buffer_rows;
  buffers->slots = pool_move(pool, make_slots(placement), rows, sizeof(int32_t));
  buffers->row_errors = pool_allocate(pool, rows, sizeof *buffers->row_errors);
  buffers->output = pool_allocate(pool, rows * placement->desc.n, sizeof(uint16_t));
  buffers->workspace = pool_allocate(pool, workspace_bytes, 1);
  buffers->device_status = pool_allocate(pool, 1, sizeof *buffers->device_status);
}

void reset_outputs(const struct buffers *buffers) {
  const int64_t values = buffers->placement->buffer_rows * buffers->placement->desc.n;
  buffers->device->fill(buffers->output, UNWRITTEN_BYTE, (size_t)values * sizeof(uint16_t));
  buffers->device->fill(buffers->workspace, POISON_BYTE, (size_t)buffers->workspace_bytes);
  buffers->device->fill(buffers->device_status, 0, sizeof *buffers->device_status);
}

#include "kernels/sm90/workspace.h"

#include "kernels/arena.h"
#include "kernels/sm90/family.h"

mg_workspace mg_sm90_workspace(const mg_launch *launch) {
  const mg_config *config = &launch->config;
  const mg_kernel *kernel = &mg_kernels[config->kernel];
  const int32_t ctas = launch->workers * config->cluster;
  const bool splits = config->split != 1;
  const int32_t height = mg_kernel_height(kernel, launch->capacity.rows);

  mg_workspace workspace = {.counters = splits ? 1 + ctas : config->queue,
                            .partial_floats = splits ? kernel->tile_n * height : 0};
  workspace.table =
      mg_append_table(&workspace.bytes, &launch->capacity, mg_resident_segments(kernel->tall));
  if (workspace.counters || workspace.table.segments)
    workspace.latches_offset =
        mg_append_part(&workspace.bytes, 1, MG_KEPT_LINE_STRIDE + 2 * sizeof(uint64_t));
  workspace.counters_offset = mg_append_part(&workspace.bytes, workspace.counters, sizeof(int32_t));
  workspace.partials_offset =
      mg_append_part(&workspace.bytes, (int64_t)2 * ctas * workspace.partial_floats, sizeof(float));
  return workspace;
}

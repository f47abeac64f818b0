#include "kernels/sm90/workspace.h"

#include "kernels/arena.h"
#include "kernels/sm90/family.h"

static int32_t table_segments(const mg_kernel *kernel, const mg_routing *capacity) {
  if (capacity->layout == MG_ROW_IDS)
    return mg_min(capacity->rows, MG_WINDOW_ROWS);
  return capacity->experts > mg_resident_segments(kernel->tall) ? capacity->experts : 0;
}

mg_workspace mg_sm90_workspace(const mg_launch *launch) {
  const mg_config *config = &launch->config;
  const mg_kernel *kernel = &mg_kernels[config->kernel];
  const int32_t ctas = launch->workers * config->cluster;
  const bool splits = config->split != 1;
  const int32_t height = mg_kernel_height(kernel, launch->capacity.rows);

  mg_workspace workspace = {.counters = splits ? 1 + ctas : config->queue,
                            .segments = table_segments(kernel, &launch->capacity),
                            .partial_floats = splits ? kernel->tile_n * height : 0};
  if (workspace.counters || workspace.segments)
    workspace.latches_offset =
        mg_append_part(&workspace.bytes, 1, MG_KEPT_LINE_STRIDE + 2 * sizeof(uint64_t));
  workspace.counters_offset = mg_append_part(&workspace.bytes, workspace.counters, sizeof(int32_t));
  if (workspace.segments) {
    workspace.count_offset = mg_append_part(&workspace.bytes, 1, sizeof(int32_t));
    workspace.segments_offset =
        mg_append_part(&workspace.bytes, workspace.segments, sizeof(mg_segment));
    workspace.tiles_before_offset =
        mg_append_part(&workspace.bytes, workspace.segments + 1, sizeof(int32_t));
  }
  workspace.partials_offset =
      mg_append_part(&workspace.bytes, (int64_t)2 * ctas * workspace.partial_floats, sizeof(float));
  return workspace;
}

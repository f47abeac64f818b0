#include "trial/placement.h"

#include <stdlib.h>

#include "reference/numbers.h"

enum { USUAL_MASKED_CAPACITY = 256, NO_EXPERT = -1 };

static bool is_aligned(moegemm_layout layout) {
  return layout == MOEGEMM_LAYOUT_ROW_IDS || layout == MOEGEMM_LAYOUT_PREFIX_SUMS;
}

static int64_t masked_capacity(const struct gemm_case *gemm) {
  int64_t capacity = USUAL_MASKED_CAPACITY;
  for (int64_t expert = 0; expert < gemm->experts; expert++)
    capacity = larger(capacity, gemm->rows_per_expert[expert]);
  return capacity;
}

struct placement place_rows(const struct gemm_case *gemm, int64_t alignment,
                            const struct operand_format *format, moegemm_type output_type) {
  const bool masked = gemm->layout == MOEGEMM_LAYOUT_MASKED;
  const int64_t capacity = masked_capacity(gemm);
  if (!is_aligned(gemm->layout))
    alignment = 1;
  struct placement placement = {.format = *format,
                                .segments = allocate_array(gemm->experts, sizeof(struct segment))};

  int64_t row = 0;
  for (int64_t expert = 0; expert < gemm->experts; expert++) {
    const int64_t rows = gemm->rows_per_expert[expert];
    if (rows > 0)
      placement.segments[placement.segment_count++] =
          (struct segment){expert, rows, row, placement.slot_count};
    row += masked ? capacity : round_up(rows, alignment);
    placement.slot_count += round_up(rows, SLOT_ALIGNMENT);
    placement.owned_rows += rows;
  }
  /* A case without rows still gets a buffer that it must not touch. */
  row = larger(row, alignment);
  placement.buffer_rows = row + GUARD_ROWS;
  placement.desc = (moegemm_gemm_desc){
      .struct_size = sizeof placement.desc,
      .experts = gemm->experts,
      .n = gemm->n,
      .k = gemm->k,
      .max_rows = masked ? capacity : row,
      .expected_rows = placement.owned_rows,
      .layout = gemm->layout,
      .alignment = is_aligned(gemm->layout) ? (int32_t)alignment : 0,
      .output_type = output_type,
  };
  describe_gemm_format(format, &placement.desc);
  return placement;
}

struct placement place_case(const struct gemm_case *gemm, const struct options *options) {
  struct placement placement =
      place_rows(gemm, alignment_of(options), &options->operands, options->output_type);
  placement.desc.batch_invariant = options->batch_invariant;
  return placement;
}

void free_placement(struct placement *placement) {
  free(placement->segments);
  placement->segments = NULL;
}

moegemm_gemm_desc configured(const struct placement *placement, const char *config) {
  moegemm_gemm_desc desc = placement->desc;
  desc.config = same_word(config, DEFAULT_CONFIG) ? NULL : config;
  return desc;
}

int32_t *filled_array(int64_t length, int32_t value) {
  int32_t *array = allocate_array(length, sizeof *array);
  for (int64_t i = 0; i < length; i++)
    array[i] = value;
  return array;
}

static int32_t *make_row_ids(const struct placement *placement) {
  int32_t *ids = filled_array(placement->desc.max_rows, NO_EXPERT);
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const struct segment *segment = &placement->segments[i];
    for (int64_t row = 0; row < segment->rows; row++)
      ids[segment->first_row + row] = (int32_t)segment->expert;
  }
  return ids;
}

/* Each expert's rows, after `leading_zeros` entries. */
static int32_t *make_counts(const struct placement *placement, int64_t leading_zeros) {
  int32_t *counts = filled_array(leading_zeros + placement->desc.experts, 0);
  for (int64_t i = 0; i < placement->segment_count; i++)
    counts[leading_zeros + placement->segments[i].expert] = (int32_t)placement->segments[i].rows;
  return counts;
}

static int32_t *counts_to_ends(int32_t *counts, int64_t length, int64_t alignment) {
  for (int64_t i = 1; i < length; i++)
    counts[i] += (int32_t)round_up(counts[i - 1], alignment);
  return counts;
}

int32_t *make_expert_index(const struct placement *placement, int64_t *length) {
  const moegemm_gemm_desc *desc = &placement->desc;
  switch (desc->layout) {
  case MOEGEMM_LAYOUT_OFFSETS:
    *length = desc->experts + 1;
    return counts_to_ends(make_counts(placement, 1), *length, 1);
  case MOEGEMM_LAYOUT_ROW_IDS:
    *length = desc->max_rows;
    return make_row_ids(placement);
  case MOEGEMM_LAYOUT_PREFIX_SUMS:
    *length = desc->experts;
    return counts_to_ends(make_counts(placement, 0), *length, desc->alignment);
  default:
    *length = desc->experts;
    return make_counts(placement, 0);
  }
}

int32_t *make_slots(const struct placement *placement) {
  int32_t *slots = filled_array(placement->buffer_rows, NO_SLOT);
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const struct segment *segment = &placement->segments[i];
    for (int64_t row = 0; row < segment->rows; row++)
      slots[segment->first_row + row] = (int32_t)(segment->first_slot + row);
  }
  return slots;
}

double multiply_adds(const struct placement *placement) {
  return (double)placement->owned_rows * (double)(placement->desc.n * placement->desc.k);
}

double live_weight_bytes(const struct placement *placement) {
  const bool mxfp4 = placement->format.weight_type == MOEGEMM_TYPE_MXFP4;
  return (double)(placement->segment_count * placement->desc.n * placement->desc.k) *
         (mxfp4 ? 0.5 + 1.0 / (double)MXFP4_GROUP : 1);
}

double essential_bytes(const struct placement *placement) {
  const double row_bytes = (double)placement->desc.k + (double)placement->desc.n * sizeof(uint16_t);
  return live_weight_bytes(placement) + (double)placement->owned_rows * row_bytes;
}

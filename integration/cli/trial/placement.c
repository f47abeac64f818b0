#include "trial/placement.h"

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
      .input_type = format->input_type,
      .output_type = output_type,
  };
  DESCRIBE_FORMAT(format, &placement.desc);
  return placement;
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

int32_t *make_expert_index(const struct placement *placement, int64_t *length) {
  const moegemm_gemm_desc *desc = &placement->desc;
  const bool row_ids = desc->layout == MOEGEMM_LAYOUT_ROW_IDS;
  const bool offsets = desc->layout == MOEGEMM_LAYOUT_OFFSETS; /* They begin with a zero. */
  *length = row_ids ? desc->max_rows : offsets + desc->experts;
  int32_t *index = filled_array(*length, row_ids ? NO_EXPERT : 0);
  for (int64_t i = 0; i < placement->segment_count; i++) {
    const struct segment *segment = &placement->segments[i];
    for (int64_t row = 0; row_ids && row < segment->rows; row++)
      index[segment->first_row + row] = (int32_t)segment->expert;
    if (!row_ids)
      index[offsets + segment->expert] = (int32_t)segment->rows;
  }
  if (offsets || desc->layout == MOEGEMM_LAYOUT_PREFIX_SUMS) /* From counts to ends. */
    for (int64_t i = 1; i < *length; i++)
      index[i] += (int32_t)round_up(index[i - 1], offsets ? 1 : desc->alignment);
  return index;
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
  const struct operand_format *format = &placement->format;
  const int64_t k = placement->desc.k;
  int64_t row_bits = k * code_bits(format->weight_type);
  if (has_4_bits(format->weight_type) || has_fixed_scales(format))
    row_bits += divide_up(k, format->weight_block_k > 0 ? format->weight_block_k : k) *
                (code_bits(format->weight_scale_type) + (format->weights == UINT4 ? 4 : 0));
  return (double)(placement->segment_count * placement->desc.n) * (double)row_bits / 8;
}

double essential_bytes(const struct placement *placement) {
  const moegemm_gemm_desc *desc = &placement->desc;
  const int64_t row_bytes = desc->k * (int64_t)type_bytes(desc->input_type) + desc->n * 2;
  return live_weight_bytes(placement) + (double)(placement->owned_rows * row_bytes);
}

#include "tests/support/fixture.h"

#include "tests/support/random.h"

#include <math.h>
#include <stdlib.h>

enum { SPARE_ROWS = 3, BUFFERS = 8 };

static int32_t ceil_div(int32_t a, int32_t b) {
  return (a + b - 1) / b;
}
static bool is_masked(const fixture *f) {
  return f->spec.layout == MOEGEMM_LAYOUT_MASKED;
}

static bool is_per_tensor(const fixture *f) {
  return f->spec.format.input_group == MOEGEMM_PER_TENSOR;
}

/* ---- Buffers ---- */

typedef struct {
  buffer all[BUFFERS];
} buffer_list;

static buffer_list buffers_of(const fixture *f) {
  return (buffer_list){{f->index, f->input, f->input_scales, f->weights, f->weight_scales,
                        f->output, f->workspace, f->status}};
}

void fixture_upload(fixture *f) {
  memset(f->output.host, POISON, f->output.bytes);
  memset(f->status.host, 0, f->status.bytes);
  const buffer_list buffers = buffers_of(f);
  buffers_upload(buffers.all, BUFFERS);
}

void fixture_download(fixture *f) {
  buffer_fetch(&f->output);
  buffer_fetch(&f->status);
  const buffer_list buffers = buffers_of(f);
  buffers_check_guards(buffers.all, BUFFERS);
}

/* ---- Scales ---- */

/* Returns where [0][0][0] lies on the backend. */
static const void *lay_out_scales(const fixture *f, moegemm_type type, int64_t slabs, int64_t rows,
                                  int64_t cols, buffer *b, moegemm_strides *strides) {
  const moegemm_strides orders[SCALE_ORDERS] = {
      [ROW_MAJOR] = {rows * cols, cols, 1},
      [COLUMN_MAJOR] = {rows * cols, 1, rows},
      [PADDED] = {rows * (2 * cols + 1) + 5, 2 * cols + 1, 2},
      [REVERSED] = {-rows * cols, -cols, -1}};
  const size_t bytes = type_bytes(scale_type(type));
  *strides = orders[f->spec.scales];
  *b = buffer_create(f->spec.backend, slabs * llabs(strides->expert), bytes);
  if (!cols)
    return NULL;
  return (char *)b->twin + (f->spec.scales == REVERSED ? b->bytes - bytes : 0);
}

static void *scale_at(const buffer *b, moegemm_type type, const void *origin,
                      moegemm_strides strides, int32_t slab, int32_t row, int32_t col) {
  return (char *)b->host + ((const char *)origin - (const char *)b->twin) +
         (slab * strides.expert + row * strides.row + col * strides.col) *
             (int64_t)type_bytes(scale_type(type));
}

void *fixture_input_scale(const fixture *f, int32_t row, int32_t group) {
  row = is_per_tensor(f) ? 0 : row;
  return scale_at(&f->input_scales, f->spec.format.input_scale_type, f->args.input_scales,
                  f->args.input_scale_strides, row / f->spec.rows, row % f->spec.rows, group);
}

void *fixture_weight_scale(const fixture *f, int32_t expert, int32_t block, int32_t group) {
  return scale_at(&f->weight_scales, f->spec.format.weight_scale_type, f->args.weight_scales,
                  f->args.weight_scale_strides, expert, block, group);
}

moegemm_type fixture_input_type(const fixture *f) {
  const format *of = &f->spec.format;
  return of->input_type ? of->input_type : operand_type(of->weight_type);
}

size_t fixture_row_bytes(const fixture *f) {
  return (size_t)f->spec.k * type_bytes(fixture_input_type(f));
}

uint8_t *fixture_input(const fixture *f, int32_t row) {
  return (uint8_t *)f->input.host +
         (size_t)(row * f->args.input_row_stride) * type_bytes(fixture_input_type(f));
}

uint16_t *fixture_output(const fixture *f, int32_t row) {
  return (uint16_t *)f->output.host + row * f->args.output_row_stride;
}

/* ---- Routing ---- */

static int32_t align_up(const fixture_spec *spec, int32_t row) {
  const bool pads = spec->layout != MOEGEMM_LAYOUT_OFFSETS;
  return pads ? ceil_div(row, spec->alignment) * spec->alignment : row;
}

static int32_t rows_needed(const fixture_spec *spec) {
  int32_t rows = 0;
  for (int32_t e = 0; e < spec->experts; e++)
    if (spec->layout != MOEGEMM_LAYOUT_MASKED)
      rows = align_up(spec, rows) + spec->counts[e];
    else if (spec->counts[e] > rows)
      rows = spec->counts[e];
  return rows;
}

void fixture_route(fixture *f, const int32_t *counts) {
  int32_t *index = f->index.host;
  memset(f->owners, -1, (size_t)f->total_rows * sizeof *f->owners);
  if (f->spec.layout == MOEGEMM_LAYOUT_OFFSETS)
    *index++ = 0;
  for (int32_t e = 0, end = 0; e < f->spec.experts; e++) {
    const int32_t begin = is_masked(f) ? e * f->spec.rows : align_up(&f->spec, end);
    end = begin + counts[e];
    for (int32_t row = begin; row < end; row++)
      f->owners[row] = e;
    if (f->spec.layout != MOEGEMM_LAYOUT_ROW_IDS)
      index[e] = is_masked(f) ? counts[e] : end;
  }
  if (f->spec.layout == MOEGEMM_LAYOUT_ROW_IDS)
    memcpy(index, f->owners, f->index.bytes);
}

void fixture_spoil_unowned_rows(fixture *f) {
  for (int32_t row = 0; row < f->total_rows; row++)
    if (f->owners[row] < 0) {
      memset(fixture_input(f, row), POISON, fixture_row_bytes(f));
      for (int32_t group = 0; group < f->groups && !is_per_tensor(f); group++)
        put_number(fixture_input_scale(f, row, group), scale_type(f->spec.format.input_scale_type),
                   0, row % 2 ? NAN : INFINITY);
    }
}

/* ---- Making and running ---- */

/* Any INT8. For E4M3, mostly the large magnitudes that quantized data has, and never NaN. */
static void fill_values(const fixture *f, uint8_t *values, size_t count, uint64_t *state) {
  const bool integers = f->spec.format.weight_type == MOEGEMM_TYPE_INT8;
  for (size_t i = 0; i < count; i++) {
    const uint64_t bits = random_bits(state);
    const uint8_t value = (uint8_t)(bits >> 8 & 15 ? bits | 0x60 : bits);
    values[i] = integers ? (uint8_t)bits : (value & 0x7F) == 0x7F ? value - 1 : value;
  }
}

static void fill_scale(const fixture *f, void *scale, moegemm_type type, uint64_t *state) {
  const int32_t spread = f->spec.scale_spread + 2;
  const double digits = random_int(state, 1000, 1999);
  put_number(scale, scale_type(type), 0,
             ldexp(digits, random_int(state, 0, spread) - spread / 2 - 20));
}

static void fill_weights(fixture *f, const moegemm_gemm_info *info, uint64_t *state) {
  const fixture_spec *spec = &f->spec;
  if (is_packed(spec->format.weight_type)) {
    f->source = checkpoint_create(spec->backend, spec->format, spec->experts, spec->n, spec->k,
                                  124 - spec->exponent_spread, spec->exponent_spread, state);
    checkpoint_pack(&f->source, &f->weights);
    return;
  }
  fill_values(f, f->weights.host, f->weights.bytes, state);
  for (int32_t group = 0; group < info->weight_scale_cols; group++)
    for (int32_t e = 0; e < spec->experts; e++)
      for (int32_t block = 0; block < info->weight_scale_rows; block++)
        fill_scale(f, fixture_weight_scale(f, e, block, group), spec->format.weight_scale_type,
                   state);
}

static void fill_input(const fixture *f, int32_t row, uint64_t *state) {
  const moegemm_type type = f->spec.format.input_type;
  if (!type)
    fill_values(f, fixture_input(f, row), (size_t)f->spec.k, state);
  for (int32_t i = 0; type && i < f->spec.k; i++)
    put_number(fixture_input(f, row), type, i, random_int(state, -9999, 9999) / 1e4);
}

static void fill_operands(fixture *f, const moegemm_gemm_info *info) {
  uint64_t state = f->spec.seed;
  fill_weights(f, info, &state);
  for (int32_t row = 0; row < f->total_rows; row++) {
    fill_input(f, row, &state);
    for (int32_t group = 0; group < f->groups; group++)
      fill_scale(f, fixture_input_scale(f, row, group), f->spec.format.input_scale_type, &state);
  }
  if (f->spec.one_sign) {
    drop_signs(&f->input, fixture_input_type(f));
    drop_weight_signs(&f->weights, f->spec.format.weight_type, &f->source);
  }
}

static fixture_spec with_defaults(fixture_spec spec) {
  spec.alignment = spec.alignment ? spec.alignment : 1;
  spec.rows = spec.rows ? spec.rows : rows_needed(&spec) + SPARE_ROWS;
  return spec;
}

static moegemm_gemm_desc describe(const fixture_spec *spec) {
  moegemm_gemm_desc desc = {.struct_size = sizeof desc,
                            .experts = spec->experts,
                            .n = spec->n,
                            .k = spec->k,
                            .max_rows = spec->rows + spec->headroom,
                            .expected_rows = spec->expected_rows,
                            .layout = spec->layout,
                            .alignment = spec->alignment,
                            .output_type = spec->output_type,
                            .batch_invariant = spec->batch_invariant,
                            .config = spec->config};
  SET_FORMAT(desc, spec->format);
  return desc;
}

moegemm_gemm_info fixture_on_hopper(fixture_spec spec) {
  spec = with_defaults(spec);
  const moegemm_gemm_desc desc = describe(&spec);
  moegemm_gemm_info info = {.struct_size = sizeof info};
  api()->query_gemm(hopper_context(spec.backend, spec.sm_limit), &desc, &info, NULL);
  return info;
}

static moegemm_gemm_info make_plan(fixture *f) {
  const fixture_spec *spec = &f->spec;
  moegemm_gemm_info info = {.struct_size = sizeof info};
  f->desc = describe(spec);
  EXPECT_OK(
      api()->query_gemm(hopper_context(spec->backend, spec->sm_limit), &f->desc, &info, &error));
  const moegemm_context *context = shared_context(spec->backend, spec->sm_limit);
  if (spec->backend == MOEGEMM_BACKEND_CPU || api()->query_gemm(context, &f->desc, &info, NULL))
    f->desc.config = NULL;
  EXPECT_OK(api()->query_gemm(context, &f->desc, &info, &error));
  EXPECT_OK(api()->plan_gemm(context, &f->desc, &f->plan, &error));
  return info;
}

static void make_buffers(fixture *f, const moegemm_gemm_info *info) {
  const fixture_spec *spec = &f->spec;
  moegemm_gemm_args *args = &f->args;
  *args = (moegemm_gemm_args){.struct_size = sizeof *args,
                              .rows = spec->rows,
                              .input_row_stride = spec->k + spec->row_padding,
                              .output_row_stride = spec->n + spec->row_padding,
                              .workspace_bytes = info->workspace_bytes};
  f->index = buffer_create(f->spec.backend,
                           spec->layout == MOEGEMM_LAYOUT_ROW_IDS ? spec->rows : info->index_length,
                           sizeof(int32_t));
  f->input = buffer_create(f->spec.backend, f->total_rows * args->input_row_stride,
                           type_bytes(fixture_input_type(f)));
  f->weights = buffer_create(f->spec.backend, spec->experts * info->weight_bytes, 1);
  f->output =
      buffer_create(f->spec.backend, f->total_rows * args->output_row_stride, sizeof(uint16_t));
  f->workspace = buffer_create_scratch(f->spec.backend, info->workspace_bytes);
  f->status = buffer_create(f->spec.backend, 1, sizeof(uint32_t));
  args->input_scales = lay_out_scales(
      f, spec->format.input_scale_type, is_per_tensor(f) ? 1 : f->total_rows / spec->rows,
      is_per_tensor(f) ? 1 : spec->rows, f->groups, &f->input_scales, &args->input_scale_strides);
  args->weight_scales =
      lay_out_scales(f, spec->format.weight_scale_type, spec->experts, info->weight_scale_rows,
                     info->weight_scale_cols, &f->weight_scales, &args->weight_scale_strides);
  args->expert_index = f->index.twin;
  args->input = f->input.twin;
  args->weights = f->weights.twin;
  args->output = f->output.twin;
  args->workspace = f->workspace.twin;
  args->device_status = f->status.twin;
}

fixture *fixture_create(fixture_spec spec) {
  spec = with_defaults(spec);
  fixture *f = backend_alloc(MOEGEMM_BACKEND_CPU, sizeof *f);
  *f = (fixture){.spec = spec};
  f->total_rows = is_masked(f) ? spec.experts * spec.rows : spec.rows;
  f->owners = backend_alloc(MOEGEMM_BACKEND_CPU, (size_t)f->total_rows * sizeof *f->owners);
  const moegemm_gemm_info info = make_plan(f);
  memcpy(f->kernel, info.kernel, sizeof f->kernel);
  f->groups = (int32_t)info.input_scale_cols;
  make_buffers(f, &info);
  fill_operands(f, &info);
  fixture_route(f, spec.counts);
  return f;
}

void fixture_destroy(fixture *f) {
  buffer_list buffers = buffers_of(f);
  for (int i = 0; i < BUFFERS; i++)
    buffer_destroy(&buffers.all[i]);
  if (f->source.experts)
    checkpoint_destroy(&f->source);
  EXPECT_OK(api()->destroy_plan(f->plan, &error));
  free(f->owners);
  free(f);
}

void fixture_run(fixture *f) {
  fixture_upload(f);
  EXPECT_OK(api()->run_gemm(f->plan, &f->args, &error));
  fixture_download(f);
}

void check_gemm(fixture_spec spec) {
  fixture *f = fixture_create(spec);
  fixture_spoil_unowned_rows(f);
  fixture_run(f);
  fixture_check(f);
  fixture_destroy(f);
}

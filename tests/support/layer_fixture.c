#include "tests/support/layer_fixture.h"

#include "tests/support/random.h"

#include <math.h>
#include <stdlib.h>

enum { FIRST_EXPERT = 5, FOREIGN_AFTER = 3 };

static bool is_masked(const layer_fixture *f) {
  return f->spec.desc.form == MOEGEMM_LAYER_MASKED;
}
static void *host(const layer_fixture *f, int which) {
  return f->buffers[which].host;
}
static int32_t all_experts(const layer_fixture *f) {
  return FIRST_EXPERT + (int32_t)f->spec.desc.experts + FOREIGN_AFTER;
}

format layer_format(const layer_fixture *f) {
  const moegemm_layer_desc *desc = &f->spec.desc;
  return (format){desc->weight_type,
                  desc->input_scale_type,
                  desc->weight_scale_type,
                  desc->input_group,
                  desc->weight_block_n,
                  desc->weight_block_k,
                  desc->precision == MOEGEMM_PRECISION_UNQUANTIZED ? desc->input_type : 0};
}

moegemm_type layer_operand_type(const moegemm_layer_desc *desc) {
  return desc->precision == MOEGEMM_PRECISION_UNQUANTIZED ? desc->input_type
                                                          : operand_type(desc->weight_type);
}

bool layer_is_per_tensor(const layer_fixture *f) {
  return f->spec.desc.input_group == MOEGEMM_PER_TENSOR;
}

void *layer_input_scale(const layer_fixture *f, int32_t row, int32_t group) {
  const moegemm_strides *strides = &f->args.input_scale_strides;
  const int64_t index = row / f->spec.tokens * strides->expert +
                        row % f->spec.tokens * strides->row + group * strides->col;
  return (char *)host(f, INPUT_SCALES) +
         (layer_is_per_tensor(f) ? 0 : (size_t)index * type_bytes(f->spec.desc.input_scale_type));
}

uint16_t *layer_output(const layer_fixture *f, int32_t row) {
  return (uint16_t *)host(f, OUTPUT) + row * f->args.output_row_stride;
}

/* ---- Routing ---- */

/* The map turns the local experts round. */
static int32_t local_expert(const layer_fixture *f, int64_t id) {
  const int64_t experts = f->spec.desc.experts;
  const int64_t local = f->spec.share == ALL_LOCAL ? id : id - FIRST_EXPERT;
  if (local < 0 || local >= experts)
    return -1;
  return (int32_t)(f->spec.share == BY_MAP ? experts - 1 - local : local);
}

void layer_set_id(layer_fixture *f, int32_t slot, int64_t id, int32_t local) {
  if (f->spec.desc.id_type == MOEGEMM_TYPE_INT64)
    ((int64_t *)host(f, IDS))[slot] = id;
  else
    ((int32_t *)host(f, IDS))[slot] = (int32_t)id;
  f->experts[slot] = local;
}

/* Tokens go round the experts that still want rows. */
static void route_by_counts(layer_fixture *f) {
  int32_t slot = 0;
  for (int32_t round = 0; round < f->rows; round++)
    for (int32_t expert = 0; expert < f->spec.desc.experts; expert++)
      if (round < f->spec.counts[expert])
        layer_set_id(f, slot++, expert, expert);
  while (slot < f->rows)
    layer_set_id(f, slot++, -1, -1);
}

static void fill_slabs(layer_fixture *f, uint64_t *state) {
  const int32_t capacity = f->spec.tokens;
  for (int32_t expert = 0; expert < f->spec.desc.experts; expert++) {
    const int32_t count = f->spec.counts ? f->spec.counts[expert] : random_size(state, capacity);
    ((int32_t *)host(f, COUNTS))[expert] = count;
    for (int32_t row = 0; row < capacity; row++)
      f->experts[expert * capacity + row] = row < count ? expert : -1;
  }
}

void layer_draw_routing(layer_fixture *f, uint64_t seed) {
  if (is_masked(f)) {
    fill_slabs(f, &seed);
    return;
  }
  const int32_t experts = (int32_t)f->spec.desc.experts;
  for (int32_t slot = 0; slot < f->rows * f->slots; slot++) {
    const int32_t id = f->spec.share == ALL_LOCAL ? random_size(&seed, experts - 1)
                                                  : random_int(&seed, -1, all_experts(f));
    layer_set_id(f, slot, id, local_expert(f, id));
    put_number(host(f, ROUTER_WEIGHTS), f->spec.desc.router_weight_type, slot,
               random_int(&seed, 100, 1000) / 1000.0);
  }
  if (f->spec.counts)
    route_by_counts(f);
}

void layer_spoil_unused(layer_fixture *f) {
  const moegemm_layer_desc *desc = &f->spec.desc;
  const size_t row_bytes = (size_t)f->args.input_row_stride * type_bytes(desc->input_type);
  for (int32_t row = 0; row < f->rows; row++) {
    bool used = false;
    for (int32_t slot = row * f->slots; slot < (row + 1) * f->slots; slot++) {
      used |= f->experts[slot] >= 0;
      if (f->experts[slot] < 0)
        put_number(host(f, ROUTER_WEIGHTS), desc->router_weight_type, slot, NAN);
    }
    if (used)
      continue;
    memset((char *)host(f, INPUT) + (size_t)row * row_bytes, POISON, row_bytes);
    for (int32_t group = 0; group < f->info.input_scale_cols && !layer_is_per_tensor(f); group++)
      put_number(layer_input_scale(f, row, group), desc->input_scale_type, 0,
                 row % 2 ? NAN : INFINITY);
  }
}

/* ---- Operands ---- */

/* Inputs span few exponents and w13's weights are integers up to 3, so that the tensor cores' sums
 * for w13 lose nothing, and few activations can round otherwise than in FP64. */
static double random_value(uint64_t *state) {
  const int32_t draw = random_int(state, -192, 191);
  return (draw < 0 ? draw - 64 : draw + 64) / 256.0;
}

static double spread_scale(const layer_fixture *f, double scale, uint64_t *state) {
  return f->spec.scale_spread ? ldexp(scale, -random_int(state, 0, f->spec.scale_spread)) : scale;
}

static void fill_input(layer_fixture *f, uint64_t *state) {
  const moegemm_layer_desc *desc = &f->spec.desc;
  const bool quantized = desc->input_type == operand_type(desc->weight_type);
  const double top = desc->weight_type == MOEGEMM_TYPE_INT8 ? 127 : 256;
  const int32_t group = (int32_t)group_size(desc->input_group, desc->hidden);
  for (int32_t row = 0; row < f->rows; row++) {
    double size = 1;
    for (int32_t col = 0; col < desc->hidden; col++) {
      if (col % group == 0) {
        size = layer_is_per_tensor(f) ? 1.3
                                      : spread_scale(f, random_int(state, 20, 160) / 64.0, state);
        put_number(layer_input_scale(f, row, col / group), desc->input_scale_type, 0, size / top);
      }
      put_number(host(f, INPUT), desc->input_type, row * f->args.input_row_stride + col,
                 random_value(state) * (quantized ? top : size));
    }
  }
  *(float *)host(f, ACTIVATION_SCALE) = (float)(90 / top); /* Some activations saturate. */
}

/* Up to 3, or 3 halves, so that FP8 tensor cores add them exactly. */
static void keep_values_small(const checkpoint *c, const moegemm_layer_desc *desc,
                              uint64_t *state) {
  uint8_t *values = c->values.host;
  for (size_t i = 0; i < c->values.bytes; i++)
    if (desc->weight_type == MOEGEMM_TYPE_MXFP4)
      values[i] &= 0xBB;
    else if (desc->weight_type == MOEGEMM_TYPE_INT4 &&
             desc->precision != MOEGEMM_PRECISION_UNQUANTIZED)
      values[i] = (uint8_t)(0x88 + 16 * random_int(state, -3, 3) + random_int(state, -3, 3));
}

/* Outputs come to about `gain` times the inputs. */
static void fill_weights(layer_fixture *f, int which, int64_t n, int64_t k, double gain,
                         uint64_t *state) {
  static const uint8_t in_e4m3[] = {0x00, 0x38, 0x40, 0x44, 0x80, 0xB8, 0xC0, 0xC4};
  const moegemm_layer_desc *desc = &f->spec.desc;
  const buffer *weights = &f->buffers[which];
  const buffer *scales = &f->buffers[which + 1];
  const double scale = gain / sqrt((double)k);
  if (is_packed(desc->weight_type)) {
    checkpoint *c = &f->sources[which == W2];
    *c = checkpoint_create(f->spec.backend, layer_format(f), desc->experts, n, k,
                           (which == W2 ? 125 : 127) + ilogb(scale), which == W2, state);
    if (which == W13)
      keep_values_small(c, desc, state);
    checkpoint_pack(c, weights);
    return;
  }
  for (size_t i = 0; i < weights->bytes; i++)
    ((uint8_t *)weights->host)[i] = desc->weight_type == MOEGEMM_TYPE_INT8
                                        ? (uint8_t)random_int(state, -3, 3)
                                        : in_e4m3[random_bits(state) % 8];
  const moegemm_type type = scale_type(desc->weight_scale_type);
  for (size_t i = 0; i < scales->bytes / type_bytes(type); i++)
    put_number(scales->host, type, (int64_t)i,
               spread_scale(f, scale * random_int(state, 200, 800) / 1e3, state));
}

static void fill_numbers(const buffer *b, moegemm_type type, double size, uint64_t *state) {
  for (size_t i = 0; i < b->bytes / type_bytes(type); i++)
    put_number(b->host, type, (int64_t)i, size * random_value(state));
}

static void shuffle_columns(layer_fixture *f, uint64_t *state) {
  const moegemm_layer_desc *desc = &f->spec.desc;
  for (int64_t expert = 0; desc->reordered && expert < desc->experts; expert++) {
    int32_t *order = (int32_t *)host(f, INPUT_ORDER) + expert * desc->hidden;
    for (int32_t col = 0; col < desc->hidden; col++) {
      const int32_t other = random_int(state, 0, col);
      order[col] = order[other];
      order[other] = col;
    }
  }
}

static void fill_operands(layer_fixture *f) {
  const moegemm_layer_desc *desc = &f->spec.desc;
  uint64_t state = f->spec.seed;
  /* Gates and ups often pass the limits of the clamps, unless activations must fit FP16. */
  fill_weights(f, W13, layer_w13_rows(desc), desc->hidden,
               layer_format(f).input_type == MOEGEMM_TYPE_FP16 ? 1 : 8, &state);
  fill_weights(f, W2, desc->hidden, desc->intermediate,
               desc->activation == MOEGEMM_ACTIVATION_SQUARED_RELU ? 0.02 : 0.1, &state);
  fill_numbers(&f->buffers[W13_BIAS], desc->bias_type, 3, &state);
  fill_numbers(&f->buffers[W2_BIAS], desc->bias_type, 2, &state);
  fill_input(f, &state);
  fill_numbers(&f->buffers[ADDEND], desc->output_type, 2, &state);
  shuffle_columns(f, &state);
  for (int32_t id = 0; id < all_experts(f); id++)
    ((int32_t *)host(f, EXPERT_MAP))[id] = local_expert(f, id);
}

/* ---- Making and running ---- */

static void *add_buffer(layer_fixture *f, int which, int64_t count, moegemm_type type) {
  f->buffers[which] = buffer_create(f->spec.backend, count, type_bytes(type));
  return f->buffers[which].twin;
}

static moegemm_strides scale_strides(const layer_fixture *f, int64_t rows, int64_t cols) {
  return f->spec.column_major_scales ? (moegemm_strides){rows * cols, 1, rows}
                                     : (moegemm_strides){rows * cols, cols, 1};
}

static moegemm_expert_weights add_weights(layer_fixture *f, int which,
                                          const moegemm_weight_info *info, int64_t n) {
  const int64_t experts = f->spec.desc.experts;
  const void *bias =
      add_buffer(f, which + 2, f->spec.biases ? experts * n : 0, f->spec.desc.bias_type);
  const void *scales = add_buffer(f, which + 1, experts * info->scale_rows * info->scale_cols,
                                  scale_type(f->spec.desc.weight_scale_type));
  return (moegemm_expert_weights){add_buffer(f, which, experts * info->bytes, MOEGEMM_TYPE_E4M3),
                                  info->scale_rows ? scales : NULL, f->spec.biases ? bias : NULL,
                                  scale_strides(f, info->scale_rows, info->scale_cols)};
}

static void add_routing(layer_fixture *f) {
  const layer_spec *spec = &f->spec;
  const int64_t slots = (int64_t)f->rows * f->slots;
  const void *counts = add_buffer(f, COUNTS, spec->desc.experts, MOEGEMM_TYPE_INT32);
  const void *ids = add_buffer(f, IDS, slots, spec->desc.id_type);
  const void *weights = add_buffer(f, ROUTER_WEIGHTS, slots, spec->desc.router_weight_type);
  const void *map = add_buffer(f, EXPERT_MAP, all_experts(f), MOEGEMM_TYPE_INT32);
  f->args.counts = is_masked(f) ? counts : NULL;
  f->args.topk_ids = is_masked(f) ? NULL : ids;
  f->args.topk_weights = is_masked(f) ? NULL : weights;
  f->args.first_expert = spec->share == BY_RANGE ? FIRST_EXPERT : 0;
  f->args.expert_map = spec->share == BY_MAP ? map : NULL;
  f->args.expert_map_length = spec->share == BY_MAP ? all_experts(f) : 0;
}

static void add_operands(layer_fixture *f) {
  const layer_spec *spec = &f->spec;
  const moegemm_layer_desc *desc = &spec->desc;
  moegemm_layer_args *args = &f->args;
  const int64_t stride = desc->hidden + spec->row_padding;
  const int64_t groups = f->info.input_scale_cols;
  const void *scales = add_buffer(f, INPUT_SCALES, f->rows * groups, desc->input_scale_type);
  const float *activation_scale = add_buffer(f, ACTIVATION_SCALE, 1, MOEGEMM_TYPE_FP32);
  const void *addend =
      add_buffer(f, ADDEND, spec->addend ? f->rows * stride : 0, desc->output_type);
  const int32_t *order = add_buffer(f, INPUT_ORDER, desc->reordered * desc->experts * desc->hidden,
                                    MOEGEMM_TYPE_INT32);
  args->struct_size = sizeof *args;
  args->tokens = spec->tokens;
  args->input = add_buffer(f, INPUT, f->rows * stride, desc->input_type);
  args->input_scales =
      layer_is_per_tensor(f) || desc->input_type == operand_type(desc->weight_type) ? scales : NULL;
  args->input_order = desc->reordered ? order : NULL;
  args->activation_scale = layer_is_per_tensor(f) ? activation_scale : NULL;
  args->output = add_buffer(f, OUTPUT, f->rows * stride, desc->output_type);
  args->addend = spec->addend ? addend : NULL;
  args->input_row_stride = args->output_row_stride = args->addend_row_stride = stride;
  args->input_scale_strides = scale_strides(f, spec->tokens, groups);
  args->w13 = add_weights(f, W13, &f->info.w13, layer_w13_rows(desc));
  args->w2 = add_weights(f, W2, &f->info.w2, desc->hidden);
  args->device_status = add_buffer(f, STATUS, 1, MOEGEMM_TYPE_INT32);
}

static bool suits_hopper(layer_spec spec) {
  moegemm_layer_info info = {.struct_size = sizeof info};
  spec.desc.struct_size = sizeof spec.desc;
  return api()->query_layer(hopper_context(spec.backend, spec.sm_limit), &spec.desc, &info, NULL) ==
         MOEGEMM_OK;
}

void layer_fit_pins(layer_spec *spec) {
  if (spec->desc.precision == MOEGEMM_PRECISION_UNQUANTIZED) /* It has no choice. */
    spec->desc.gather = MOEGEMM_AUTO;
  if (!suits_hopper(*spec))
    spec->desc.w13_config = spec->desc.w2_config = NULL;
  if (!suits_hopper(*spec))
    spec->desc.fuse = MOEGEMM_AUTO;
  if (!suits_hopper(*spec))
    spec->desc.gather = MOEGEMM_AUTO;
}

static void add_plan(layer_fixture *f) {
  layer_spec *spec = &f->spec;
  f->info.struct_size = sizeof f->info;
  EXPECT_OK(api()->query_layer(hopper_context(spec->backend, spec->sm_limit), &spec->desc, &f->info,
                               &error));
  const moegemm_context *context = shared_context(spec->backend, spec->sm_limit);
  if (spec->backend == MOEGEMM_BACKEND_CPU ||
      api()->query_layer(context, &spec->desc, &f->info, NULL)) {
    spec->desc.fuse = spec->desc.gather = MOEGEMM_AUTO;
    spec->desc.w13_config = spec->desc.w2_config = NULL;
  }
  EXPECT_OK(api()->query_layer(context, &spec->desc, &f->info, &error));
  EXPECT_OK(api()->plan_layer(context, &spec->desc, &f->plan, &error));
  f->buffers[WORKSPACE] = buffer_create_scratch(spec->backend, f->info.workspace_bytes);
  f->args.workspace = f->buffers[WORKSPACE].twin;
  f->args.workspace_bytes = f->info.workspace_bytes;
}

void layer_replan(layer_fixture *f, moegemm_choice fuse, moegemm_choice gather,
                  const char *w13_config) {
  EXPECT_OK(api()->destroy_layer_plan(f->plan, &error));
  buffer_destroy(&f->buffers[WORKSPACE]);
  f->spec.desc.fuse = fuse;
  f->spec.desc.gather = gather;
  f->spec.desc.w13_config = w13_config;
  add_plan(f);
}

static void fill_in(moegemm_type *type, moegemm_type usual) {
  *type = *type ? *type : usual;
}

layer_fixture *layer_create(layer_spec spec) {
  moegemm_layer_desc *desc = &spec.desc;
  desc->struct_size = sizeof *desc;
  spec.tokens = spec.tokens ? spec.tokens : (int32_t)desc->max_tokens;
  layer_fixture *f = backend_alloc(MOEGEMM_BACKEND_CPU, sizeof *f);
  *f = (layer_fixture){.spec = spec};
  add_plan(f); /* With the library's defaults, which must be these: */
  desc = &f->spec.desc;
  fill_in(&desc->input_type, MOEGEMM_TYPE_BF16);
  fill_in(&desc->output_type,
          desc->input_type == MOEGEMM_TYPE_FP16 ? MOEGEMM_TYPE_FP16 : MOEGEMM_TYPE_BF16);
  fill_in(&desc->input_scale_type, MOEGEMM_TYPE_FP32);
  fill_in(&desc->id_type, MOEGEMM_TYPE_INT32);
  fill_in(&desc->router_weight_type, MOEGEMM_TYPE_FP32);
  fill_in(&desc->bias_type, desc->output_type);

  f->rows = is_masked(f) ? (int32_t)desc->experts * spec.tokens : spec.tokens;
  f->slots = is_masked(f) ? 1 : (int32_t)desc->top_k;
  f->experts =
      backend_alloc(MOEGEMM_BACKEND_CPU, sizeof(int32_t) * (size_t)f->rows * (size_t)f->slots);
  add_operands(f);
  add_routing(f);
  fill_operands(f);
  layer_draw_routing(f, spec.seed);
  return f;
}

void layer_destroy(layer_fixture *f) {
  for (int i = 0; i < LAYER_BUFFERS; i++)
    buffer_destroy(&f->buffers[i]);
  for (int i = 0; i < 2 && f->sources[i].experts; i++)
    checkpoint_destroy(&f->sources[i]);
  EXPECT_OK(api()->destroy_layer_plan(f->plan, &error));
  free(f->experts);
  free(f);
}

void layer_upload(layer_fixture *f) {
  memset(host(f, OUTPUT), POISON, f->buffers[OUTPUT].bytes);
  memset(host(f, STATUS), 0, f->buffers[STATUS].bytes);
  buffers_upload(f->buffers, LAYER_BUFFERS);
}

void layer_download(layer_fixture *f) {
  buffer_fetch(&f->buffers[OUTPUT]);
  buffer_fetch(&f->buffers[STATUS]);
  buffers_check_guards(f->buffers, LAYER_BUFFERS);
}

void layer_run(layer_fixture *f) {
  layer_upload(f);
  EXPECT_OK(api()->run_layer(f->plan, &f->args, &error));
  layer_download(f);
}

void check_layer(layer_spec spec) {
  layer_fixture *f = layer_create(spec);
  layer_spoil_unused(f);
  layer_run(f);
  layer_check(f);
  cr_assert_eq(*(uint32_t *)host(f, STATUS), 0);
  layer_destroy(f);
}

#include "tests/support/checkpoint.h"

#include "tests/support/random.h"

enum { PARTS = 4, NVFP4_COLS = 16 };

static bool is_integer(const checkpoint *c) {
  return c->of.weight_type >= MOEGEMM_TYPE_INT4;
}

static int64_t group_of(const checkpoint *c) {
  if (is_integer(c))
    return group_size(c->of.weight_block_k, c->k);
  return c->of.weight_type == MOEGEMM_TYPE_NVFP4 ? NVFP4_COLS : MXFP4_GROUP;
}

static moegemm_type scales_of(const checkpoint *c) {
  if (is_integer(c))
    return c->of.weight_scale_type ? c->of.weight_scale_type : MOEGEMM_TYPE_BF16;
  return c->of.weight_type == MOEGEMM_TYPE_NVFP4 ? MOEGEMM_TYPE_E4M3 : MOEGEMM_TYPE_E8M0;
}

static unsigned nibble(const buffer *b, int64_t byte, int64_t which) {
  return (unsigned)((uint8_t *)b->host)[byte] >> which % 2 * 4 & 15U;
}

static void fill_mxfp4(const checkpoint *c, int least, int spread, uint64_t *state) {
  for (size_t group = 0; group < c->scales.bytes; group++) {
    const bool zeros = random_bits(state) % 16 == 0;
    ((uint8_t *)c->scales.host)[group] =
        (uint8_t)(zeros ? random_int(state, 0, 254) : least + random_int(state, 0, spread));
    for (size_t half = 0; half < 2; half++)
      ((uint64_t *)c->values.host)[2 * group + half] =
          random_bits(state) & (zeros ? 0x8888888888888888 : UINT64_MAX);
  }
}

static double draw_scale(int exponent, uint64_t *state) {
  return ldexp(random_int(state, 500, 999) / 1e3, exponent);
}

static void fill_bytes(const buffer *b, uint64_t *state) {
  for (size_t i = 0; i < b->bytes; i++)
    ((uint8_t *)b->host)[i] = (uint8_t)random_bits(state);
}

/* `top` is the largest exponent of a weight's whole scale. */
static void fill_others(const checkpoint *c, int top, int spread, uint64_t *state) {
  const moegemm_type type = scales_of(c);
  const int own_top = c->global_scales.bytes ? 8 : top - 3;
  const int own_spread = type == MOEGEMM_TYPE_BF16 ? spread : (int)smaller(spread, 18);
  fill_bytes(&c->values, state);
  fill_bytes(&c->zero_points, state);
  const int64_t groups = divide_up(c->k, group_of(c));
  for (int64_t i = 0; c->n % 2 && i < (int64_t)c->zero_points.bytes; i++)
    if (i / groups % divide_up(c->n, 2) == c->n / 2) /* It has one row. */
      ((uint8_t *)c->zero_points.host)[i] &= 15;
  for (size_t i = 0; i < c->scales.bytes / type_bytes(type); i++) {
    const int exponent = own_top - random_int(state, 0, own_spread);
    put_number(c->scales.host, type, (int64_t)i, draw_scale(exponent, state));
  }
  for (size_t i = 0; i < c->global_scales.bytes / sizeof(float); i++)
    ((float *)c->global_scales.host)[i] = (float)draw_scale(top - own_top, state);
}

checkpoint checkpoint_create(moegemm_backend backend, format of, int64_t experts, int64_t n,
                             int64_t k, int least, int spread, uint64_t *state) {
  checkpoint c = {experts, n, k, of, buffer_create(backend, experts * n * k / 2, 1)};
  const int64_t groups = divide_up(k, group_of(&c));
  c.scales = buffer_create(backend, experts * n * groups, type_bytes(scales_of(&c)));
  c.global_scales =
      buffer_create(backend, of.weight_type == MOEGEMM_TYPE_NVFP4 ? 2 * experts : 0, sizeof(float));
  c.zero_points = buffer_create(
      backend, of.weight_type == MOEGEMM_TYPE_UINT4 ? experts * divide_up(n, 2) * groups : 0, 1);
  if (of.weight_type == MOEGEMM_TYPE_MXFP4)
    fill_mxfp4(&c, least, spread, state);
  else
    fill_others(&c, least + spread - 127, spread, state);
  return c;
}

void checkpoint_destroy(checkpoint *c) {
  buffer_destroy(&c->values);
  buffer_destroy(&c->scales);
  buffer_destroy(&c->global_scales);
  buffer_destroy(&c->zero_points);
}

void checkpoint_clear_expert(const checkpoint *c, int64_t expert) {
  const buffer *parts[] = {&c->values, &c->scales};
  for (int i = 0; i < 2; i++) {
    const size_t bytes = parts[i]->bytes / (size_t)c->experts;
    memset((char *)parts[i]->host + (size_t)expert * bytes, 0, bytes);
  }
}

void checkpoint_read_row(const checkpoint *c, int64_t row, double *values) {
  const int64_t expert = row / c->n, within = row % c->n;
  const int64_t cols = group_of(c), groups = divide_up(c->k, cols);
  const double global = c->global_scales.bytes
                            ? ((float *)c->global_scales.host)[2 * expert + (within >= c->n / 2)]
                            : 1;
  for (int64_t group = 0; group < groups; group++) {
    const double scale = global * get_number(c->scales.host, scales_of(c), row * groups + group);
    const int64_t pair = (expert * divide_up(c->n, 2) + within / 2) * groups + group;
    const double zero = c->zero_points.bytes ? nibble(&c->zero_points, pair, within) : 8;
    for (int64_t i = group * cols; i < smaller((group + 1) * cols, c->k); i++) {
      const unsigned code = nibble(&c->values, (row * c->k + i) / 2, i);
      values[i] = scale * (is_integer(c) ? code - zero : e2m1_value(code));
    }
  }
}

moegemm_pack_args checkpoint_pack_args(const checkpoint *c, const buffer *packed) {
  return (moegemm_pack_args){sizeof(moegemm_pack_args),
                             c->experts,
                             c->n,
                             c->k,
                             MOEGEMM_WEIGHTS_MXFP4_V1 + c->of.weight_type - MOEGEMM_TYPE_MXFP4,
                             .values = c->values.twin,
                             .scales = c->scales.twin,
                             .packed = packed->twin,
                             .global_scales = c->global_scales.bytes ? c->global_scales.twin : NULL,
                             .zero_points = c->zero_points.bytes ? c->zero_points.twin : NULL,
                             .group = c->of.weight_block_k,
                             .scale_type = c->of.weight_scale_type};
}

void checkpoint_pack(const checkpoint *c, const buffer *packed) {
  const moegemm_pack_args args = checkpoint_pack_args(c, packed);
  buffers_upload((buffer[]){c->values, c->scales, c->global_scales, c->zero_points, *packed},
                 PARTS + 1);
  EXPECT_OK(api()->pack_weights(shared_context(packed->backend, 0), &args, &error));
  buffer_download(packed);
}

uint32_t checkpoint_unpack(const checkpoint *c, const buffer *packed) {
  buffer status = buffer_create(packed->backend, 1, sizeof(uint32_t));
  moegemm_pack_args args = checkpoint_pack_args(c, packed);
  args.device_status = status.twin;
  const buffer all[] = {c->values, c->scales, c->global_scales, c->zero_points, status, *packed};
  for (int i = 0; i <= PARTS; i++)
    memset(all[i].host, 0, all[i].bytes);
  buffers_upload(all, PARTS + 2);
  EXPECT_OK(api()->unpack_weights(shared_context(packed->backend, 3), &args, &error));
  for (int i = 0; i <= PARTS; i++)
    buffer_download(&all[i]);
  const uint32_t bits = *(uint32_t *)status.host;
  buffer_destroy(&status);
  return bits;
}

void drop_signs(const buffer *values, moegemm_type type) {
  uint8_t *bytes = values->host;
  const size_t step = type_bytes(type);
  for (size_t i = step - 1; i < values->bytes; i += step)
    bytes[i] = type == MOEGEMM_TYPE_INT8 && bytes[i] >> 7 ? (uint8_t)~bytes[i] : bytes[i] & 0x7F;
}

void drop_weight_signs(const buffer *weights, moegemm_type type, const checkpoint *source) {
  if (!is_packed(type)) {
    drop_signs(weights, operand_type(type));
    return;
  }
  uint8_t *values = source->values.host;
  for (size_t i = 0; i < source->values.bytes; i++)
    values[i] = is_integer(source) ? values[i] | 0x88 : values[i] & 0x77;
  for (size_t i = 0; i < source->zero_points.bytes; i++)
    ((uint8_t *)source->zero_points.host)[i] &= 0x77;
  checkpoint_pack(source, weights);
}

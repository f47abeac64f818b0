#include "tests/support/weights.h"

#include "tests/support/random.h"

const format sample_formats[SAMPLE_FORMATS] = {
    {MOEGEMM_TYPE_E4M3, .input_group = GROUP},
    {MOEGEMM_TYPE_INT8, .input_group = GROUP},
    {MOEGEMM_TYPE_MXFP4, .input_group = GROUP},
    {MOEGEMM_TYPE_E4M3, .input_group = 64, .weight_block_n = 64, .weight_block_k = 64},
    {MOEGEMM_TYPE_INT8, .input_group = 32, .weight_block_n = 32, .weight_block_k = 32},
    {MOEGEMM_TYPE_MXFP4, .input_group = 32},
    {MOEGEMM_TYPE_E4M3, .input_group = 32, .weight_block_n = 24}};

int32_t k_step(moegemm_type weight_type, int32_t step) {
  return weight_type == MOEGEMM_TYPE_MXFP4 ? MXFP4_GROUP : step;
}

moegemm_type operand_type(moegemm_type weight_type) {
  return weight_type == MOEGEMM_TYPE_INT8 ? MOEGEMM_TYPE_INT8 : MOEGEMM_TYPE_E4M3;
}

moegemm_type scale_type(moegemm_type type) {
  return type ? type : MOEGEMM_TYPE_FP32;
}

/* Along k, no finer than `group`. */
static int32_t draw_coarser(int32_t group, uint64_t *state) {
  return ANY_OF(state, 0, group, group < GROUP ? 64 : GROUP, MOEGEMM_WHOLE);
}

format draw_tuned_format(moegemm_type weight_type, int32_t group, uint64_t *state) {
  format f = {weight_type, .input_scale_type = ANY_OF(state, 0, MOEGEMM_TYPE_FP32,
                                                      MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_E8M0)};
  f.input_group = random_bits(state) % 5 ? draw_coarser(group, state) : MOEGEMM_PER_TENSOR;
  int32_t *finest = &f.input_group;
  if (weight_type != MOEGEMM_TYPE_MXFP4) {
    f.weight_scale_type = ANY_OF(state, 0, MOEGEMM_TYPE_FP32, MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_FP16,
                                 MOEGEMM_TYPE_E8M0);
    f.weight_block_n = ANY_OF(state, 0, 1, 3 * group, MOEGEMM_WHOLE);
    f.weight_block_k = f.weight_block_n == 1 ? MOEGEMM_WHOLE : draw_coarser(group, state);
    if (f.weight_block_n != 1 && random_bits(state) % 2)
      finest = random_bits(state) % 2 ? &f.weight_block_n : &f.weight_block_k;
  }
  if (group < GROUP)
    *finest = group;
  return f;
}

format draw_format(uint64_t *state) {
  const moegemm_type weight_type =
      ANY_OF(state, MOEGEMM_TYPE_E4M3, MOEGEMM_TYPE_INT8, MOEGEMM_TYPE_MXFP4);
  format f = draw_tuned_format(weight_type, ANY_OF(state, 32, 64, GROUP, GROUP), state);
  if (weight_type != MOEGEMM_TYPE_MXFP4 && random_bits(state) % 4 == 0) {
    f.weight_block_n = random_int(state, 1, 100);
    f.weight_block_k = 16 * random_int(state, 1, 20);
  }
  return f;
}

checkpoint checkpoint_create(moegemm_backend backend, int64_t experts, int64_t n, int64_t k,
                             int least, int spread, uint64_t *state) {
  const int64_t groups = experts * n * k / MXFP4_GROUP;
  const checkpoint c = {experts, n, k, buffer_create(backend, groups, MXFP4_GROUP / 2),
                        buffer_create(backend, groups, 1)};
  for (int64_t group = 0; group < groups; group++) {
    const bool zeros = random_bits(state) % 16 == 0;
    ((uint8_t *)c.scales.host)[group] =
        (uint8_t)(zeros ? random_int(state, 0, 254) : least + random_int(state, 0, spread));
    for (int half = 0; half < 2; half++)
      ((uint64_t *)c.values.host)[2 * group + half] =
          random_bits(state) & (zeros ? 0x8888888888888888 : UINT64_MAX);
  }
  return c;
}

void checkpoint_destroy(checkpoint *c) {
  buffer_destroy(&c->values);
  buffer_destroy(&c->scales);
}

void checkpoint_read_row(const checkpoint *c, int64_t row, double *values) {
  for (int64_t first = row * c->k; first < (row + 1) * c->k; first += MXFP4_GROUP) {
    const double scale = get_number(c->scales.host, MOEGEMM_TYPE_E8M0, first / MXFP4_GROUP);
    for (int64_t i = first; i < first + MXFP4_GROUP; i++)
      *values++ =
          scale * e2m1_value((unsigned)((uint8_t *)c->values.host)[i / 2] >> i % 2 * 4 & 15U);
  }
}

moegemm_pack_args checkpoint_pack_args(const checkpoint *c, const buffer *packed) {
  return (moegemm_pack_args){sizeof(moegemm_pack_args),
                             c->experts,
                             c->n,
                             c->k,
                             MOEGEMM_WEIGHTS_MXFP4_V1,
                             .values = c->values.twin,
                             .scales = c->scales.twin,
                             .packed = packed->twin};
}

void checkpoint_pack(const checkpoint *c, const buffer *packed) {
  const moegemm_pack_args args = checkpoint_pack_args(c, packed);
  buffers_upload((buffer[]){c->values, c->scales, *packed}, 3);
  EXPECT_OK(api()->pack_weights(shared_context(packed->backend, 0), &args, &error));
  buffer_download(packed);
}

uint32_t checkpoint_unpack(const checkpoint *c, const buffer *packed) {
  buffer status = buffer_create(packed->backend, 1, sizeof(uint32_t));
  moegemm_pack_args args = checkpoint_pack_args(c, packed);
  args.device_status = status.twin;
  const buffer all[] = {c->values, c->scales, status, *packed};
  for (int i = 0; i < 3; i++)
    memset(all[i].host, 0, all[i].bytes);
  buffers_upload(all, 4);
  EXPECT_OK(api()->unpack_weights(shared_context(packed->backend, 3), &args, &error));
  for (int i = 0; i < 3; i++)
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

void drop_weight_signs(const buffer *weights, moegemm_type type, const checkpoint *mxfp4) {
  if (type != MOEGEMM_TYPE_MXFP4) {
    drop_signs(weights, operand_type(type));
    return;
  }
  for (size_t i = 0; i < mxfp4->values.bytes; i++)
    ((uint8_t *)mxfp4->values.host)[i] &= 0x77;
  checkpoint_pack(mxfp4, weights);
}

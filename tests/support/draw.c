#include "tests/support/draw.h"

#include "tests/support/random.h"

static bool one_in(uint64_t *state, uint64_t count) {
  return random_bits(state) % count == 0;
}

/* The kernel that a problem is made to fit. Any problem fits the SIMT kernel. */
static int draw_kernel(uint64_t *state) {
  return one_in(state, 6) ? MG_KERNEL_SIMT
                          : random_int(state, MG_FIRST_MMA_KERNEL, MG_KERNEL_COUNT - 1);
}

static format draw_format_for(int kernel, uint64_t *state) {
  if (kernel == MG_KERNEL_SIMT && !one_in(state, 3))
    return draw_format(state);
  const format plain =
      format_of_kernel(kernel != MG_KERNEL_SIMT
                           ? kernel
                           : random_int(state, MG_FIRST_DEQUANT_KERNEL, MG_FIRST_SM90_KERNEL - 1));
  if (plain.input_type && is_mma_kernel(kernel))
    return fit_to_atoms(draw_16_bit_format(plain.weight_type, plain.input_type, state));
  if (plain.input_type)
    return draw_16_bit_format(plain.weight_type, plain.input_type, state);
  return one_in(state, 3) ? plain : draw_tuned_format(plain.weight_type, plain.input_group, state);
}

static int32_t draw_extent(uint64_t *state, int32_t step, int32_t most) {
  return step + step * random_size(state, most / step - 1);
}

static int32_t draw_sm_limit(uint64_t *state) {
  return one_in(state, 3) ? 0 : 1 + random_size(state, 140);
}

/* ---- GEMMs ---- */

static void draw_gemm_shape(drawn_gemm *drawn, int kernel, uint64_t *state) {
  fixture_spec *spec = &drawn->spec;
  const bool crowded = one_in(state, 32);
  const int32_t step = kernel == MG_KERNEL_SIMT && one_in(state, 2) ? 1 : 16;
  spec->experts = random_int(state, 1, crowded ? MOST_DRAWN_EXPERTS : 8);
  for (int32_t e = 0; e < spec->experts; e++)
    drawn->counts[e] = random_size(state, crowded ? 12 : 700);
  spec->n = draw_extent(state, step, crowded ? 96 : 656);
  spec->k = draw_extent(state, k_step(spec->format.weight_type, step), crowded ? 160 : 2576);
  spec->layout = random_int(state, 0, MOEGEMM_LAYOUT_MASKED);
  spec->alignment = 1 + random_size(state, crowded ? 7 : 127);
  spec->row_padding = (spec->n % 16 || spec->k % 16 ? 1 : 16) * random_int(state, 0, 3);
}

static void draw_gemm_numbers(fixture_spec *spec, int kernel, uint64_t *state) {
  if (kernel == MG_KERNEL_SIMT && !spec->format.input_type && one_in(state, 4))
    spec->format.input_group = 16 * random_int(state, 1, 20);
  spec->scales = (scale_order)random_int(state, 0, SCALE_ORDERS - 1);
  spec->output_type = random_int(state, MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_FP16);
  const bool narrow = spec->output_type == MOEGEMM_TYPE_FP16 ||
                      spec->format.input_type == MOEGEMM_TYPE_FP16 ||
                      spec->format.weight_scale_type == MOEGEMM_TYPE_FP16;
  spec->scale_spread = !narrow ? random_size(state, 40) : 0;
  spec->exponent_spread = one_in(state, 8) ? 30 : random_int(state, 0, 14);
}

void draw_gemm(moegemm_backend backend, uint64_t seed, drawn_gemm *drawn) {
  uint64_t state = seed;
  fixture_spec *spec = &drawn->spec;
  *spec = (fixture_spec){backend, .counts = drawn->counts, .seed = seed};
  const int kernel = draw_kernel(&state);
  spec->format = draw_format_for(kernel, &state);
  draw_gemm_shape(drawn, kernel, &state);
  draw_gemm_numbers(spec, kernel, &state);
  spec->sm_limit = draw_sm_limit(&state);
  spec->expected_rows = random_size(&state, 2000);
  spec->headroom = one_in(&state, 2) ? 0 : random_size(&state, 2000);
  spec->batch_invariant = one_in(&state, 10);
  drawn->config = draw_pins(kernel, &state);
  spec->config = drawn->config.text;
  if (!*fixture_on_hopper(*spec).kernel)
    drawn->config = pin_kernel(kernel, "");
  const bool needs_pin = is_mma_kernel(kernel); /* Hopper would choose another. */
  if ((one_in(&state, 4) && !needs_pin) || !*fixture_on_hopper(*spec).kernel)
    spec->config = NULL;
}

/* ---- Layers ---- */

static moegemm_type draw_type(uint64_t *state, moegemm_type first, moegemm_type last) {
  return one_in(state, 4) ? MOEGEMM_TYPE_DEFAULT : random_int(state, first, last);
}

static float maybe(uint64_t *state, bool allowed, float value) {
  return allowed && one_in(state, 2) ? value : 0;
}

void draw_activation(moegemm_layer_desc *desc, uint64_t *state) {
  const moegemm_activation which = desc->activation;
  const bool gated = desc->gate_order != MOEGEMM_GATE_NONE;
  const bool clamped =
      which == MOEGEMM_ACTIVATION_CLAMPED_SILU || which == MOEGEMM_ACTIVATION_GPT_OSS;
  const bool situ = which == MOEGEMM_ACTIVATION_SITU;
  desc->activation_limit =
      maybe(state, clamped || situ || which == MOEGEMM_ACTIVATION_CAPPED_SILU, 3.3F);
  desc->activation_alpha = maybe(state, clamped, 0.5F);
  desc->activation_offset = maybe(state, gated && which == MOEGEMM_ACTIVATION_CLAMPED_SILU, -0.7F);
  desc->activation_up_limit = maybe(state, gated && situ, 4.1F);
  desc->scale_rounding = random_int(state, 0, MOEGEMM_SCALES_POWER_OF_TWO);
  if (desc->input_group == MOEGEMM_PER_TENSOR)
    desc->scale_rounding = MOEGEMM_SCALES_EXACT;
}

static void draw_layer_numbers(layer_spec *spec, int kernel, uint64_t *state) {
  moegemm_layer_desc *desc = &spec->desc;
  const format drawn = draw_format_for(kernel, state);
  SET_FORMAT(*desc, drawn);
  if (!drawn.input_type)
    desc->input_type = draw_type(state, MOEGEMM_TYPE_E4M3, MOEGEMM_TYPE_FP16);
  if (desc->input_type == MOEGEMM_TYPE_E4M3)
    desc->input_type = operand_type(desc->weight_type);
  else
    desc->input_scale_type = MOEGEMM_TYPE_DEFAULT;
  desc->output_type = draw_type(state, MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_FP16);
  desc->bias_type = draw_type(state, MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_FP32);
  spec->biases = one_in(state, 2);
  spec->column_major_scales = one_in(state, 2);
  spec->row_padding = 16 * random_int(state, 0, 1);
}

static void draw_router(layer_spec *spec, uint64_t *state) {
  moegemm_layer_desc *desc = &spec->desc;
  desc->top_k = 1 + random_size(state, 10);
  desc->weighting = random_int(state, 0, MOEGEMM_WEIGHT_BEFORE_W2);
  desc->id_type = draw_type(state, MOEGEMM_TYPE_INT32, MOEGEMM_TYPE_INT64);
  desc->router_weight_type = draw_type(state, MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_FP32);
  desc->gather = random_int(state, MOEGEMM_AUTO, MOEGEMM_OFF);
  spec->share = (expert_share)random_int(state, ALL_LOCAL, BY_MAP);
  spec->addend = one_in(state, 2);
}

static void draw_layer_shape(layer_spec *spec, uint64_t *state) {
  moegemm_layer_desc *desc = &spec->desc;
  const int32_t step = k_step(desc->weight_type, 16);
  const int32_t tile_step = desc->fuse == MOEGEMM_ON && !desc->gate_order ? 64 : step;
  desc->experts = random_int(state, 1, 7);
  desc->hidden = (int64_t)step * random_int(state, 1, 640 / step);
  desc->intermediate = (int64_t)tile_step * random_int(state, 1, 320 / tile_step);
  spec->tokens = 1 + random_size(state, 257);
  desc->max_tokens = spec->tokens + (one_in(state, 2) ? 0 : random_size(state, 300));
  desc->expected_rows = random_size(state, 2000);
  if (desc->form == MOEGEMM_LAYER_ROUTED && one_in(state, 4))
    desc->lot_tokens = 1 + spec->tokens / random_int(state, 1, 6);
}

void draw_layer(moegemm_backend backend, uint64_t seed, drawn_layer *drawn) {
  uint64_t state = seed;
  layer_spec *spec = &drawn->spec;
  moegemm_layer_desc *desc = &spec->desc;
  *spec = (layer_spec){backend, .seed = seed};
  const int kernel = draw_kernel(&state);
  draw_layer_numbers(spec, kernel, &state);
  desc->activation = random_int(
      &state, 0, one_in(&state, 2) ? MOEGEMM_ACTIVATION_GPT_OSS : MOEGEMM_ACTIVATION_SITU);
  desc->gate_order = ANY_OF(&state, MOEGEMM_GATE_STACKED, MOEGEMM_GATE_STACKED,
                            MOEGEMM_GATE_ALTERNATING, MOEGEMM_GATE_NONE);
  draw_activation(desc, &state);
  desc->form = random_int(&state, 0, MOEGEMM_LAYER_MASKED);
  if (desc->form == MOEGEMM_LAYER_ROUTED)
    draw_router(spec, &state);
  desc->fuse = random_int(&state, MOEGEMM_AUTO, MOEGEMM_OFF);
  draw_layer_shape(spec, &state);
  spec->sm_limit = draw_sm_limit(&state);
  desc->batch_invariant = one_in(&state, 10);
  drawn->w13_config = desc->fuse == MOEGEMM_ON ? pin_kernel(kernel, "") : draw_pins(kernel, &state);
  drawn->w2_config = draw_pins(kernel, &state);
  desc->w13_config = one_in(&state, 2) ? drawn->w13_config.text : NULL;
  desc->w2_config = one_in(&state, 2) ? drawn->w2_config.text : NULL;
  layer_fit_pins(spec);
}

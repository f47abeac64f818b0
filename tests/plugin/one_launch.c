/* The layer with 16-bit activations, which is one launch on a GPU. */
#include "tests/support/draw.h"
#include "tests/support/gpu.h"
#include "tests/support/neighbour.h"
#include "tests/support/random.h"

#include <stdlib.h>

static layer_spec small(moegemm_backend backend) {
  if (backend == MOEGEMM_BACKEND_CUDA)
    need_ampere();
  return (layer_spec){backend,
                      {.experts = 5,
                       .hidden = 288,
                       .intermediate = 96,
                       .top_k = 3,
                       .max_tokens = 5,
                       .strategy = "one_launch",
                       .precision = MOEGEMM_PRECISION_UNQUANTIZED},
                      .share = BY_MAP};
}

static layer_spec drawn(moegemm_backend backend, uint64_t seed) {
  layer_spec spec = small(backend);
  moegemm_layer_desc *desc = &spec.desc;
  spec.seed = seed;
  desc->input_type = ANY_OF(&seed, MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_FP16);
  const moegemm_type weights = ANY_OF(&seed, 0, 0, 0, MOEGEMM_TYPE_NVFP4, MOEGEMM_TYPE_INT4);
  format f = fit_to_atoms(weights ? draw_16_bit_format(weights, desc->input_type, &seed)
                                  : draw_format(&seed));
  f.input_scale_type = f.input_type = 0;
  SET_FORMAT(*desc, f);
  const int64_t step = k_step(f.weight_type, 16);
  desc->experts = ANY_OF(&seed, 1, 3, 9, 40);
  desc->hidden = step * random_int(&seed, 1, 24);
  desc->intermediate = step * random_int(&seed, 1, 20);
  desc->max_tokens = ANY_OF(&seed, 1, 1, 2, 5, 9, 16);
  desc->top_k = ANY_OF(&seed, 1, 2, 6);
  desc->activation = random_int(&seed, 0, MOEGEMM_ACTIVATION_SITU);
  desc->gate_order = random_int(&seed, 0, MOEGEMM_GATE_NONE);
  draw_activation(desc, &seed);
  desc->weighting = ANY_OF(&seed, 0, MOEGEMM_WEIGHT_BEFORE_W2);
  desc->output_type = ANY_OF(&seed, MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_FP16);
  desc->id_type = ANY_OF(&seed, 0, MOEGEMM_TYPE_INT64);
  desc->router_weight_type = ANY_OF(&seed, 0, MOEGEMM_TYPE_BF16, MOEGEMM_TYPE_FP16);
  desc->bias_type = ANY_OF(&seed, 0, MOEGEMM_TYPE_FP32);
  spec.tokens = ANY_OF(&seed, 0, 0, (int32_t)desc->max_tokens / 2);
  spec.share = (expert_share)ANY_OF(&seed, ALL_LOCAL, BY_RANGE, BY_MAP);
  spec.biases = ANY_OF(&seed, 0, 1);
  spec.addend = ANY_OF(&seed, 0, 1);
  spec.column_major_scales = ANY_OF(&seed, 0, 1);
  const bool is_narrow =
      desc->output_type == MOEGEMM_TYPE_FP16 || f.weight_scale_type == MOEGEMM_TYPE_FP16;
  spec.scale_spread = is_narrow ? 0 : 12; /* FP16 would underflow. */
  spec.row_padding = ANY_OF(&seed, 0, 8);
  spec.sm_limit = ANY_OF(&seed, 0, 0, 1, 7);
  return spec;
}

BACKEND_TEST(one_launch, random_layers_are_right) {
  for (uint64_t seed = 0; seed < (backend == MOEGEMM_BACKEND_CPU ? 150 : 1500); seed++)
    check_layer(drawn(backend, seed));
}

BACKEND_TEST(one_launch, long_rows_and_the_most_slots_are_right) {
  static const moegemm_layer_desc shapes[] = {{0, 2, 2880, 576, 2, 1}, {0, 2, 64, 14336, 1, 2},
                                              {0, 1, 7168, 32, 1, 16}, {0, 1024, 32, 32, 16, 16},
                                              {0, 9, 64, 1312, 8, 16}, {0, 9, 64, 640, 8, 16},
                                              {0, 3, 320, 192, 32, 8}};
  for (size_t i = 0; i < ONE_LAUNCH_FORMATS * sizeof shapes / sizeof *shapes; i++) {
    layer_spec spec = small(backend);
    spec.desc = shapes[i / ONE_LAUNCH_FORMATS];
    use_one_launch(&spec.desc, (int)(i % ONE_LAUNCH_FORMATS));
    spec.share = ALL_LOCAL;
    spec.sm_limit = (int32_t)i % 2;
    moegemm_layer_info info = {.struct_size = sizeof info};
    spec.desc.struct_size = sizeof spec.desc;
    /* Some GPUs have too little shared memory for the most slots. */
    if (is_hopper(backend) || spec.desc.top_k * spec.desc.max_tokens <= 32 ||
        !api()->query_layer(shared_context(backend, 0), &spec.desc, &info, NULL))
      check_layer(spec);
  }
}

BACKEND_TEST(one_launch, tokens_without_a_local_expert_get_their_addend) {
  layer_spec spec = small(backend);
  spec.addend = spec.biases = true;
  layer_fixture *f = layer_create(spec);
  for (int32_t slot = 0; slot < f->rows * f->slots; slot++)
    layer_set_id(f, slot, slot % 2 ? -1 : INT32_MAX, -1);
  layer_spoil_unused(f);
  layer_run(f);
  cr_assert_arr_eq(f->buffers[OUTPUT].host, f->buffers[ADDEND].host, f->buffers[OUTPUT].bytes);
  layer_destroy(f);
}

/* Both the inputs and the activations lie far outside FP16's range. */
BACKEND_TEST(one_launch, inputs_have_the_range_of_bf16) {
  for (int exponent = -60; exponent <= 60; exponent += 120) {
    layer_fixture *f = layer_create(small(backend));
    const buffer *input = &f->buffers[INPUT];
    for (int64_t i = 0; i < (int64_t)input->bytes / 2; i++)
      put_number(input->host, MOEGEMM_TYPE_BF16, i,
                 ldexp(get_number(input->host, MOEGEMM_TYPE_BF16, i), exponent));
    for (size_t i = 0; i < f->buffers[W13_SCALES].bytes / sizeof(float); i++)
      ((float *)f->buffers[W13_SCALES].host)[i] *= ldexpf(1, 20 - exponent);
    layer_run(f);
    layer_check(f);
    layer_destroy(f);
  }
}

BACKEND_TEST(one_launch, a_nan_stays_in_its_token) {
  layer_spec spec = small(backend);
  spec.share = ALL_LOCAL;
  layer_fixture *f = layer_create(spec);
  put_number(f->buffers[INPUT].host, MOEGEMM_TYPE_BF16, 130, NAN);
  layer_run(f);
  cr_assert(isnan(output_value(layer_output(f, 0)[0], MOEGEMM_TYPE_BF16)));
  for (int32_t row = 1; row < f->rows; row++)
    cr_assert(layer_row_is_right(f, row), "row %d", row);
  layer_destroy(f);
}

/* Also while a neighbour keeps most CTAs from starting until the others have written their part. */
BACKEND_TEST(one_launch, the_output_may_be_the_input) {
  layer_fixture *f = layer_create(small(backend));
  const buffer *input = &f->buffers[INPUT];
  void *kept = buffer_copy(input);
  layer_run(f);
  f->args.output = input->twin;
  for (int run = 0; run < 20; run++) {
    const bool is_held = backend == MOEGEMM_BACKEND_CUDA && run % 2;
    memcpy(input->host, kept, input->bytes);
    buffer_upload(input);
    backend_wait(backend);
    f->args.stream = backend_stream(backend, 0);
    if (is_held)
      neighbour_hold(run < 19 ? run / 20.0 : 0.995);
    EXPECT_OK(api()->run_layer(f->plan, &f->args, &error));
    if (is_held)
      ON_GPU(cudaStreamSynchronize(f->args.stream));
    cr_assert(!is_held || neighbour_release(), "it waited for the neighbour");
    backend_wait(backend);
    buffer_download(input);
    cr_assert_arr_eq(input->host, f->buffers[OUTPUT].host, input->bytes);
  }
  free(kept);
  layer_destroy(f);
}

static moegemm_layer_info query_h100(moegemm_layer_desc desc) {
  moegemm_layer_info info = {.struct_size = sizeof info};
  EXPECT_OK(api()->query_layer(hopper_context(MOEGEMM_BACKEND_CPU, 0), &desc, &info, &error));
  return info;
}

Test(one_launch, it_is_planned_only_where_the_precision_allows) {
  moegemm_layer_desc desc = {
      sizeof desc, 128, 2048, 768, 8, 1, .scoring = MOEGEMM_SCORING_SOFTMAX, .router_experts = 128};
  cr_assert_eq(query_h100(desc).precision, MOEGEMM_PRECISION_QUANTIZED);
  desc.precision = MOEGEMM_PRECISION_FASTEST;
  const moegemm_layer_info info = query_h100(desc);
  cr_assert_str_eq(info.strategy, "one_launch");
  cr_assert(info.precision == MOEGEMM_PRECISION_UNQUANTIZED && info.stage_count == 1 &&
            !*info.w13_config);
  desc.w13_config = desc.w2_config = "family=mma";
  cr_assert_eq(query_h100(desc).stage_count, 1);
  desc.w13_config = desc.w2_config = "family=sm90";
  cr_assert_gt(query_h100(desc).stage_count, 1);
  desc.w13_config = desc.w2_config = NULL;
  desc.batch_invariant = 1;
  cr_assert_eq(query_h100(desc).precision, MOEGEMM_PRECISION_QUANTIZED);
  desc.batch_invariant = 0;
  desc.max_tokens = 17;
  cr_assert_eq(query_h100(desc).precision, MOEGEMM_PRECISION_QUANTIZED);
}

Test(one_launch, what_it_cannot_run_is_refused_with_the_cause) {
  static const struct {
    moegemm_layer_desc desc;
    const char *words;
  } refusals[] = {{{.top_k = 1, .max_tokens = 17}, "at most 16 tokens"},
                  {{.top_k = 32, .max_tokens = 9}, "256 slots"},
                  {{.form = MOEGEMM_LAYER_MASKED}, "a routed layer"},
                  {{.top_k = 1, .input_type = MOEGEMM_TYPE_E4M3}, "16-bit input"},
                  {{.top_k = 1, .weight_block_k = 48}, "power of two from 32"},
                  {{.top_k = 1, .experts = 1025}, "1,024 local experts"},
                  {{.top_k = 1, .batch_invariant = 1}, "batch-invariant"},
                  {{.top_k = 1, .w2_config = "ctas=1"}, "no GEMM to configure"}};
  for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++) {
    moegemm_layer_desc desc = refusals[i].desc;
    moegemm_layer_info info = {.struct_size = sizeof info};
    desc.struct_size = sizeof desc;
    desc.experts = desc.experts ? desc.experts : 64;
    desc.hidden = desc.intermediate = 64;
    desc.strategy = "one_launch";
    desc.precision = MOEGEMM_PRECISION_UNQUANTIZED;
    EXPECT_REFUSAL(api()->query_layer(hopper_context(MOEGEMM_BACKEND_CPU, 0), &desc, &info, &error),
                   MOEGEMM_UNSUPPORTED, refusals[i].words);
  }
}

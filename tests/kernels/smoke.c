/* Every kernel on a tiny problem, in one process, to be run under compute-sanitizer. */
#include "tests/support/fixture.h"
#include "tests/support/layer_fixture.h"
#include "tests/support/pins.h"

#include <stdlib.h>

enum { SMS = 4 }; /* The sanitizer's time follows the threads. */

/* The tallest tile and a short one. First split and from a queue; then in clusters, with runs
 * of rows to list, and with wide shelves or scales per channel. */
static void reach_gemm(moegemm_backend backend, int kernel, format of) {
  fixture_spec spec = {backend,         COUNTS(mg_kernels[kernel].tile_rows - 3, 0, 5),
                       .n = 144,        .k = 288,
                       .sm_limit = SMS, .format = of};
  const pins split = pin_kernel(kernel, "cluster=1,split=2,queue=1");
  const pins clustered = pin_kernel(kernel, "cluster=2,split=1,queue=0");
  const bool has_choices = kernel != MG_KERNEL_SIMT;
  spec.config = has_choices ? split.text : "kernel=simt";
  check_gemm(spec);
  spec.layout = MOEGEMM_LAYOUT_ROW_IDS;
  spec.exponent_spread = 20;
  if (of.weight_type != MOEGEMM_TYPE_MXFP4) {
    spec.format.weight_block_n = !is_packed(of.weight_type);
    spec.format.weight_block_k = MOEGEMM_WHOLE;
  }
  spec.config = has_choices ? clustered.text : spec.config;
  check_gemm(spec);
}

/* Likewise split, and then with runs of rows to list. */
static void reach_dealt_gemm(moegemm_backend backend, int kernel) {
  const pins split = pin_kernel(kernel, is_mma_kernel(kernel) ? "split=2" : "split=2,balance=1");
  for (moegemm_layout layout = 0; layout <= MOEGEMM_LAYOUT_ROW_IDS; layout++)
    check_gemm((fixture_spec){backend, layout, COUNTS(125, 0, 5), .n = 144, .k = 288,
                              .sm_limit = SMS + 1, .format = format_of_kernel(kernel),
                              .config = split.text});
}

static void reach_mxfp8(moegemm_backend backend) {
  for (int i = 0; i < 2 && has_tensor_cores(backend); i++)
    check_gemm((fixture_spec){backend, COUNTS(61, 0, 5), .n = 144, .k = 256, .sm_limit = SMS,
                              .format = mxfp8_format,
                              .config = i ? "family=dequant" : "family=mma"});
}

static layer_spec small_layer(moegemm_backend backend) {
  return (layer_spec){
      backend,
      {.experts = 2, .hidden = 160, .intermediate = 128, .top_k = 2, .max_tokens = 12},
      .biases = true,
      .sm_limit = SMS};
}

/* The GEMMs above take the lean instances, and gathering takes the full ones. */
static void reach_gather_and_fused_activation(moegemm_backend backend, int kernel) {
  const pins config = pin_kernel(kernel, "");
  layer_spec spec = small_layer(backend);
  SET_FORMAT(spec.desc, format_of_kernel(kernel));
  spec.desc.gate_order = kernel % 3;
  spec.desc.gather = MOEGEMM_ON;
  spec.desc.fuse = mg_is_quantized(mg_kernels[kernel].input) ? MOEGEMM_OFF : MOEGEMM_ON;
  spec.desc.w13_config = config.text;
  if (!mg_kernels[kernel].input && mg_shares_gathering(mg_kernels[kernel].tile_rows, 2))
    spec.desc.max_tokens = 41; /* So that a cluster shares the rows out. */
  check_layer(spec);
}

/* Dispatch has a kernel for each form and input type, activation for each order with and without a
 * bias and one for all else, and combine for each form and output type. */
static void reach_stages(moegemm_backend backend) {
  for (int way = 0; way < 6; way++) {
    layer_spec spec = small_layer(backend);
    spec.desc.form = way / 3;
    spec.desc.input_type = MOEGEMM_TYPE_E4M3 + way % 3;
    spec.desc.gate_order = way % 2;
    spec.desc.fuse = spec.desc.gather = MOEGEMM_OFF;
    spec.biases = way >= 2;
    spec.desc.activation = way == 5 ? MOEGEMM_ACTIVATION_SITU : MOEGEMM_ACTIVATION_SILU;
    if (spec.desc.form == MOEGEMM_LAYER_MASKED) {
      spec.desc.top_k = 0;
    } else {
      spec.share = BY_MAP;
      spec.addend = true;
      spec.desc.lot_tokens = way == 1 ? 5 : 0;
    }
    check_layer(spec);
  }
}

static void reach_reordering(moegemm_backend backend) {
  layer_spec spec = small_layer(backend);
  SET_FORMAT(spec.desc, format_of_kernel(MG_KERNEL_dequant_int4_bf16_n128));
  spec.desc.reordered = 1;
  check_layer(spec);
}

static void reach_stripes(moegemm_backend backend) {
  layer_spec spec = small_layer(backend);
  spec.sm_limit = 0;
  spec.desc.w13_config = "split=1,ctas=1";
  spec.desc.w2_config = "kernel=sm90_e4m3_n128_m280,split=1,cluster=1,stripe=1,spare=64";
  check_layer(spec);
}

static void reach_one_launch(moegemm_backend backend, int instance) {
  layer_spec spec = small_layer(backend);
  use_one_launch(&spec.desc, instance);
  if (has_tensor_cores(backend))
    check_layer(spec);
}

static void reach_quantizer(moegemm_backend backend, moegemm_type type) {
  enum { COLS = 144, LAST = COLS - 1 };
  buffer parts[] = {buffer_create(backend, COLS, type_bytes(type)), buffer_create(backend, COLS, 1),
                    buffer_create(backend, 2, sizeof(float))};
  memset(parts[0].host, 0, parts[0].bytes);
  put_number(parts[0].host, type, LAST, -7);
  buffers_upload(parts, 3);
  const moegemm_quantize_args args = {sizeof args,
                                      1,
                                      COLS,
                                      type,
                                      .input = parts[0].twin,
                                      .output = parts[1].twin,
                                      .scales = parts[2].twin};
  EXPECT_OK(api()->quantize(shared_context(backend, SMS), &args, &error));
  buffer_fetch(&parts[1]);
  buffer_fetch(&parts[2]);
  cr_assert_eq(get_number(parts[1].host, MOEGEMM_TYPE_E4M3, LAST) * ((float *)parts[2].host)[1],
               -7);
  for (int i = 0; i < 3; i++)
    buffer_destroy(&parts[i]);
}

static void reach_packing(moegemm_backend backend, moegemm_type type) {
  fixture *f = fixture_create((fixture_spec){backend, COUNTS(1), .n = 80, .k = 160, .sm_limit = SMS,
                                             .format = {type, .input_type = MOEGEMM_TYPE_BF16}});
  void *values = buffer_copy(&f->source.values);
  cr_assert_eq(checkpoint_unpack(&f->source, &f->weights), 0);
  cr_assert_arr_eq(f->source.values.host, values, f->source.values.bytes);
  free(values);
  fixture_destroy(f);
}

BACKEND_TEST(smoke, every_kernel) {
  do_without_guard_bands();
  FOR_EACH_HOPPER_KERNEL (kernel) {
    reach_gemm(backend, kernel, format_of_kernel(kernel));
    reach_gather_and_fused_activation(backend, kernel);
  }
  FOR_EACH_DEQUANT_KERNEL (kernel) {
    reach_dealt_gemm(backend, kernel);
    reach_gather_and_fused_activation(backend, kernel);
  }
  FOR_EACH_MMA_KERNEL (kernel) {
    reach_dealt_gemm(backend, kernel);
    reach_gather_and_fused_activation(backend, kernel);
  }
  reach_mxfp8(backend);
  for (int sample = 0; sample < 3; sample++) /* Each type of weights. */
    reach_gemm(backend, MG_KERNEL_SIMT, sample_formats[sample]);
  for (int instance = 0; instance < ONE_LAUNCH_FORMATS; instance++)
    reach_one_launch(backend, instance);
  reach_stages(backend);
  reach_reordering(backend);
  reach_stripes(backend);
  for (moegemm_type type = MOEGEMM_TYPE_BF16; type <= MOEGEMM_TYPE_FP32; type++)
    reach_quantizer(backend, type);
  for (moegemm_type type = MOEGEMM_TYPE_MXFP4; type <= MOEGEMM_TYPE_UINT4; type++)
    reach_packing(backend, type);
}

/* --model with a config.json, and the presets. */
#include <stdlib.h>
#include <unistd.h>

#include "models/model.h"
#include "support.h"
#include "tests/support/mutate.h"

#define SIZES(hidden, intermediate, experts, top_k)                                                \
  "'hidden_size': " #hidden ", 'moe_intermediate_size': " #intermediate                            \
  ", 'num_experts': " #experts ", 'num_experts_per_tok': " #top_k
#define SMALL SIZES(256, 1536, 16, 2)
#define QUANTIZED(settings) ", 'quantization_config': {" settings "}"
#define FP8 "'quant_method': 'fp8', 'activation_scheme': 'dynamic'"
#define BLOCKS FP8 ", 'weight_block_size': [128, 128]"
#define UE8M0 BLOCKS ", 'scale_fmt': 'ue8m0'"
#define MODELOPT(algorithm) "'quant_method': 'modelopt', 'quant_algo': '" algorithm "'"
#define SCHEME(target, weights, inputs)                                                            \
  "{'targets': ['" target "'], 'weights': {" weights "}, 'input_activations': " inputs "}"
#define SCHEMES(all) "'quant_method': 'compressed-tensors', 'config_groups': {" all "}"
#define COMPRESSED(weights, inputs) SCHEMES("'0': " SCHEME("Linear", weights, inputs))
#define FLOAT8 "'type': 'float', 'num_bits': 8"
#define INT8 "'type': 'int', 'num_bits': 8"
#define INT4_PER(group) "'type': 'int', 'num_bits': 4, 'group_size': " #group
#define AWQ "'quant_method': 'awq', 'bits': 4, 'group_size': 128"
#define GPTQ(group) "'quant_method': 'gptq', 'bits': 4, 'group_size': " #group
#define DESC_ACT GPTQ(128) ", 'desc_act': true"
#define FLOAT4(group) "'type': 'float', 'num_bits': 4, 'group_size': " #group
#define PER_TOKEN(type) "{" type ", 'strategy': 'token', 'dynamic': true}"

static struct options options;
static struct case_list list;
static struct failure failure;
static struct temporary config;

static void clean_up(void) {
  free_cases(&list);
  unlink(config.path);
}

TestSuite(models, .fini = clean_up);

/* Of an object's members, with apostrophes for quotes. */
static const char *write_config(const char *members) {
  char text[2048];
  snprintf(text, sizeof text, "{%s}", members);
  for (char *quote = text; (quote = strchr(quote, '\''));)
    *quote = '"';
  unlink(config.path);
  config = temporary_file(text);
  return config.path;
}

#define LOAD(model, ...)                                                                           \
  load_words(WORDS("explain", "--model", model, __VA_ARGS__), &options, &list, &failure)

/* All that the first case runs with. */
static struct cell describe(void) {
  struct cell text;
  struct draw draw = draw_layer(&list.cases->layer, &options);
  const moegemm_layer_desc *d = &draw.desc;
  const struct size_text group = spell_input_group(&options.operands);
  snprintf(
      text.text, sizeof text.text,
      "%dx%d, %d of %d; activation %d, %g, %g, %g, %g; order %d, biases %d; %s per %s by %s%s%s",
      (int)d->hidden, (int)d->intermediate, (int)d->top_k, (int)d->experts, d->activation,
      limit_of(d), d->activation_alpha, d->activation_offset, d->activation_up_limit, d->gate_order,
      draw.biases, word_for(WEIGHTS, options.operands.weights),
      spell_weight_block(&options.operands).text,
      d->input_group ? group.text : word_for(TYPES, d->input_type),
      d->scale_rounding ? ", rounded" : "", d->reordered ? ", reordered" : "");
  free_draw(&draw);
  return text;
}

Test(models, a_config_gives_the_layer_of_its_preset) {
  static const char *const models[][2] = {
      {"qwen30b", SIZES(2048, 768, 128, 8) ", 'intermediate_size': 6144" QUANTIZED(BLOCKS)},
      {"mixtral", "'hidden_size': 4096, 'intermediate_size': 14336, 'num_local_experts': 8, "
                  "'num_experts_per_tok': 2, 'hidden_act': 'silu'" QUANTIZED(BLOCKS)},
      {"qwen397b",
       "'hidden_size': 1152, 'text_config': {" SIZES(4096, 1024, 512, 10) "}" QUANTIZED(BLOCKS)},
      {"qwen-next", "'text_config': {" SIZES(2560, 640, 512, 10) QUANTIZED(BLOCKS) "}"},
      {"glm53flash", SIZES(4096, 2048, 288, 8) ", 'swiglu_limit': 10.0" QUANTIZED(BLOCKS)},
      {"glm52", SIZES(6144.0, 2.048e3, 256, 8) ", 'swiglu_limit': 0.0" QUANTIZED(BLOCKS)},
      {"v41flash",
       "'model_type': 'deepseek_v41', 'text_config': {'swiglu_limit': 10, " SIZES(
           5120, 2304, 384,
           6) "}" QUANTIZED(FP8 ", 'scale_fmt': 'ue8m0', 'weight_block_size': [32, 32]")},
      {"k3",
       SIZES(
           7168, 3072, 896,
           16) ", 'routed_expert_hidden_size': 3584, 'hidden_act': 'situ', 'activation_situ_beta': "
               "4.0, 'activation_situ_linear_beta': 25.0" QUANTIZED(
                   COMPRESSED(FLOAT4(32), "null"))},
      {"minimax-m3",
       SIZES(6144, 3072, 128,
             4) ", 'swiglu_alpha': 1.702, 'swiglu_limit': 7" QUANTIZED("'quant_method': 'mxfp8'")},
      {"k25", SIZES(7168, 2048, 384, 8) QUANTIZED(COMPRESSED(INT4_PER(32), "null"))},
      {"muse", SIZES(4096, 4096, 256, 8) QUANTIZED(MODELOPT("NVFP4"))},
      {"gptoss20b",
       SIZES(2880, 2880, 32, 4) ", 'model_type': 'gpt_oss', 'swiglu_limit': 7.0" QUANTIZED(
           "'quant_method': 'mxfp4'")},
      {"gemma4", "'hidden_size': 2816, 'moe_intermediate_size': 704, 'num_experts': 128, "
                 "'top_k_experts': 8, 'hidden_activation': 'gelu_pytorch_tanh'" QUANTIZED(
                     COMPRESSED(FLOAT8 ", 'strategy': 'channel'", PER_TOKEN(FLOAT8)))},
      {"nemotron-super",
       SIZES(4096, 2688, 512, 22) ", 'moe_latent_size': 1024, 'mlp_hidden_act': 'relu2', "
                                  "'time_step_limit': [0.0, Infinity]" QUANTIZED(MODELOPT("FP8"))},
      {"nemotron",
       SIZES(2688, 1856, 128,
             6) ", 'moe_latent_size': null, 'mlp_hidden_act': 'relu2'" QUANTIZED(MODELOPT("fp8"))},
  };
  for (int i = 0; i < LENGTH_OF(models); i++) {
    cr_assert(LOAD(models[i][0], "--ep=2", "--tp=2"), "%s", failure.text);
    const struct cell preset = describe();
    cr_assert(LOAD(write_config(models[i][1]), "--ep=2", "--tp=2"), "%s", failure.text);
    const struct cell found = describe();
    cr_expect_str_eq(found.text, preset.text, "%s\n%s\n%s", models[i][0], found.text, preset.text);
  }
}

Test(models, the_format_follows_the_config_the_share_and_the_options) {
  static const char *const formats[][3] = {
      {SMALL QUANTIZED(BLOCKS), "--tp=4", "fp8 per 128x128 by 128"},
      {SMALL QUANTIZED(BLOCKS), "--tp=8", "fp8 per 64x64 by 64"},
      {SMALL QUANTIZED(UE8M0), "--tp=16", "fp8 per 32x32 by 32, rounded"},
      {SMALL QUANTIZED(BLOCKS), "--input-group=token", "fp8 per 128x128 by token"},
      {SMALL QUANTIZED(BLOCKS), "--weight-block=channel", "fp8 per channel by 128"},
      {SMALL QUANTIZED(FP8 ", 'weight_block_size': [32, 32]"), "--tp=1", "fp8 per 32x32 by 32"},
      {SMALL QUANTIZED(FP8 ", 'scale_fmt': 'ue8m0'"), "--tp=1", "fp8 per channel by 128"},
      {SMALL QUANTIZED(UE8M0 ", 'expert_dtype': 'fp4'"), "--tp=16",
       "mxfp4 per 1x32 by 128, rounded"},
      {SMALL ", 'expert_dtype': 'fp4'" QUANTIZED(BLOCKS), "--tp=1", "mxfp4 per 1x32 by 128"},
      {SMALL ", 'model_type': 'deepseek_v4', 'expert_dtype': 'fp8'" QUANTIZED(BLOCKS), "--tp=1",
       "fp8 per 128x128 by 128"},
      {SMALL QUANTIZED(COMPRESSED(INT8, PER_TOKEN(INT8))), "--tp=8", "int8 per channel by token"},
      {SMALL QUANTIZED(COMPRESSED(INT8, "{" INT8 "}")), "--tp=1", "int8 per channel by tensor"},
      {SMALL QUANTIZED(COMPRESSED(FLOAT8 ", 'block_structure': [128, 128]", PER_TOKEN(FLOAT8))),
       "--tp=8", "fp8 per 64x64 by 64"},
      {SMALL QUANTIZED(COMPRESSED(
           FLOAT4(32),
           "{" FLOAT8 ", 'group_size': 32, 'dynamic': true, 'scale_dtype': 'torch.uint8'}")),
       "--tp=1", "mxfp4 per 1x32 by 32, rounded"},
      {SMALL QUANTIZED(SCHEMES("'a': " SCHEME("Linear", INT8, "null") ", 'b': " SCHEME(
           "re:.*experts", FLOAT8, PER_TOKEN(FLOAT8)))),
       "--tp=1", "fp8 per channel by 128"},
      {SMALL QUANTIZED(MODELOPT("NVFP4")), "--weights=mxfp4", "mxfp4 per 1x32 by 128"},
      {SMALL QUANTIZED(MODELOPT("W4A16_NVFP4")), "--compute=fp16", "nvfp4 per 1x16 by fp16"},
      {SMALL QUANTIZED(MODELOPT("MXFP8")), "--tp=16", "mxfp8 per 1x32 by bf16"},
      {SMALL QUANTIZED(UE8M0 ", 'moe_quant_algo': 'NVFP4'"), "--tp=32", "nvfp4 per 1x16 by bf16"},
      {SMALL QUANTIZED(COMPRESSED(FLOAT4(16), "{" FLOAT4(16) "}")), "--tp=1",
       "nvfp4 per 1x16 by bf16"},
      {SMALL QUANTIZED(COMPRESSED(FLOAT8 ", 'group_size': 32", "null")), "--tp=1",
       "mxfp8 per 1x32 by bf16"},
      {SMALL QUANTIZED(COMPRESSED(FLOAT8, "null")), "--tp=1", "fp8 per channel by bf16"},
      {SMALL QUANTIZED(COMPRESSED(INT8 ", 'group_size': 128", "null")), "--tp=8",
       "int8 per 1x64 by bf16"},
      {SMALL QUANTIZED(
           COMPRESSED(INT4_PER(64) ", 'symmetric': false, 'actorder': 'weight'", "null")),
       "--tp=1", "uint4 per 1x64 by bf16"},
      {SMALL QUANTIZED(COMPRESSED(INT4_PER(null), "null")), "--tp=1", "int4 per channel by bf16"},
      {SMALL ", 'torch_dtype': 'float16'" QUANTIZED(AWQ), "--tp=1", "uint4 per 1x128 by fp16"},
      {SMALL QUANTIZED(AWQ ", 'zero_point': false"), "--tp=8", "int4 per 1x64 by bf16"},
      {SMALL QUANTIZED(GPTQ(32) ", 'sym': false, 'desc_act': false"), "--tp=1",
       "uint4 per 1x32 by bf16"},
      {SMALL QUANTIZED(GPTQ(-1) ", 'desc_act': true"), "--tp=1", "int4 per channel by bf16"},
      {SMALL QUANTIZED(DESC_ACT), "--ep=2", "int4 per 1x128 by bf16, reordered"},
      {SMALL QUANTIZED(DESC_ACT), "--weights=int4", "int4 per 1x128 by bf16"},
      {SMALL QUANTIZED(COMPRESSED(INT4_PER(32) ", 'actorder': 'group'", "null")), "--tp=1",
       "int4 per 1x32 by bf16, reordered"},
      {SMALL QUANTIZED("'quant_method': 'mxfp4'"), "--tp=1", "mxfp4 per 1x32 by bf16"},
      {SMALL QUANTIZED("'quant_method': 'mxfp4'"), "--precision=quantized",
       "mxfp4 per 1x32 by 128"},
      {SMALL QUANTIZED(BLOCKS), "--compute=bf16", "fp8 per 128x128 by bf16"},
      {SIZES(256, 704, 16, 2), "--weights=int8", "int8 per 64x64 by 64"},
  };
  for (int i = 0; i < LENGTH_OF(formats); i++) {
    cr_assert(LOAD(write_config(formats[i][0]), formats[i][1]), "%s", failure.text);
    const struct cell found = describe();
    cr_expect_str_eq(strrchr(found.text, ';') + 2, formats[i][2], "%d: %s", i, found.text);
  }
}

Test(models, the_first_presets_keep_128x128_blocks_for_any_share) {
  cr_assert(LOAD("qwen235b", "--tp=8"));
  EXPECT_IN(describe().text, "4096x192, 8 of 128");
  EXPECT_IN(describe().text, "fp8 per 128x128 by 128");
  cr_assert(LOAD("v4pro", "--ep=8"));
  EXPECT_IN(describe().text, "fp8 per 128x128 by 128, rounded");
}

Test(models, a_bad_config_gets_its_key_named) {
  static const char *const bad[][2] = {
      {"'hidden_size': 256, 'intermediate_size': 512",
       "no experts: no value is given for n_routed_experts"},
      {"'text_config': {'num_experts': null}", "it has no experts"},
      {"'num_local_experts': 0", "num_local_experts is \"0\""},
      {"'num_experts': 8", "no top-k: no value is given"},
      {"'num_experts': '8'", "num_experts is the text \"8\"; it must be a number"},
      {SIZES(256, 512, 4, 6),
       "num_experts_per_tok is \"6\"; it must be a whole number from 1 to 4"},
      {SIZES(7.168, 512, 4, 2), "hidden_size is \"7.168\""},
      {SIZES(256, 1407, 4, 2), "moe_intermediate_size is 1407; it must be a multiple of 16"},
      {SMALL ", 'hidden_act': 'relu'", "hidden_act is \"relu\"; it must be silu"},
      {SMALL ", 'n_group': 3, 'topk_group': 2", "n_group must divide the experts"},
      {SMALL ", 'n_group': 16, 'topk_group': 1", "topk_group of those groups"},
      {SMALL ",\n'vocab_size' 5", "at line 2"},
      {SMALL, "it has no quantization_config"},
      {SMALL QUANTIZED("'quant_method': 'hqq'"), "the quant_method \"hqq\", which moegemm lacks"},
      {SMALL QUANTIZED("'quant_method': 'gptq', 'bits': 3"), "the bits 3"},
      {SMALL QUANTIZED(GPTQ(256)), "the group_size 256"},
      {SMALL QUANTIZED(MODELOPT("W4A8_AWQ")), "the quant_algo \"W4A8_AWQ\""},
      {SMALL QUANTIZED(UE8M0 ", 'moe_quant_algo': 'NVFP6'"), "the moe_quant_algo \"NVFP6\""},
      {SMALL QUANTIZED(BLOCKS ", 'expert_dtype': 'int4'"), "the expert_dtype \"int4\""},
      {SMALL QUANTIZED(FP8 ", 'weight_block_size': [128]"), "the weight_block_size [128]"},
      {SMALL QUANTIZED(COMPRESSED(FLOAT4(64), "null")), "\"num_bits\":4,\"group_size\":64"},
      {SMALL QUANTIZED(COMPRESSED(INT8 ", 'group_size': 32, 'actorder': 'group'", "null")),
       "the actorder \"group\""},
      {SMALL QUANTIZED(COMPRESSED(INT8 ", 'symmetric': false", "null")), "the weights {"},
      {SMALL QUANTIZED(COMPRESSED(FLOAT8, PER_TOKEN(INT8))), "the input_activations {"},
      {SMALL QUANTIZED(COMPRESSED(INT8, PER_TOKEN(INT8 ", 'symmetric': false"))),
       "\"symmetric\":false"},
      {SMALL QUANTIZED(SCHEMES("")), "the config_groups {}"},
      {SMALL QUANTIZED(SCHEMES("'a': " SCHEME("x", INT8, PER_TOKEN(INT8)) ", 'b': " SCHEME(
           "y", FLOAT8, PER_TOKEN(FLOAT8)))),
       "its config_groups differ"},
  };
  for (int i = 0; i < LENGTH_OF(bad); i++) {
    cr_expect_not(LOAD(write_config(bad[i][0]), "--ep=1"), "%s", bad[i][0]);
    EXPECT_IN(failure.text, bad[i][1]);
    EXPECT_IN(failure.text, config.path);
  }
  cr_expect_not(LOAD("qwen-next", "--tp=8"));
  EXPECT_IN(failure.text, "80, is no multiple of 32, which blocks of 128x128 need");
}

Test(models, a_folder_stands_for_its_config) {
  char folder[] = P_tmpdir "/moegemm-test-XXXXXX", path[sizeof folder + sizeof "/config.json"];
  snprintf(path, sizeof path, "%s/config.json", mkdtemp(folder));
  cr_expect_not(LOAD(folder, "--ep=1"));
  EXPECT_IN(failure.text, path);
  cr_assert_eq(rename(write_config(SMALL ", 'model_type': 'qwen3_moe'" QUANTIZED(BLOCKS)), path),
               0);
  const bool loaded = LOAD(folder, "--ep=4", "--tp=2", "--tokens=3,70");
  unlink(path);
  rmdir(folder);
  cr_assert(loaded && list.count == 2, "%s", failure.text);
  cr_expect_str_eq(list.cases[1].name, "qwen3_moe-ep4-tp2-70");
  EXPECT_IN(describe().text, "256x768, 2 of 4");
}

/* Of a folder with a config.json and an hf_quant_config.json. */
static bool load_pair(const char *members, const char *members_beside) {
  char folder[] = P_tmpdir "/moegemm-test-XXXXXX", path[sizeof folder + 32], beside[sizeof path];
  snprintf(path, sizeof path, "%s/config.json", mkdtemp(folder));
  snprintf(beside, sizeof beside, "%s/hf_quant_config.json", folder);
  cr_assert_eq(rename(write_config(members), path), 0);
  cr_assert_eq(rename(write_config(members_beside), beside), 0);
  const bool loaded = LOAD(folder, "--ep=1");
  unlink(path);
  unlink(beside);
  rmdir(folder);
  return loaded;
}

Test(models, a_config_without_a_format_takes_modelopt_s_beside_it) {
  cr_assert(load_pair(SMALL, "'quantization': {'quant_algo': 'FP8'}"), "%s", failure.text);
  EXPECT_IN(describe().text, "fp8 per channel by 128");
  cr_assert(load_pair(SMALL QUANTIZED(BLOCKS), "'quantization': {'quant_algo': 'NVFP4'}"));
  EXPECT_IN(describe().text, "fp8 per 128x128 by 128");
  cr_assert(load_pair(SMALL, "'quantization': {'quant_algo': 'NVFP4'}"));
  EXPECT_IN(describe().text, "nvfp4 per 1x16 by bf16");
  cr_expect_not(load_pair(SMALL, "'quantization': {'quant_algo': 'W4A8_AWQ'}"));
  EXPECT_IN(failure.text, "hf_quant_config.json");
  EXPECT_IN(failure.text, "the quant_algo \"W4A8_AWQ\"");
  cr_expect_not(load_pair(SMALL, "'quantization': {"));
  EXPECT_IN(failure.text, "hf_quant_config.json: unexpected end of data at line 1");
}

Test(models, a_token_keeps_to_its_router_s_groups) {
  cr_assert(LOAD(write_config(SIZES(256, 128, 256, 8) ", 'n_group': 8, 'topk_group': 4"),
                 "--weights=fp8", "--ep=8", "--tokens=500"));
  int32_t *ids = route_tokens(&list.cases->layer, ROUTING_RANDOM, 0);
  int most = 0;
  unsigned all = 0;
  for (int token = 0; token < 500; token++) {
    unsigned groups = 0;
    for (int i = 0; i < 8; i++)
      groups |= 1u << ids[token * 8 + i] / 32;
    most = (int)larger(most, __builtin_popcount(groups));
    all |= groups;
  }
  free(ids);
  cr_expect(most == 4 && all == 0xff);
}

Test(models, explain_says_whether_a_checkpoint_gets_tuned_kernels) {
  const char *path = write_config(SMALL QUANTIZED(BLOCKS));
  struct outcome outcome =
      run_to_status(0, WORDS("explain", "--device=h20", "--model", path, "--tp=8"));
  EXPECT_IN(outcome.out, "gets tuned kernels on the NVIDIA H20");
  EXPECT_IN(outcome.out, "with fp8 weights per 64x64 and inputs per 64\n");
  EXPECT_IN(outcome.out, "_g64_");

  path = write_config(SMALL QUANTIZED(FP8 ", 'weight_block_size': [8, 128]"));
  outcome = run_to_status(0, WORDS("explain", "--device=h100", "--model", path, "--format=tsv"));
  EXPECT_IN(outcome.err, "gets only the much slower portable kernel on the NVIDIA H100");
  cr_expect_eq(tsv_rows(outcome.out), 3);

  path = write_config(SMALL QUANTIZED("'quant_method': 'mxfp4'"));
  outcome = run_to_status(0, WORDS("explain", "--device=h100", "--model", path));
  EXPECT_IN(outcome.out, "gets tuned kernels on the NVIDIA H100");
  EXPECT_IN(outcome.out, "with mxfp4 weights per 1x32 and inputs in bf16\n");
  outcome =
      run_to_status(1, WORDS("explain", "--device=h100", "--model", path, "--input-group=16"));
  EXPECT_IN(outcome.out, "gets no kernel on the");
  outcome =
      run_to_status(1, WORDS("explain", "--device=h100", "--model", path, "--config=gather=0"));
  cr_expect_null(strstr(outcome.out, "gets tuned kernels"), "%s", outcome.out);

  path = write_config(SMALL QUANTIZED(MODELOPT("W4A8_AWQ")));
  outcome = run_to_status(2, WORDS("explain", "--device=h100", "--model", path));
  EXPECT_IN(outcome.err, "gets no kernel, since");
}

Test(models, reordered_groups_run_unless_ranks_cut_them) {
  const char *path = write_config(SIZES(256, 128, 4, 2) QUANTIZED(DESC_ACT));
  struct outcome outcome = run_to_status(0, WORDS("explain", "--device=h100", "--model", path));
  EXPECT_IN(outcome.out, "dispatch,reorder,w13");
  EXPECT_IN(outcome.out, "gets tuned kernels");
  outcome = run_to_status(
      0, WORDS("bench", "--model", path, "--tokens=3", "--router=softmax", "--format=tsv"));
  cr_expect(isfinite(tsv_number(outcome.out, 0, "reorder_us")));
  outcome = run_to_status(0, WORDS("validate", "--model", path, "--tokens=9", "--ep=2",
                                   "--form=masked", "--format=tsv"));
  cr_expect_gt(tsv_number(outcome.out, 0, "error"), 1e-3);
  cr_expect_not(LOAD(path, "--tp=2"));
  EXPECT_IN(failure.text, "reordered, so a rank's share of w2 has groups of unequal size");
}

Test(models, activations_that_no_preset_has_are_valid) {
  static const char *const configs[] = {
      SMALL ", 'hidden_act': 'gelu'",      SMALL ", 'hidden_act': 'swiglustep'",
      SMALL ", 'hidden_act': 'relu2'",     SMALL ", 'hidden_act': 'situ'",
      SMALL ", 'hidden_act': 'swigluoai'", SMALL ", 'mlp_hidden_act': 'silu'",
      SMALL ", 'swiglu_limit': 1e30"};
  for (int i = 0; i < LENGTH_OF(configs); i++) {
    const struct outcome outcome =
        run_to_status(0, WORDS("validate", "--format=tsv", "--only=qwen30b-32", "--like",
                               write_config(configs[i])));
    cr_expect_gt(tsv_number(outcome.out, 0, "error"), 1e-3, "%s", configs[i]);
  }
}

Test(models, fuzzed_configs_are_refused_with_a_reason_or_give_sound_cases) {
  int accepted = 0;
  for (uint64_t seed = 0; seed < 2000; seed++) {
    char text[1024] = SMALL ", 'n_group': 4, 'topk_group': 2" QUANTIZED(UE8M0);
    uint64_t state = seed;
    text[mutate_text(text, strlen(text), sizeof text - 1, &state)] = '\0';
    failure = (struct failure){0};
    const bool loaded = LOAD(write_config(text), "--tokens=4");
    const struct layer_case *layer = loaded ? &list.cases->layer : NULL;
    cr_assert(layer ? layer->hidden > 0 && layer->top_k <= layer->experts && *describe().text
                    : *failure.text,
              "%s", text);
    accepted += loaded;
  }
  cr_expect_gt(accepted, 20);
}

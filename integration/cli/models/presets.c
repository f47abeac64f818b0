#include <stdio.h>
#include <unistd.h>

#include "models/model.h"

static const struct recipe PLAIN = {.activation = MOEGEMM_ACTIVATION_SILU};
static const struct recipe CLAMPED = {.activation = MOEGEMM_ACTIVATION_CLAMPED_SILU};
static const struct recipe V4 = {MOEGEMM_ACTIVATION_CLAMPED_SILU,
                                 .weighting = MOEGEMM_WEIGHT_BEFORE_W2,
                                 .scale_rounding = MOEGEMM_SCALES_POWER_OF_TWO};
static const struct recipe V41 = {MOEGEMM_ACTIVATION_CLAMPED_SILU,
                                  .scale_rounding = MOEGEMM_SCALES_POWER_OF_TWO};
static const struct recipe KIMI_K3 = {MOEGEMM_ACTIVATION_SITU, .limit = 4, .up_limit = 25};
static const struct recipe MINIMAX = {MOEGEMM_ACTIVATION_CLAMPED_SILU, .limit = 7, .alpha = 1.702f,
                                      .offset = 1};
static const struct recipe GEMMA = {.activation = MOEGEMM_ACTIVATION_GELU_TANH};
static const struct recipe NEMOTRON = {MOEGEMM_ACTIVATION_SQUARED_RELU,
                                       .gate_order = MOEGEMM_GATE_NONE};
const struct recipe GPT_OSS = {MOEGEMM_ACTIVATION_GPT_OSS, .gate_order = MOEGEMM_GATE_ALTERNATING,
                               .biases = true};

static const struct operand_format BLOCKS = {.weights = FP8};
static const struct operand_format CHANNELS = {FP8, 1, .weight_block_k = MOEGEMM_WHOLE};
static const struct operand_format MXFP4_BY_BF16 = {MXFP4, .input_type = MOEGEMM_TYPE_BF16};
#define USUAL(kind) &(const struct operand_format){.weights = (kind)}

static const struct preset {
  const char *name;
  int64_t hidden, intermediate, experts, top_k;
  const struct recipe *recipe;
  const struct operand_format *format; /* With NULL it is that of the options, for any share. */
} PRESETS[] = {
    {"v4pro", 7168, 3072, 384, 6, &V4, NULL},
    {"v4flash", 4096, 2048, 256, 6, &V4, NULL},
    {"v3", 7168, 2048, 256, 8, &PLAIN, NULL},
    {"k2", 7168, 2048, 384, 8, &PLAIN, NULL},
    {"qwen235b", 4096, 1536, 128, 8, &PLAIN, NULL},
    {"qwen30b", 2048, 768, 128, 8, &PLAIN, NULL},
    {"mixtral", 4096, 14336, 8, 2, &PLAIN, NULL},
    {"gptoss", 2880, 2880, 128, 4, &GPT_OSS, NULL},
    {"gptoss120b", 2880, 2880, 128, 4, &GPT_OSS, &MXFP4_BY_BF16},
    {"gptoss20b", 2880, 2880, 32, 4, &GPT_OSS, &MXFP4_BY_BF16},
    {"k25", 7168, 2048, 384, 8, &PLAIN, &(const struct operand_format){INT4, .weight_block_k = 32}},
    {"v41flash", 5120, 2304, 384, 6, &V41, USUAL(MXFP4)},
    {"k3", 3584, 3072, 896, 16, &KIMI_K3, &MXFP4_BY_BF16},
    {"glm53flash", 4096, 2048, 288, 8, &CLAMPED, &BLOCKS},
    {"glm52", 6144, 2048, 256, 8, &PLAIN, &BLOCKS},
    {"qwen35b", 2048, 512, 256, 8, &PLAIN, &BLOCKS},
    {"qwen122b", 3072, 1024, 256, 8, &PLAIN, &BLOCKS},
    {"qwen397b", 4096, 1024, 512, 10, &PLAIN, &BLOCKS},
    {"qwen-next", 2560, 640, 512, 10, &PLAIN, &BLOCKS},
    {"minimax-m3", 6144, 3072, 128, 4, &MINIMAX, USUAL(MXFP8)},
    {"muse", 4096, 4096, 256, 8, &PLAIN, USUAL(NVFP4)},
    {"gemma4", 2816, 704, 128, 8, &GEMMA, &CHANNELS},
    {"nemotron", 2688, 1856, 128, 6, &NEMOTRON, &CHANNELS},
    {"nemotron-super", 1024, 2688, 512, 22, &NEMOTRON, &CHANNELS},
};

const char *preset_names(void) {
  static char names[LENGTH_OF(PRESETS) * sizeof((struct model){0}.name)];
  *names = '\0';
  for (int i = 0; i < LENGTH_OF(PRESETS); i++)
    append_item(names, sizeof names, ", ", "%s", PRESETS[i].name);
  return names;
}

bool find_model(const char *option, const char *text, struct model *model,
                struct failure *failure) {
  for (const struct preset *preset = PRESETS; preset < PRESETS + LENGTH_OF(PRESETS); preset++) {
    if (!same_word(text, preset->name))
      continue;
    *model = (struct model){.layer = {preset->hidden, preset->intermediate, preset->experts,
                                      .top_k = preset->top_k, .recipe = *preset->recipe},
                            .format = *(preset->format ? preset->format : &BLOCKS),
                            .keeps_blocks = !preset->format};
    snprintf(model->name, sizeof model->name, "%s", preset->name);
    return true;
  }
  if (access(text, F_OK) != 0)
    return FAIL(failure,
                "%s is \"%.200s\"; it must be %s, or the path of a config.json or its folder",
                option, text, preset_names());
  return read_model_config(text, model, failure);
}

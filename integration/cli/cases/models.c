#include "cases/models.h"

#include <inttypes.h>
#include <stdio.h>

#include "reference/numbers.h"

const struct choice MODELS[] = {{"v4pro", V4PRO},     {"v4flash", V4FLASH},   {"v3", V3},
                                {"k2", K2},           {"qwen235b", QWEN235B}, {"qwen30b", QWEN30B},
                                {"mixtral", MIXTRAL}, {"gptoss", GPTOSS},     {NULL, 0}};

static const struct recipe USUAL = {.activation = MOEGEMM_ACTIVATION_SILU};
static const struct recipe DEEPSEEK_V4 = {.activation = MOEGEMM_ACTIVATION_CLAMPED_SILU,
                                          .weighting = MOEGEMM_WEIGHT_BEFORE_W2,
                                          .scale_rounding = MOEGEMM_SCALES_POWER_OF_TWO};
static const struct recipe GPT_OSS = {.activation = MOEGEMM_ACTIVATION_GPT_OSS,
                                      .gate_order = MOEGEMM_GATE_ALTERNATING,
                                      .biases = true};

static const struct preset {
  int64_t hidden, intermediate, experts, top_k;
  const struct recipe *recipe;
} PRESETS[] = {
    [V4PRO] = {7168, 3072, 384, 6, &DEEPSEEK_V4}, [V4FLASH] = {4096, 2048, 256, 6, &DEEPSEEK_V4},
    [V3] = {7168, 2048, 256, 8, &USUAL},          [K2] = {7168, 2048, 384, 8, &USUAL},
    [QWEN235B] = {4096, 1536, 128, 8, &USUAL},    [QWEN30B] = {2048, 768, 128, 8, &USUAL},
    [MIXTRAL] = {4096, 14336, 8, 2, &USUAL},      [GPTOSS] = {2880, 2880, 128, 4, &GPT_OSS},
};

static const char *name_of(enum model model) {
  return word_for(MODELS, (int32_t)model);
}

struct recipe recipe_of(enum model model) {
  return *PRESETS[model].recipe;
}

static bool check_sharding(enum model model, struct sharding sharding, struct failure *failure) {
  const struct preset *preset = &PRESETS[model];
  if (preset->experts % sharding.expert_parallel != 0)
    return FAIL(failure, "--ep is %" PRId64 "; it must divide the %" PRId64 " experts of %s",
                sharding.expert_parallel, preset->experts, name_of(model));
  if (!sharding.mxfp4 && preset->intermediate % (sharding.tensor_parallel * DIMENSION_STEP) != 0)
    return FAIL(failure,
                "--tp is %" PRId64 "; it must divide the intermediate size of %s, %" PRId64
                ", into multiples of %d",
                sharding.tensor_parallel, name_of(model), preset->intermediate, DIMENSION_STEP);
  return true;
}

/* Such as "v4pro-ep8-128". */
static void name_case(struct named_case *named, enum model model, struct sharding sharding) {
  char ep[24] = "", tp[24] = "";
  if (sharding.expert_parallel > 1)
    snprintf(ep, sizeof ep, "-ep%" PRId64, sharding.expert_parallel);
  if (sharding.tensor_parallel > 1)
    snprintf(tp, sizeof tp, "-tp%" PRId64, sharding.tensor_parallel);
  snprintf(named->name, sizeof named->name, "%s%s%s-%" PRId64, name_of(model), ep, tp,
           named->layer.tokens);
}

bool add_model_cases(enum model model, struct sharding sharding, const char *tokens,
                     struct case_list *list, struct failure *failure) {
  const struct preset *preset = &PRESETS[model];
  const int64_t share = divide_up(preset->intermediate, sharding.tensor_parallel);
  const struct layer_case layer = {
      .hidden = preset->hidden,
      .intermediate = sharding.mxfp4 ? round_up(share, MXFP4_GROUP) : share,
      .experts = preset->experts / sharding.expert_parallel,
      .ranks = sharding.expert_parallel,
      .top_k = preset->top_k,
      .recipe = *preset->recipe,
  };
  list->kind = LAYER_CASES;
  if (!check_sharding(model, sharding, failure) ||
      !add_token_counts("--tokens", tokens, &layer, list, failure))
    return false;
  for (int i = 0; i < list->count; i++)
    name_case(&list->cases[i], model, sharding);
  return true;
}

/* The shapes, the router and the activation in a config.json. */
#include <float.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "models/model.h"
#include "reference/portable.h"
#include "text/file.h"

/* The names that models have for one setting. The first that a config has counts. */
#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

static const struct choice ACTIVATIONS[] =
    CHOICES({"silu", MOEGEMM_ACTIVATION_SILU}, {"swigluoai", MOEGEMM_ACTIVATION_CLAMPED_SILU},
            {"swiglustep", MOEGEMM_ACTIVATION_CAPPED_SILU}, {"gelu", MOEGEMM_ACTIVATION_GELU},
            {"gelu_tanh", MOEGEMM_ACTIVATION_GELU_TANH},
            {"gelu_pytorch_tanh", MOEGEMM_ACTIVATION_GELU_TANH},
            {"relu2", MOEGEMM_ACTIVATION_SQUARED_RELU}, {"situ", MOEGEMM_ACTIVATION_SITU});

/* That of text_config, or else that at the top. */
static yyjson_val *setting(yyjson_val *config, const char *key) {
  yyjson_val *nested = json_member(json_member(config, "text_config"), key);
  return nested ? nested : json_member(config, key);
}

static const char *first_key(yyjson_val *config, const char *const *keys) {
  while (*keys && !setting(config, *keys))
    keys++;
  return *keys;
}

static bool read_count(yyjson_val *config, const char *what, const char *const *keys, int64_t step,
                       int64_t most, int64_t *count, struct failure *failure) {
  const char *key = first_key(config, keys);
  if (!key) {
    char all[256] = "";
    for (; *keys; keys++)
      append_item(all, sizeof all, " or ", "%s", *keys);
    return FAIL(failure, "it has no %s: no value is given for %s", what, all);
  }
  yyjson_val *value = setting(config, key);
  if (*json_string(value))
    return FAIL(failure, "%s is the text %.40s; it must be a number, without quotes", key,
                spell_json(value));
  char text[64];
  snprintf(text, sizeof text, "%.15g", json_number(value)); /* 128.0 is 128. */
  if (!parse_integer(key, isnan(json_number(value)) ? spell_json(value) : text,
                     (struct range){1, most}, count, failure))
    return false;
  return *count % step == 0 ||
         FAIL(failure, "%s is %" PRId64 "; it must be a multiple of %" PRId64, key, *count, step);
}

static bool read_shape(yyjson_val *config, struct layer_case *layer, struct failure *failure) {
  return read_count(config, "experts",
                    KEYS("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts"),
                    1, MOEGEMM_MAX_EXPERTS, &layer->experts, failure) &&
         read_count(config, "top-k",
                    KEYS("top_k_experts", "num_experts_per_tok", "num_experts_per_token",
                         "moe_topk", "moe_top_k", "moe_k"),
                    1, smaller(layer->experts, MOEGEMM_MAX_TOP_K), &layer->top_k, failure) &&
         read_count(
             config, "hidden size",
             KEYS("routed_expert_hidden_size", "moe_latent_size", "moe_hidden_size", "hidden_size"),
             DIMENSION_STEP, MOEGEMM_MAX_DIMENSION, &layer->hidden, failure) &&
         read_count(config, "intermediate size",
                    KEYS("moe_intermediate_size", "expert_ffn_hidden_size", "intermediate_size"),
                    DIMENSION_STEP, MOEGEMM_MAX_DIMENSION, &layer->intermediate, failure);
}

static bool read_groups(yyjson_val *config, struct layer_case *layer, struct failure *failure) {
  const char *const *keys = KEYS("n_group", "num_expert_group"), *key = first_key(config, keys);
  int64_t groups;
  if (!key || json_number(setting(config, key)) <= 1 || !setting(config, "topk_group"))
    return true;
  if (!read_count(config, "groups", keys, 1, layer->experts, &groups, failure) ||
      !read_count(config, "groups", KEYS("topk_group"), 1, groups, &layer->top_groups, failure))
    return false;
  layer->group_experts = layer->experts / groups;
  return (layer->experts % groups == 0 &&
          layer->top_groups * layer->group_experts >= layer->top_k) ||
         FAIL(failure, "%s must divide the experts, and topk_group of those groups hold a token's",
              key);
}

/* Or else zero, which is the library's default. */
static float positive(yyjson_val *config, const char *key) {
  return (float)fmin(fmax(json_number(setting(config, key)), 0), FLT_MAX);
}

static bool read_activation(yyjson_val *config, struct recipe *recipe, struct failure *failure) {
  const char *key = first_key(
      config, KEYS("mlp_hidden_act", "hidden_activation", "hidden_act", "activation_function"));
  if (key && !parse_choice(key, json_string(setting(config, key)), ACTIVATIONS, &recipe->activation,
                           failure))
    return false;
  const float limit = positive(config, "swiglu_limit"), alpha = positive(config, "swiglu_alpha");
  const moegemm_activation named = recipe->activation, clamped = MOEGEMM_ACTIVATION_CLAMPED_SILU;
  const bool silu = named == MOEGEMM_ACTIVATION_SILU;
  if (strcmp(json_string(setting(config, "model_type")), "gpt_oss") == 0)
    *recipe = GPT_OSS;
  else if (setting(config, "mlp_hidden_act")) /* Nemotron's name for it. */
    recipe->gate_order = MOEGEMM_GATE_NONE;
  else if (named == clamped || (silu && alpha > 0)) /* As gpt-oss's, on stacked rows. */
    *recipe = (struct recipe){clamped, limit > 0 ? limit : INFINITY, alpha, .offset = 1};
  else if ((silu && limit > 0) || named == MOEGEMM_ACTIVATION_CAPPED_SILU)
    *recipe = (struct recipe){silu ? clamped : named, .limit = limit};
  else if (named == MOEGEMM_ACTIVATION_SITU)
    *recipe = (struct recipe){named, positive(config, "activation_situ_beta"),
                              .up_limit = positive(config, "activation_situ_linear_beta")};
  return true;
}

static yyjson_doc *read_json(const char *file, struct failure *failure) {
  char *text = read_text(file, failure);
  struct failure cause;
  yyjson_doc *document = text ? parse_json(text, &cause) : NULL;
  if (text && !document)
    describe_failure(failure, "%s: %s", file, cause.text);
  free(text);
  return document;
}

/* Older checkpoints of ModelOpt's have their format in a file beside the config.json. */
static bool read_format(const char *file, yyjson_val *config, const char *expert_dtype,
                        struct model *model, struct failure *failure) {
  yyjson_val *quantization = setting(config, "quantization_config");
  const char *slash = strrchr(file, '/');
  char beside[PATH_MAX];
  snprintf(beside, sizeof beside, "%.*shf_quant_config.json", slash ? (int)(slash + 1 - file) : 0,
           file);
  if (quantization || strcmp(file, "-") == 0 || access(beside, F_OK) != 0)
    return read_quantization(quantization, expert_dtype, model, failure);
  yyjson_doc *document = read_json(beside, failure);
  if (!document)
    return false;
  yyjson_val *top = yyjson_doc_get_root(document), *nested = json_member(top, "quantization");
  struct failure cause;
  const bool read = read_quantization(nested ? nested : top, expert_dtype, model, &cause);
  yyjson_doc_free(document);
  return read || FAIL(failure, "by %s, %s", beside, cause.text);
}

static bool read_model(const char *file, yyjson_val *config, struct model *model,
                       struct failure *failure) {
  const char *type = json_string(json_member(config, "model_type"));
  const int length = (int)strspn(type, NAME_LETTERS);
  snprintf(model->name, sizeof model->name, "%.*s", length ? length : INT_MAX,
           length ? type : "model");
  if (!read_shape(config, &model->layer, failure) || !read_groups(config, &model->layer, failure) ||
      !read_activation(config, &model->layer.recipe, failure))
    return false;
  const char *expert_dtype = json_string(setting(config, "expert_dtype"));
  if (!*expert_dtype && strstr(type, "deepseek_v4"))
    expert_dtype = "fp4";
  struct failure fault;
  if (!read_format(file, config, expert_dtype, model, &fault))
    model->format_fault = fault;
  const char *dtype = first_key(config, KEYS("dtype", "torch_dtype"));
  if (model->format.input_type && dtype &&
      same_word(json_string(setting(config, dtype)), "float16"))
    model->format.input_type = MOEGEMM_TYPE_FP16;
  return true;
}

bool read_model_config(const char *path, struct model *model, struct failure *failure) {
  struct stat status;
  char file[PATH_MAX];
  snprintf(file, sizeof file, "%s%s", path,
           stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? "/config.json" : "");
  yyjson_doc *config = read_json(file, failure);
  if (!config)
    return false;
  *model = (struct model){0};
  struct failure cause;
  const bool read = read_model(file, yyjson_doc_get_root(config), model, &cause);
  yyjson_doc_free(config);
  return read || FAIL(failure, "%s: %s", file, cause.text);
}

/* A quantization_config, read as the Python package's checkpoints/ decides it: FP8 inputs come in
 * groups however coarse their declared scales, and weights per tensor run per channel. */
#include "models/model.h"

/* Those that need no other key. ModelOpt's FP8 runs per channel. */
static const struct choice ALGORITHMS[] = CHOICES({"fp8", FP8}, {"mxfp4", MXFP4}, {"mxfp8", MXFP8},
                                                  {"nvfp4", NVFP4}, {"w4a16_nvfp4", NVFP4});

static const char *text_at(yyjson_val *object, const char *key) {
  return json_string(json_member(object, key));
}

static double number_at(yyjson_val *object, const char *key) {
  return json_number(json_member(object, key));
}

static bool says(yyjson_val *object, const char *key, const char *word) {
  return same_word(text_at(object, key), word);
}

static bool lack(yyjson_val *object, const char *key, struct failure *failure) {
  return FAIL(failure, "its quantization_config has the %s %.400s, which moegemm lacks", key,
              spell_json(json_member(object, key)));
}

static bool is_size(double size, int step) {
  return size > 0 && size <= MOEGEMM_MAX_DIMENSION && fmod(size, step) == 0;
}

/* Of 8-bit weights. Without that key they run per channel. */
static bool read_block(yyjson_val *object, const char *key, struct operand_format *format,
                       struct failure *failure) {
  yyjson_val *block = json_member(object, key);
  const double rows = json_number(json_element(block, 0)),
               cols = json_number(json_element(block, 1));
  if (block && !(is_size(rows, 1) && is_size(cols, DIMENSION_STEP)))
    return lack(object, key, failure);
  format->weight_block_n = block ? (int32_t)rows : 1;
  format->weight_block_k = block ? (int32_t)cols : MOEGEMM_WHOLE;
  return true;
}

static bool reorders(yyjson_val *object, const char *key) {
  return number_at(object, key) == 1 || says(object, key, "group") || says(object, key, "dynamic");
}

/* `order` is the key that may reorder k among the groups. */
static bool read_int4(yyjson_val *object, const char *order, bool symmetric, struct model *model,
                      struct failure *failure) {
  struct operand_format *format = &model->format;
  const double group = number_at(object, "group_size");
  *format = (struct operand_format){symmetric ? INT4 : UINT4, 1, MOEGEMM_WHOLE,
                                    .input_type = MOEGEMM_TYPE_BF16};
  if (!(group > 0))
    return true;
  model->layer.reordered |= reorders(object, order);
  if (!is_size(group, PACKED_K_STEP) || fmod(USUAL_GROUP, group) != 0)
    return lack(object, "group_size", failure);
  format->weight_block_k = (int32_t)group;
  return true;
}

/* ---- compressed-tensors ---- */

static bool read_weights(yyjson_val *scheme, struct model *model, struct failure *failure) {
  struct operand_format *format = &model->format;
  yyjson_val *weights = json_member(scheme, "weights");
  const bool floats = says(weights, "type", "float");
  const double bits = number_at(weights, "num_bits"), group = number_at(weights, "group_size");
  const bool symmetric = number_at(weights, "symmetric") != 0;
  if (!floats && bits == 4)
    return read_int4(weights, "actorder", symmetric, model, failure);
  if (reorders(weights, "actorder"))
    return lack(weights, "actorder", failure);
  *format = (struct operand_format){.weights = floats ? FP8 : INT8};
  if (floats && bits == 4 && (group == 16 || group == 32))
    format->weights = group == 16 ? NVFP4 : MXFP4;
  else if (bits != 8 || !symmetric || (group > 0 && !is_size(group, DIMENSION_STEP)))
    return lack(scheme, "weights", failure);
  else if (floats && group == 32)
    format->weights = MXFP8;
  else if (group > 0)
    *format = (struct operand_format){format->weights, 1, .weight_block_k = (int32_t)group};
  else
    return read_block(weights, "block_structure", format, failure);
  return true;
}

static bool read_inputs(yyjson_val *scheme, struct model *model, struct failure *failure) {
  yyjson_val *inputs = json_member(scheme, "input_activations");
  const bool integers = model->format.weights == INT8;
  if (!inputs || model->format.weights >= NVFP4) {
    model->format.input_type = MOEGEMM_TYPE_BF16;
    return true;
  }
  if (strstr(text_at(inputs, "scale_dtype"), "uint8"))
    model->layer.recipe.scale_rounding = MOEGEMM_SCALES_POWER_OF_TWO;
  const bool floats = says(inputs, "type", "float"), dynamic = number_at(inputs, "dynamic") == 1;
  const double bits = number_at(inputs, "num_bits"), size = number_at(inputs, "group_size");
  const int32_t whole = says(inputs, "strategy", "token") ? MOEGEMM_WHOLE : MOEGEMM_PER_TENSOR;
  const int32_t group = is_size(size, 1) ? (int32_t)size : whole;
  const bool regrouped = floats && (bits == 4 || (bits == 8 && group < 0));
  model->format.input_group = regrouped ? USUAL_GROUP : group;
  return (floats != integers && number_at(inputs, "symmetric") != 0 &&
          (regrouped || (bits == 8 && dynamic != (group == MOEGEMM_PER_TENSOR)))) ||
         lack(scheme, "input_activations", failure);
}

/* Only experts have 4-bit weights. Failing that, a scheme may name them. */
static int claim_to_experts(yyjson_val *scheme) {
  return 2 * (number_at(json_member(scheme, "weights"), "num_bits") == 4) +
         (strstr(spell_json(json_member(scheme, "targets")), "experts") != NULL);
}

static bool read_schemes(yyjson_val *config, struct model *model, struct failure *failure) {
  yyjson_val *schemes = json_member(config, "config_groups"), *scheme;
  int best = -1;
  bool read = lack(config, "config_groups", failure);
  for (int i = 0; (scheme = json_element(schemes, i)); i++)
    best = (int)larger(best, claim_to_experts(scheme));
  for (int i = 0; (scheme = json_element(schemes, i)); i++) {
    if (claim_to_experts(scheme) < best)
      continue;
    const struct operand_format earlier = model->format;
    if (!read_weights(scheme, model, failure) || !read_inputs(scheme, model, failure))
      return false;
    if (read && memcmp(&earlier, &model->format, sizeof earlier) != 0)
      return FAIL(failure, "its config_groups differ, and their targets do not tell the experts'");
    read = true;
  }
  return read;
}

/* ---- DeepSeek's style, and the others ---- */

static bool read_fp8(yyjson_val *config, const char *expert_dtype, struct model *model,
                     struct failure *failure) {
  if (json_member(config, "expert_dtype"))
    expert_dtype = text_at(config, "expert_dtype");
  struct operand_format *format = &model->format;
  if (same_word(expert_dtype, "fp4") || says(config, "store_dtype", "mxfp4"))
    format->weights = MXFP4; /* The blocks are those of the dense layers. */
  else if (*expert_dtype && !same_word(expert_dtype, "fp8"))
    return FAIL(failure, "it has the expert_dtype %.40s, which moegemm lacks",
                quote_json(expert_dtype));
  else if (!read_block(config, "weight_block_size", format, failure))
    return false;
  if (format->weight_block_k != MOEGEMM_WHOLE && says(config, "scale_fmt", "ue8m0") &&
      says(config, "activation_scheme", "dynamic"))
    model->layer.recipe.scale_rounding = MOEGEMM_SCALES_POWER_OF_TWO;
  return true;
}

bool read_quantization(yyjson_val *config, const char *expert_dtype, struct model *model,
                       struct failure *failure) {
  if (!config)
    return FAIL(failure, "it has no quantization_config, and moegemm runs only quantized experts");
  struct operand_format *format = &model->format;
  const char *key = *text_at(config, "moe_quant_algo") ? "moe_quant_algo" : "quant_method";
  if (says(config, key, "fp8"))
    return read_fp8(config, expert_dtype, model, failure);
  if (says(config, key, "compressed-tensors"))
    return read_schemes(config, model, failure);
  const bool awq = says(config, key, "awq");
  if (awq || says(config, key, "gptq"))
    return number_at(config, "bits") != 4 ? lack(config, "bits", failure)
                                          : read_int4(config, "desc_act",
                                                      awq ? number_at(config, "zero_point") == 0
                                                          : number_at(config, "sym") != 0,
                                                      model, failure);
  if (json_member(config, "quant_algo") && !*text_at(config, "moe_quant_algo")) /* ModelOpt's. */
    key = "quant_algo";
  if (!parse_choice(key, text_at(config, key), ALGORITHMS, &format->weights, failure))
    return lack(config, key, failure);
  if (format->weights == FP8)
    return read_block(NULL, "", format, failure);
  format->input_type = MOEGEMM_TYPE_BF16;
  return true;
}

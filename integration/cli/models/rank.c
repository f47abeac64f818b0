#include <inttypes.h>

#include "models/model.h"

enum { SMALLEST_BLOCK = 32 };

/* --weights sets the model's format aside, and any other option replaces its own part. */
static bool choose_format(struct model *model, struct options *options, struct failure *failure) {
  struct operand_format *format = &options->operands;
  if (format->weights) {
    model->layer.reordered = false;
    return settle_format(options, 0, failure);
  }
  if (*model->format_fault.text)
    return FAIL(failure, "%s gets no kernel, since %s; --weights runs its shapes in another format",
                options->layer.model, model->format_fault.text);
  format->weights = model->format.weights;
  format->input_group = model->format.input_group;
  format->weight_block_n = model->format.weight_block_n;
  format->weight_block_k = model->format.weight_block_k;
  return settle_format(options, model->format.input_type, failure);
}

/* No block may straddle gate and up, or two ranks. */
static bool refine_blocks(int64_t share, struct options *options, struct failure *failure) {
  struct operand_format *format = &options->operands;
  const int32_t rows = format->weight_block_n, cols = format->weight_block_k;
  if (options->weight_block || has_e2m1_codes(format->weight_type) || cols == MOEGEMM_WHOLE)
    return true;
  if (share % rows != 0 || share % cols != 0) {
    const int32_t size =
        (int32_t)common_divisor(share, common_divisor(rows > 1 ? rows : cols, cols));
    if (size < SMALLEST_BLOCK)
      return FAIL(failure,
                  "a rank's intermediate size, %" PRId64
                  ", is no multiple of %d, which blocks of %dx%d need; see --tp",
                  share, SMALLEST_BLOCK, rows, cols);
    format->weight_block_n = rows > 1 ? size : 1;
    format->weight_block_k = size;
  }
  if (!options->input_group)
    format->input_group = (int32_t)smaller(format->input_group, format->weight_block_k);
  return true;
}

static bool share_out(struct model *model, int64_t ep, int64_t tp, bool packed,
                      struct failure *failure) {
  struct layer_case *layer = &model->layer;
  if (layer->experts % ep != 0)
    return FAIL(failure, "--ep is %" PRId64 "; it must divide the %" PRId64 " experts of %s", ep,
                layer->experts, model->name);
  if (layer->reordered && tp > 1)
    return FAIL(failure,
                "--tp is %" PRId64 ", but the groups of %s are reordered, so a rank's share of w2 "
                "has groups of unequal size; see --ep",
                tp, model->name);
  if (!packed && layer->intermediate % (tp * DIMENSION_STEP) != 0)
    return FAIL(failure,
                "--tp is %" PRId64 "; it must divide the intermediate size of %s, %" PRId64
                ", into multiples of %d",
                tp, model->name, layer->intermediate, DIMENSION_STEP);
  if (packed && layer->hidden % PACKED_K_STEP != 0)
    return FAIL(failure, "the hidden size of %s is no multiple of %d, as 4-bit weights need",
                model->name, PACKED_K_STEP);
  layer->ranks = ep;
  layer->experts /= ep;
  /* A share of 4-bit weights is rounded up, as in vLLM. */
  layer->intermediate = round_up(divide_up(layer->intermediate, tp), packed ? PACKED_K_STEP : 1);
  return true;
}

bool add_model_cases(struct options *options, struct case_list *list, struct failure *failure) {
  const struct layer_options *asked = &options->layer;
  const int64_t ep = asked->expert_parallel, tp = asked->tensor_parallel;
  struct model model;
  list->kind = LAYER_CASES;
  if (!find_model("--model", asked->model, &model, failure) ||
      !choose_format(&model, options, failure) ||
      !share_out(&model, ep, tp, has_4_bits(options->operands.weight_type), failure) ||
      !(model.keeps_blocks || refine_blocks(model.layer.intermediate, options, failure)) ||
      !add_token_counts("--tokens", asked->tokens ? asked->tokens : DEFAULT_TOKENS, &model.layer,
                        list, failure))
    return false;
  for (struct named_case *one = list->cases; one < list->cases + list->count; one++) {
    snprintf(one->name, sizeof one->name, "%s", model.name); /* Such as "v4pro-ep8-128". */
    if (ep > 1)
      append_item(one->name, sizeof one->name, "-", "ep%" PRId64, ep);
    if (tp > 1)
      append_item(one->name, sizeof one->name, "-", "tp%" PRId64, tp);
    append_item(one->name, sizeof one->name, "-", "%" PRId64, one->layer.tokens);
  }
  return true;
}

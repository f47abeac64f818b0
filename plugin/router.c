#include "plugin/router.h"

#include "plugin/check_args.h"
#include "plugin/check_fields.h"
#include "plugin/error.h"

_Static_assert(MG_MAX_ROUTER_EXPERTS == MOEGEMM_MAX_ROUTER_EXPERTS &&
                   MG_MAX_ROUTER_GROUPS == MOEGEMM_MAX_ROUTER_GROUPS &&
                   (int)MG_SQRT_SOFTPLUS == MOEGEMM_SCORING_SQRT_SOFTPLUS,
               "the kernels' router is the header's");

#define CHECK_UNUSED(field, by) MG_TRY(mg_check_unused(#field, desc->field, by, error))

static moegemm_status check_no_scoring(const moegemm_layer_desc *desc, moegemm_error *error) {
  static const char layer[] = "a layer without a scoring";
  CHECK_UNUSED(logit_type, layer);
  CHECK_UNUSED(router_experts, layer);
  CHECK_UNUSED(router_groups, layer);
  CHECK_UNUSED(router_top_groups, layer);
  CHECK_UNUSED(renormalize, layer);
  CHECK_UNUSED(routed_scale, layer);
  CHECK_UNUSED(shared_slots, layer);
  CHECK_UNUSED(shared_weight, layer);
  return MOEGEMM_OK;
}

static moegemm_status check_groups(const moegemm_layer_desc *desc, mg_top_k *rule,
                                   moegemm_error *error) {
  rule->groups = rule->top_groups = 1;
  rule->group_size = mg_make_divisor(rule->experts);
  if (!desc->router_groups)
    return mg_check_unused("router_top_groups", desc->router_top_groups, "a router without groups",
                           error);
  MG_TRY(mg_check_range("router_groups", desc->router_groups, 0, MG_MAX_ROUTER_GROUPS, error));
  if (rule->experts % desc->router_groups)
    return mg_fail(error, MOEGEMM_INVALID,
                   "router_groups is %d, which does not divide the %d router_experts",
                   desc->router_groups, rule->experts);
  rule->groups = desc->router_groups;
  rule->top_groups = desc->router_top_groups;
  rule->group_size = mg_make_divisor(rule->experts / rule->groups);
  return mg_check_range("router_top_groups (with room for the chosen experts)", rule->top_groups,
                        mg_ceil_div(rule->chosen * rule->groups, rule->experts), rule->groups,
                        error);
}

static moegemm_status read_factor(const char *field, float given, float *factor,
                                  moegemm_error *error) {
  *factor = given == 0 ? 1 : given;
  return isfinite(given)
             ? MOEGEMM_OK
             : mg_fail(error, MOEGEMM_INVALID, "%s is %g; it must be finite", field, given);
}

moegemm_status mg_check_scoring(const moegemm_layer_desc *desc, mg_top_k *rule,
                                moegemm_error *error) {
  *rule = (mg_top_k){0};
  MG_TRY(mg_check_range("scoring", desc->scoring, 0, MOEGEMM_SCORING_SQRT_SOFTPLUS, error));
  if (desc->form == MOEGEMM_LAYER_MASKED)
    CHECK_UNUSED(scoring, "a masked layer");
  if (!desc->scoring)
    return check_no_scoring(desc, error);
  MG_TRY(mg_check_type("router_weight_type", desc->router_weight_type, MG_ONLY(MG_FP32), error));
  MG_TRY(mg_check_type("logit_type", desc->logit_type, MG_FLOAT_TYPES, error));
  MG_TRY(mg_check_range("renormalize", desc->renormalize, 0, 1, error));
  MG_TRY(mg_check_range("shared_slots (of top_k)", desc->shared_slots, 0, desc->top_k - 1, error));
  if (!desc->shared_slots)
    CHECK_UNUSED(shared_weight, "a layer without shared_slots");
  *rule = (mg_top_k){.scoring = (mg_scoring)desc->scoring,
                     .experts = desc->router_experts,
                     .chosen = (int32_t)desc->top_k - desc->shared_slots,
                     .slots = (int32_t)desc->top_k,
                     .renormalize = desc->renormalize,
                     .id_type = mg_type_or(desc->id_type, MG_INT32),
                     .logits.type = mg_type_or(desc->logit_type, MG_FP32)};
  MG_TRY(
      mg_check_range("router_experts", rule->experts, rule->chosen, MG_MAX_ROUTER_EXPERTS, error));
  MG_TRY(read_factor("routed_scale", desc->routed_scale, &rule->scale, error));
  MG_TRY(read_factor("shared_weight", desc->shared_weight, &rule->shared_weight, error));
  return check_groups(desc, rule, error);
}

static moegemm_status take_counts(const mg_target *target, const moegemm_layer_args *args,
                                  mg_layer *layer, moegemm_error *error) {
  MG_CHECK_BUFFER(counts, sizeof(int32_t));
  MG_CHECK_ABSENT(topk_ids, "a masked layer");
  MG_CHECK_ABSENT(topk_weights, "a masked layer");
  MG_CHECK_ABSENT(first_expert, "a masked layer");
  MG_CHECK_ABSENT(expert_map, "a masked layer");
  MG_CHECK_ABSENT(addend, "a masked layer");
  layer->counts = args->counts;
  return MOEGEMM_OK;
}

static moegemm_status take_ids(const mg_target *target, const moegemm_layer_args *args,
                               mg_router *router, moegemm_error *error) {
  MG_CHECK_BUFFER(topk_ids, mg_type_bytes(router->id_type));
  MG_CHECK_BUFFER(topk_weights, mg_type_bytes(router->weight_type));
  router->ids = args->topk_ids;
  router->weights = args->topk_weights;
  return MOEGEMM_OK;
}

static moegemm_status take_logits(const mg_target *target, const moegemm_layer_args *args,
                                  mg_top_k *rule, moegemm_error *error) {
  mg_matrix *logits = &rule->logits;
  MG_CHECK_ABSENT(topk_ids, "a layer with a scoring");
  MG_CHECK_ABSENT(topk_weights, "a layer with a scoring");
  MG_CHECK_BUFFER(router_logits, mg_type_bytes(logits->type));
  MG_CHECK_OPTIONAL(router_bias, sizeof(float));
  MG_CHECK_OPTIONAL(is_padding, sizeof(uint8_t));
  MG_CHECK_OPTIONAL(chosen_ids, mg_type_bytes(rule->id_type));
  MG_CHECK_OPTIONAL(chosen_weights, sizeof(float));
  logits->data = args->router_logits;
  logits->stride = args->router_logits_row_stride;
  rule->bias = args->router_bias;
  rule->is_padding = args->is_padding;
  rule->ids = args->chosen_ids;
  rule->weights = args->chosen_weights;
  return mg_resolve_stride("router_logits_row_stride", &logits->stride, (int32_t)args->tokens,
                           rule->experts, logits->type, mg_type_bytes(logits->type), error);
}

static moegemm_status take_local_experts(const mg_target *target, const moegemm_layer_args *args,
                                         mg_router *router, moegemm_error *error) {
  if (args->expert_map || args->expert_map_length) {
    MG_CHECK_BUFFER(expert_map, sizeof(int32_t));
    MG_TRY(mg_check_range("expert_map_length", args->expert_map_length, 1, INT32_MAX, error));
    MG_CHECK_ABSENT(first_expert, "a layer with an expert_map");
  }
  router->first_expert = args->first_expert;
  router->map = args->expert_map;
  router->map_length = args->expert_map_length;
  return mg_check_range("first_expert", args->first_expert, 0, INT32_MAX, error);
}

moegemm_status mg_take_routing(const mg_target *target, const moegemm_layer_args *args,
                               mg_layer *layer, moegemm_error *error) {
  if (!layer->top_k.scoring) {
    MG_CHECK_ABSENT(router_logits, "a layer without a scoring");
    MG_CHECK_ABSENT(router_bias, "a layer without a scoring");
    MG_CHECK_ABSENT(is_padding, "a layer without a scoring");
    MG_CHECK_ABSENT(chosen_ids, "a layer without a scoring");
    MG_CHECK_ABSENT(chosen_weights, "a layer without a scoring");
  }
  if (layer->masked)
    return take_counts(target, args, layer, error);
  MG_CHECK_ABSENT(counts, "a routed layer");
  MG_TRY(layer->top_k.scoring ? take_logits(target, args, &layer->top_k, error)
                              : take_ids(target, args, &layer->router, error));
  return take_local_experts(target, args, &layer->router, error);
}

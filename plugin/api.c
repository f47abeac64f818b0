/* The vtable, and the one symbol that the library exports. */
#include "plugin/layer_plan.h"
#include "plugin/layer_run.h"
#include "plugin/packing.h"
#include "plugin/plan.h"
#include "plugin/quantize.h"
#include "plugin/run.h"

static const moegemm_api api = {
    .struct_size = sizeof(moegemm_api),
    .major = MOEGEMM_API_MAJOR,
    .minor = MOEGEMM_API_MINOR,
    .version = MG_VERSION,
    .backends = 1U << MOEGEMM_BACKEND_CPU | (unsigned)MG_CUDA << MOEGEMM_BACKEND_CUDA,
    .create_context = mg_create_context,
    .destroy_context = mg_destroy_context,
    .describe_context = mg_describe_context,
    .query_gemm = mg_query_gemm,
    .plan_gemm = mg_plan_gemm,
    .destroy_plan = mg_destroy_plan,
    .run_gemm = mg_run_gemm,
    .rank_gemm_configs = mg_rank_gemm_configs,
    .load_tuning = mg_load_tuning,
    .store_tuning = mg_store_tuning,
    .quantize = mg_quantize,
    .query_layer = mg_query_layer,
    .plan_layer = mg_plan_layer,
    .destroy_layer_plan = mg_destroy_layer_plan,
    .run_layer = mg_run_layer,
    .pack_weights = mg_pack_weights,
    .unpack_weights = mg_unpack_weights,
    .rank_layer_configs = mg_rank_layer_configs,
    .store_layer_tuning = mg_store_layer_tuning,
};

__attribute__((visibility("default"))) const moegemm_api *moegemm_get_api(int32_t major) {
  return major == MOEGEMM_API_MAJOR ? &api : NULL;
}

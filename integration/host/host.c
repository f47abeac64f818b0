/* A minimal host: loads moegemm with dlopen, asks for its layout, and runs a masked GEMM.
 *
 *     host [path of libmoegemm.so]
 *
 * It uses the CPU backend, so that it runs anywhere. On a GPU the steps are the same, with
 * MOEGEMM_BACKEND_CUDA, device memory for the buffers, and a stream in the arguments. */
#include <dlfcn.h>
#include <moegemm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXPERTS = 3, CAPACITY = 8, N = 64, K = 256, E4M3_ONE = 0x38 };
static const int32_t ROW_COUNTS[EXPERTS] = {5, 0, 8};

static moegemm_error error;

static void require(int succeeded, const char *message) {
  if (!succeeded) {
    fprintf(stderr, "host: %s\n", message);
    exit(EXIT_FAILURE);
  }
}

static void check(moegemm_status status) {
  require(status == MOEGEMM_OK, error.message);
}

static const moegemm_api *load_api(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  void *symbol = library ? dlsym(library, "moegemm_get_api") : NULL;
  require(symbol != NULL, dlerror());
  moegemm_get_api_fn get_api;
  memcpy(&get_api, &symbol, sizeof get_api);
  const moegemm_api *api = get_api(MOEGEMM_API_MAJOR);
  require(api != NULL, "the library has another major version");
  return api;
}

static void *filled(const moegemm_gemm_info *info, int64_t bytes, int byte) {
  const size_t size = (size_t)bytes, alignment = (size_t)info->alignment_bytes;
  void *buffer = aligned_alloc(alignment, (size / alignment + 1) * alignment);
  require(buffer != NULL, "out of memory");
  return memset(buffer, byte, size);
}

/* Scales of 1 for the first `run` entries, 2 for the next, and so on. */
static float *counting_scales(const moegemm_gemm_info *info, int64_t runs, int64_t run) {
  float *scales = filled(info, runs * run * (int64_t)sizeof *scales, 0);
  for (int64_t i = 0; i < runs; i++)
    for (int64_t j = 0; j < run; j++)
      scales[i * run + j] = (float)(i + 1);
  return scales;
}

/* Every input and weight is 1, so an output is K times its two scales, which BF16 holds exactly.
 * Rows beyond an expert's count keep their zeros. */
static void check_output(const uint16_t *output) {
  for (int i = 0; i < EXPERTS * CAPACITY * N; i++) {
    const int row = i / N, expert = row / CAPACITY;
    const int expected = row % CAPACITY < ROW_COUNTS[expert] ? K * (row + 1) * (expert + 1) : 0;
    const uint32_t bits = (uint32_t)output[i] << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    require(value == (float)expected, "the result is wrong");
  }
}

static void run(const moegemm_api *api, const moegemm_plan *plan, const moegemm_gemm_info *info) {
  const int64_t rows = (int64_t)EXPERTS * CAPACITY;
  const moegemm_gemm_args args = {
      .struct_size = sizeof args,
      .rows = CAPACITY,
      .expert_index = ROW_COUNTS,
      .input = filled(info, rows * K, E4M3_ONE),
      .input_scales = counting_scales(info, rows, info->input_scale_cols),
      .weights = filled(info, EXPERTS * info->weight_bytes, E4M3_ONE),
      .weight_scales =
          counting_scales(info, EXPERTS, info->weight_scale_rows * info->weight_scale_cols),
      .output = filled(info, rows * N * (int64_t)sizeof(uint16_t), 0),
      .workspace = filled(info, info->workspace_bytes, 0),
      .workspace_bytes = info->workspace_bytes,
  };
  check(api->run_gemm(plan, &args, &error));
  check_output(args.output);
  free((void *)args.input);
  free((void *)args.input_scales);
  free((void *)args.weights);
  free((void *)args.weight_scales);
  free(args.output);
  free(args.workspace);
}

int main(int argc, char **argv) {
  const moegemm_api *api = load_api(argc > 1 ? argv[1] : "libmoegemm.so");
  const moegemm_context_desc cpu = {.struct_size = sizeof cpu, .backend = MOEGEMM_BACKEND_CPU};
  const moegemm_gemm_desc desc = {.struct_size = sizeof desc,
                                  .layout = MOEGEMM_LAYOUT_MASKED,
                                  .experts = EXPERTS,
                                  .n = N,
                                  .k = K,
                                  .max_rows = CAPACITY};
  moegemm_gemm_info info = {.struct_size = sizeof info};
  moegemm_context *context;
  moegemm_plan *plan;
  check(api->create_context(&cpu, &context, &error));
  check(api->query_gemm(context, &desc, &info, &error));
  require(info.weight_layout == MOEGEMM_WEIGHTS_ROW_MAJOR, "the weights would need packing");
  check(api->plan_gemm(context, &desc, &plan, &error));
  run(api, plan, &info);
  check(api->destroy_plan(plan, &error));
  check(api->destroy_context(context, &error));
  printf("moegemm %s ran a masked GEMM on %s, and the result is right\n", api->version,
         info.kernel);
  return EXIT_SUCCESS;
}

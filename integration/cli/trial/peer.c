#include "trial/peer.h"

#include "cublaslt/operands.h"

const struct cublaslt *find_peer_library(const struct host *host) {
  const struct cublaslt *library = NULL;
  struct failure failure;
  if (!on_gpu(host))
    describe_failure(&failure, "it needs a GPU");
  else if (host->options->no_cublaslt)
    describe_failure(&failure, "--no-cublaslt was given");
  else
    library = open_cublaslt(&failure);
  if (!library)
    note("results are checked against FP64 alone; cuBLASLt was not used: %s", failure.text);
  return library;
}

enum cublaslt_route closest_route(const struct trial *trial) {
  const moegemm_gemm_desc *desc = is_layer(trial) ? &trial->draw.w13.desc : &trial->placement.desc;
  if (has_16_bits(desc->input_type))
    return DEQUANTIZED_16_BITS;
  if (desc->weight_type == MOEGEMM_TYPE_INT8)
    return GROUPED_INT8;
  const bool has_scale_modes =
      desc->weight_type == MOEGEMM_TYPE_E4M3 && desc->input_group == USUAL_GROUP &&
      desc->weight_block_n == USUAL_GROUP && desc->weight_block_k == USUAL_GROUP;
  const bool aligned = desc->n % LT_DIMENSION_STEP == 0 && desc->k % LT_DIMENSION_STEP == 0;
  return has_scale_modes && aligned ? BLOCK_SCALED_FP8 : DEQUANTIZED_FP32;
}

const char *route_word(enum cublaslt_route route) {
  static const char *const words[] = {[BLOCK_SCALED_FP8] = "fp8",
                                      [GROUPED_INT8] = "int8",
                                      [DEQUANTIZED_16_BITS] = "16-bit",
                                      [DEQUANTIZED_FP32] = "fp32"};
  return words[route];
}

static bool multiply(struct peer *peer, const struct problem *problem, struct failure *failure) {
  peer->library->destroy(peer->gemm);
  peer->gemm = peer->library->multiply(problem, peer->route, &peer->result, failure);
  return peer->gemm != NULL;
}

/* The library's GEMMs borrow their problems, so none outlives this call. */
static bool compute_layer(struct peer *peer, const struct layer *layer, struct failure *failure) {
  const struct device *device = peer->pool.device = layer->w13.device;
  if (!multiply(peer, &layer->w13, failure))
    return false;
  const struct problem w2 = activate(layer, peer->result, &peer->pool);
  device->finish("the activation after cuBLASLt");
  if (!multiply(peer, &w2, failure))
    return false;
  peer->result = combine(layer, peer->result, &peer->pool);
  device->finish("the sum after cuBLASLt");
  peer->library->destroy(peer->gemm);
  peer->gemm = NULL;
  return true;
}

bool run_peer(struct peer *peer, const struct trial *trial, enum cublaslt_route route) {
  if (!peer->library)
    return false;
  const struct buffers *buffers = &trial->buffers;
  struct failure failure;
  struct errors errors;
  peer->route = route;
  const bool computed = is_layer(trial) ? compute_layer(peer, &trial->layer, &failure)
                                        : multiply(peer, &trial->problem, &failure);
  if (computed && check_result(buffers, peer->result, fp64_reference(buffers), &errors, &failure))
    return true;
  note("%s: cuBLASLt cannot be used on %s: %s", trial->subject->name, route_word(route),
       failure.text);
  close_peer(peer);
  return false;
}

void close_peer(struct peer *peer) {
  if (peer->library)
    peer->library->destroy(peer->gemm);
  release_pool(&peer->pool);
  *peer = (struct peer){.library = peer->library};
}

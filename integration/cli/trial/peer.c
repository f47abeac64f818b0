#include "trial/peer.h"

#include "layer/unfused.h"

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

static bool multiply(struct peer *peer, const struct problem *problem, struct failure *failure) {
  peer->library->destroy(peer->gemm);
  peer->gemm = peer->library->multiply(problem, peer->route, &peer->result, failure);
  return peer->gemm != NULL;
}

/* The library's GEMMs borrow their problems, so none outlives this call. */
static bool compute_layer(struct peer *peer, const struct layer *layer, struct failure *failure) {
  const struct device *device = layer->w13.device;
  peer->pool.device = device;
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
  note("%s: cuBLASLt cannot be used %s: %s", trial->subject->name,
       route == BLOCK_SCALED_FP8 ? "with block scales" : "on FP32", failure.text);
  close_peer(peer);
  return false;
}

void close_peer(struct peer *peer) {
  if (peer->library)
    peer->library->destroy(peer->gemm);
  release_pool(&peer->pool);
  *peer = (struct peer){.library = peer->library};
}

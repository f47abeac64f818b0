#include "trial/peer.h"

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

bool run_peer(struct peer *peer, const struct trial *trial, enum cublaslt_route route) {
  if (!peer->library)
    return false;
  const struct problem *problem = &trial->problem;
  struct failure failure;
  struct errors errors;
  peer->route = route;
  peer->gemm = peer->library->multiply(problem, route, &peer->result, &failure);
  if (peer->gemm && check_result(problem, peer->result, fp64_reference(problem), &errors, &failure))
    return true;
  note("%s: cuBLASLt cannot be used %s: %s", trial->gemm->name,
       route == BLOCK_SCALED_FP8 ? "with block scales" : "on FP32", failure.text);
  close_peer(peer);
  return false;
}

void close_peer(struct peer *peer) {
  if (peer->library)
    peer->library->destroy(peer->gemm);
  peer->gemm = NULL;
}

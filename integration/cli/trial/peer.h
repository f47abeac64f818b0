/* cuBLASLt's part in a trial. Trouble with it is reported, and never stops the trial. */
#ifndef CLI_TRIAL_PEER_H
#define CLI_TRIAL_PEER_H

#include "cublaslt/cublaslt.h"
#include "trial/trial.h"

/* The caller sets `library`, and zeroes the rest. */
struct peer {
  const struct cublaslt *library; /* NULL if it is not to be used. */
  enum cublaslt_route route;
  struct result result;       /* Its values are NULL until it has given a right one. */
  struct cublaslt_gemm *gemm; /* Holds a GEMM's result. */
  struct pool pool;           /* Holds a layer's. */
};

/* cuBLASLt, or NULL with a notice of why it is not used. */
const struct cublaslt *find_peer_library(const struct host *host);

/* The route that takes the trial's input as it is, or else DEQUANTIZED_FP32. */
enum cublaslt_route closest_route(const struct trial *trial);
const char *route_word(enum cublaslt_route route);

/* Computes the trial's GEMM or layer by one route. The result counts only if it agrees with FP64,
 * so that a fault of the reference is never blamed on a kernel. */
bool run_peer(struct peer *peer, const struct trial *trial, enum cublaslt_route route);
void close_peer(struct peer *peer);

#endif

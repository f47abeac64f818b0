/* One draw of a layer's routing, on the host: which rank is measured, and where its rows lie. */
#ifndef CLI_LAYER_DRAW_H
#define CLI_LAYER_DRAW_H

#include "reference/layer.h"
#include "trial/placement.h"

struct draw {
  moegemm_layer_desc desc; /* Without pins. */
  bool biases;
  int64_t first_expert;
  int64_t top_k_length; /* Of the next two, which are [tokens, top_k]. */
  int32_t *ids;
  float *weights;
  float *logits; /* With a scoring: [tokens, all ranks' experts], which give those two. */

  /* The rows of the layer's input and output. Routed tokens count as those of one expert. */
  struct placement ends;
  /* The references' two GEMMs, whose rows are their slots. */
  struct placement w13, w2;
  struct route *routes; /* For each slot of those. */
  int32_t *terms;       /* For each slot of `ends`, the slots that add up to it, or NO_SLOT. */
  int64_t terms_per_sum;
  int64_t *activations; /* How many feed each row of `ends`. */
};

/* Takes the rank that gets the most rows, since all others wait for it. */
struct draw draw_layer(const struct layer_case *layer, const struct options *options);
void free_draw(struct draw *draw);

/* Makes the references keep 16 bits: the input's, and BF16 activations, as one launch has. */
void unquantize(struct draw *draw);

static inline bool is_masked(const struct draw *draw) {
  return draw->desc.form == MOEGEMM_LAYER_MASKED;
}

/* What any layer has to move: the live experts' weights, the input rows that one of them needs,
 * and the output. */
double touched_bytes(const struct draw *draw);

#endif

/* Random problems: any shape, routing, format, stride, option, SM limit and pinned config. A seed
 * gives the same problem on every backend. */
#ifndef MG_TESTS_DRAW_H
#define MG_TESTS_DRAW_H

#include "tests/support/fixture.h"
#include "tests/support/layer_fixture.h"
#include "tests/support/pins.h"

enum { MOST_DRAWN_EXPERTS = 1100 };

/* Their specs point to their other fields. */
typedef struct {
  fixture_spec spec;
  int32_t counts[MOST_DRAWN_EXPERTS];
  pins config;
} drawn_gemm;

typedef struct {
  layer_spec spec;
  pins w13_config;
  pins w2_config;
} drawn_layer;

void draw_gemm(moegemm_backend backend, uint64_t seed, drawn_gemm *drawn);
/* Draws the parameters and the scale rounding of the activation and gate order that `desc` has. */
void draw_activation(moegemm_layer_desc *desc, uint64_t *state);

void draw_layer(moegemm_backend backend, uint64_t seed, drawn_layer *drawn);

#endif

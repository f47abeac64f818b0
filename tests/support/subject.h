/* A GEMM or a layer behind one interface, for tests of what holds for every way to multiply. */
#ifndef MG_TESTS_SUBJECT_H
#define MG_TESTS_SUBJECT_H

#include "tests/support/fixture.h"
#include "tests/support/layer_fixture.h"

/* A variant is a sample format in a way: one of a GEMM's layouts, or a layer's form, fused and
 * gathered or not. Half of them split tiles and take them from a queue, which uses all of the
 * workspace. The CPU has fewer, since it neither fuses nor gathers. */
int variant_count(moegemm_backend backend);
bool is_layer_variant(int variant);

#define FOR_EACH_VARIANT(variant, backend)                                                         \
  for (int32_t variant = 0; (variant) < variant_count(backend); (variant)++)

typedef struct {
  moegemm_backend backend;
  int variant;
  int32_t experts; /* A lone expert gets every row. Several start with a random routing. */
  int32_t rows;    /* The most of an expert, or a routed layer's tokens. */
  int32_t n;       /* A layer's intermediate size. */
  int32_t k;       /* A layer's hidden size. */
  int32_t sm_limit;
} subject_spec;

typedef struct {
  subject_spec spec;
  fixture *gemm; /* One of these two is NULL. */
  layer_fixture *layer;
  void *stream;
  bool masked;
  bool routes_by_id;
  const buffer *routing, *input, *input_scales, *output, *workspace;
} subject;

subject subject_create(subject_spec spec);

/* These take over a fixture. An expert of the first gets up to `most_rows` rows. */
subject subject_of_gemm(fixture *f, int32_t most_rows);
subject subject_of_layer(layer_fixture *f);

void subject_destroy(subject *s);

/* These change the host's bytes. The first changes only `routing`. */
void subject_route(const subject *s, uint64_t seed);
void subject_spoil_unused(const subject *s);

void subject_upload(const subject *s);
void subject_download(const subject *s);
void subject_run(const subject *s); /* Upload, launch and download. */

/* Runs the plan of `planned` on the buffers and stream of `s`. Any thread may call it. */
moegemm_status subject_launch(const subject *planned, const subject *s, moegemm_error *error);

/* The host's output is right, and nothing was clamped. */
void subject_check(const subject *s);

#endif

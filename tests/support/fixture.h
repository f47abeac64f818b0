/* One GEMM through the vtable, with random operands, guard bands and a check of its own in FP64. */
#ifndef MG_TESTS_FIXTURE_H
#define MG_TESTS_FIXTURE_H

#include "tests/support/checkpoint.h"

#define COUNTS(...)                                                                                \
  .counts = (const int32_t[]){__VA_ARGS__},                                                        \
  .experts = sizeof((int32_t[]){__VA_ARGS__}) / sizeof(int32_t)
#define FOR_EACH_LAYOUT(layout)                                                                    \
  for (moegemm_layout layout = 0; (layout) <= MOEGEMM_LAYOUT_MASKED; (layout)++)

typedef enum { ROW_MAJOR, COLUMN_MAJOR, PADDED, REVERSED, SCALE_ORDERS } scale_order;

typedef struct {
  moegemm_backend backend;
  moegemm_layout layout;
  int32_t experts;
  int32_t n;
  int32_t k;
  const int32_t *counts; /* Rows of each expert. */
  int32_t rows;          /* As in moegemm_gemm_args. Default: a few more than `counts` need. */
  int32_t headroom;      /* What the plan's max_rows has beyond `rows`. */
  int32_t alignment;     /* Default: 1. */
  moegemm_type output_type;
  scale_order scales;
  int32_t scale_spread; /* Scales differ by up to this many powers of two. */
  int32_t row_padding;  /* Elements after each input and output row. */
  int32_t sm_limit;
  int32_t expected_rows;
  bool batch_invariant;
  bool one_sign; /* No value is negative. */
  format format;
  int32_t exponent_spread; /* Of packed weights' scales. From 12 up, MXFP4's cannot be folded. */
  const char *config;      /* It must suit a Hopper GPU. Where it does not suit, it is dropped. */
  uint64_t seed;
} fixture_spec;

typedef struct {
  fixture_spec spec;
  moegemm_gemm_desc desc; /* Of the plan. */
  moegemm_plan *plan;
  moegemm_gemm_args args; /* For the twins. */
  int32_t total_rows;
  int32_t groups;    /* Of input scales. */
  checkpoint source; /* What `weights` are packed from, if they are. */
  char kernel[64];
  int32_t *owners; /* Each row's expert, or -1. */
  buffer index, input, input_scales, weights, weight_scales, output, workspace, status;
} fixture;

/* What a Hopper GPU answers to a query. The kernel is "" if it refuses. */
moegemm_gemm_info fixture_on_hopper(fixture_spec spec);

fixture *fixture_create(fixture_spec spec);
void fixture_destroy(fixture *f);

moegemm_type fixture_input_type(const fixture *f);
size_t fixture_row_bytes(const fixture *f); /* Of the input, without padding. */

/* These change or point to the host's bytes. */
void fixture_route(fixture *f, const int32_t *counts);
void fixture_spoil_unowned_rows(fixture *f);
uint8_t *fixture_input(const fixture *f, int32_t row);
void *fixture_input_scale(const fixture *f, int32_t row, int32_t group);
void *fixture_weight_scale(const fixture *f, int32_t expert, int32_t block, int32_t group);
uint16_t *fixture_output(const fixture *f, int32_t row);

/* Upload also poisons the output. Download also checks the guard bands. */
void fixture_upload(fixture *f);
void fixture_download(fixture *f);
void fixture_run(fixture *f); /* Upload, run and download. */

/* What the check allows a GPU's sums for a column, as a part of their magnitude. */
double fixture_gpu_error(const fixture *f, int32_t expert, int32_t col);

/* Owned rows are right, no other byte of the output was written, and nothing was clamped. */
void fixture_check(const fixture *f);

/* All of the above, with garbage in the unowned rows. */
void check_gemm(fixture_spec spec);

#endif

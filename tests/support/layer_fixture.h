/* One layer through the vtable, with random operands, guard bands and a check of its own in FP64.
 */
#ifndef MG_TESTS_LAYER_FIXTURE_H
#define MG_TESTS_LAYER_FIXTURE_H

#include "tests/support/checkpoint.h"

typedef enum { ALL_LOCAL, BY_RANGE, BY_MAP } expert_share;

typedef struct {
  moegemm_backend backend;
  moegemm_layer_desc desc; /* Its pins must suit a Hopper GPU. Other devices may drop them. */
  int32_t tokens;          /* Default: desc.max_tokens. */
  const int32_t *counts;   /* Rows of each expert, if masked, or of tokens with a top_k of 1. */
  expert_share share;      /* Otherwise ids are random. Unless ALL_LOCAL, some are foreign or -1. */
  bool biases;
  bool addend;
  bool column_major_scales; /* Of the input and the weights. */
  int32_t scale_spread;     /* Scales differ by up to this many more powers of two. */
  int32_t row_padding;      /* Elements after each row of the input, addend and output. */
  int32_t sm_limit;
  uint64_t seed;
} layer_spec;

enum {
  INPUT,
  INPUT_SCALES,
  INPUT_ORDER,
  ACTIVATION_SCALE,
  W13,
  W13_SCALES,
  W13_BIAS,
  W2,
  W2_SCALES,
  W2_BIAS,
  COUNTS,
  IDS,
  ROUTER_WEIGHTS,
  EXPERT_MAP,
  ADDEND,
  OUTPUT,
  WORKSPACE,
  STATUS,
  LAYER_BUFFERS
};

typedef struct {
  layer_spec spec; /* With every type filled in. */
  moegemm_layer_plan *plan;
  moegemm_layer_info info;
  moegemm_layer_args args; /* For the twins. */
  int32_t rows;            /* Of the input and the output. */
  int32_t slots;           /* Of each row: top_k, or 1 if masked. */
  int32_t *experts;        /* Each slot's local expert, or -1. */
  buffer buffers[LAYER_BUFFERS];
  checkpoint sources[2]; /* What w13 and w2 are packed from, if they are. */
} layer_fixture;

format layer_format(const layer_fixture *f);

/* The input_type with which a layer has nothing to convert. */
moegemm_type layer_operand_type(const moegemm_layer_desc *desc);

bool layer_is_per_tensor(const layer_fixture *f);

/* Drops pins until a Hopper GPU accepts the rest: first the configs, then `fuse`, then `gather`. */
void layer_fit_pins(layer_spec *spec);

layer_fixture *layer_create(layer_spec spec);
void layer_destroy(layer_fixture *f);

/* Replaces the plan by one for the same layer with other pins. */
void layer_replan(layer_fixture *f, moegemm_choice fuse, moegemm_choice gather,
                  const char *w13_config);

/* These change or point to the host's bytes. */
void layer_draw_routing(layer_fixture *f, uint64_t seed);
void layer_set_id(layer_fixture *f, int32_t slot, int64_t id, int32_t local_expert);
void layer_spoil_unused(layer_fixture *f); /* Rows without an expert, and skipped slots' weights. */
void *layer_input_scale(const layer_fixture *f, int32_t row, int32_t group);
uint16_t *layer_output(const layer_fixture *f, int32_t row);

/* Upload also poisons the output. Download also checks the guard bands. */
void layer_upload(layer_fixture *f);
void layer_download(layer_fixture *f);
void layer_run(layer_fixture *f); /* Upload, run and download. */

/* Live rows are right, and no other byte of the output was written. */
void layer_check(const layer_fixture *f);

/* Whether that check would let every value of this live row pass. */
bool layer_row_is_right(const layer_fixture *f, int32_t row);

/* All of the above, with garbage wherever it may be. Nothing may be clamped. */
void check_layer(layer_spec spec);

#endif

/* The one-launch kernel as its launcher sees it. What the host can work out, it does: every 100
 * instructions ahead of the kernel's first load cost 0.3 us. */
#ifndef MG_KERNELS_DECODE_PARAMS_H
#define MG_KERNELS_DECODE_PARAMS_H

#include "kernels/one_launch.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
  MG_DECODE_WARPS = 16,
  MG_ROUND_ITEMS = 256,   /* At most. */
  MG_FITTED_COLS = 256,   /* Inputs that share a power of two. */
  MG_OPERAND_PADDING = 64 /* Bytes after a row of inputs, against bank conflicts. */
};

/* A phase's weights, cut into tiles, and the rows that they multiply. */
typedef struct {
  const uint8_t *weights;
  mg_scales scales;
  mg_matrix inputs;
  uint32_t expert_bytes;
  uint32_t slice_bytes; /* Of an expert, for each CTA to prefetch. */
  uint32_t k;
  uint32_t tile_pitch;  /* Rows from one tile to the next, */
  uint32_t octet_pitch; /* and from a tile's first 8 rows to its other 8. */
  mg_divisor row_tiles;
  mg_divisor scale_rows;
  mg_divisor scale_cols;

  /* Shared memory holds a window of the inputs along k, which is mostly all of them. */
  int32_t window_cols;
  mg_divisor window_steps;
  mg_divisor window_fits; /* Its MG_FITTED_COLS. */
  int32_t row_bytes;      /* In shared memory. */
} mg_tiling;

typedef struct {
  mg_tiling tilings[2]; /* By phase. */
  mg_divisor ctas;
  int32_t round_items;
  int32_t factors_at; /* These are bytes into dynamic shared memory, which starts with inputs. */
  int32_t partials_at;
  char *ledger;
  mg_layer layer;
} mg_decode_params;

typedef struct {
  const void *function; /* It takes (mg_decode_params). */
  int32_t threads;
  int32_t step_k; /* A tile's size along k. */
} mg_decode_entry;

/* `regular_k` is 128 or 64 for bytes whose scales are regular, and change that often. */
mg_decode_entry mg_decode_entry_for(mg_type weights, int32_t regular_k, int32_t tokens);

#ifdef __cplusplus
}
#endif

#endif

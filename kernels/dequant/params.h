/* What the host hands to the dequantizing kernels. */
#ifndef MG_KERNELS_DEQUANT_PARAMS_H
#define MG_KERNELS_DEQUANT_PARAMS_H

#include "kernels/dealing.h"
#include "kernels/dequant/geometry.h"

#include <cuda.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { MG_DEQUANT_TALL_BOX_ROWS = 32 };

typedef struct {
  CUtensorMap plain_weights; /* Its box is a step of a shelf. */
  /* Unless they are gathered. Their boxes are a panel of 8 rows, and a tall one. */
  CUtensorMap tokens[2];
  CUtensorMap output; /* Unless it is activated. */
} mg_dequant_maps;

typedef struct {
  const void *function; /* It takes (mg_deal, mg_dequant_maps). */
  int32_t shared_bytes;
} mg_dequant_entry;

#define MG_DECLARE_ENTRY(name, ...) mg_dequant_entry mg_entry_of_##name(bool is_mxfp8);
MG_DEQUANT_KERNELS(MG_DECLARE_ENTRY)
#undef MG_DECLARE_ENTRY

#ifdef __cplusplus
}
#endif

#endif

/* The sizes that the SIMT GEMM, its launcher and the kernel table agree on. */
#ifndef MG_KERNELS_SIMT_GEOMETRY_H
#define MG_KERNELS_SIMT_GEOMETRY_H

enum {
  MG_SIMT_CAPABILITY = 75, /* The oldest that it is built for. */
  MG_SIMT_TILE = 64,       /* Rows, and columns. */
  MG_SIMT_COHORT = 8,      /* As in mg_tiling. */
  MG_SIMT_THREADS = 256,
  MG_SIMT_CTAS = 2 /* On each SM. */
};

#endif

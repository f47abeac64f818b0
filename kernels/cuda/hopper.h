/* The sizes of Hopper's warp groups and of their matrix instruction. */
#ifndef MG_KERNELS_CUDA_HOPPER_H
#define MG_KERNELS_CUDA_HOPPER_H

enum {
  MG_SM90_CAPABILITY = 90,
  MG_SM90_SHARED_BYTES = 228 << 10, /* Of an SM. */
  MG_GROUP_WARPS = 4,
  MG_GROUP_THREADS = 128,
  MG_WGMMA_M = 64,
  MG_ROW_STEP = 8,    /* wgmma's N comes in these steps, and the swizzle repeats after them. */
  MG_ROW_BYTES = 128, /* Of a row in shared memory: the swizzle's span. */
  MG_STORE_ROWS = 64  /* Of the output's box. */
};

#endif

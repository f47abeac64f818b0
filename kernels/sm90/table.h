/* The Hopper kernels, as data: plans choose from it, and the CUDA build instantiates from it. */
#ifndef MG_KERNELS_SM90_TABLE_H
#define MG_KERNELS_SM90_TABLE_H

#include "kernels/schedule/group_map.h"
#include "scales/numbers.h"

/* A name gives the weights, the scale group if that is under 128 (g), the tile's columns and most
 * rows, and then the CTAs per SM (x) or the K groups (k).
 *
 *  name, weights, scale group, most rows, tall, warp groups along n, along k, k dealing,
 *  CTAs per SM, registers */
#define MG_SM90_E4M3_KERNELS(X)                                                                    \
  X(sm90_e4m3_n128_m280, MG_E4M3, 128, 280, true, 2, 1, MG_BLOCKED, 1, 232)                        \
  X(sm90_e4m3_n64_m128_x2, MG_E4M3, 128, 128, false, 1, 1, MG_BLOCKED, 2, 216)                     \
  X(sm90_e4m3_n64_m64_x3, MG_E4M3, 128, 64, false, 1, 1, MG_BLOCKED, 3, 120)                       \
  X(sm90_e4m3_n64_m32_k2_blocked, MG_E4M3, 128, 32, false, 1, 2, MG_BLOCKED, 1, 232)               \
  X(sm90_e4m3_n64_m32_k2_raked, MG_E4M3, 128, 32, false, 1, 2, MG_RAKED, 1, 232)

#define MG_SM90_INT8_KERNELS(X)                                                                    \
  X(sm90_int8_n128_m280, MG_INT8, 128, 280, true, 2, 1, MG_BLOCKED, 1, 232)                        \
  X(sm90_int8_n64_m128_x2, MG_INT8, 128, 128, false, 1, 1, MG_BLOCKED, 2, 216)                     \
  X(sm90_int8_n64_m32_k2_blocked, MG_INT8, 128, 32, false, 1, 2, MG_BLOCKED, 1, 232)

#define MG_SM90_G64_KERNELS(X)                                                                     \
  X(sm90_e4m3_g64_n128_m256, MG_E4M3, 64, 256, true, 2, 1, MG_BLOCKED, 1, 232)                     \
  X(sm90_e4m3_g64_n64_m64_x2, MG_E4M3, 64, 64, false, 1, 1, MG_BLOCKED, 2, 216)                    \
  X(sm90_int8_g64_n128_m256, MG_INT8, 64, 256, true, 2, 1, MG_BLOCKED, 1, 232)                     \
  X(sm90_int8_g64_n64_m64_x2, MG_INT8, 64, 64, false, 1, 1, MG_BLOCKED, 2, 216)

#define MG_SM90_G32_KERNELS(X)                                                                     \
  X(sm90_e4m3_g32_n128_m192, MG_E4M3, 32, 192, true, 2, 1, MG_BLOCKED, 1, 232)                     \
  X(sm90_e4m3_g32_n64_m64_x2, MG_E4M3, 32, 64, false, 1, 1, MG_BLOCKED, 2, 216)                    \
  X(sm90_int8_g32_n128_m192, MG_INT8, 32, 192, true, 2, 1, MG_BLOCKED, 1, 232)                     \
  X(sm90_int8_g32_n64_m64_x2, MG_INT8, 32, 64, false, 1, 1, MG_BLOCKED, 2, 216)

#define MG_SM90_MXFP4_KERNELS(X)                                                                   \
  X(sm90_mxfp4_n128_m264, MG_MXFP4, 128, 264, true, 2, 1, MG_BLOCKED, 1, 216)                      \
  X(sm90_mxfp4_n128_m160, MG_MXFP4, 128, 160, false, 2, 1, MG_BLOCKED, 1, 232)                     \
  X(sm90_mxfp4_n64_m96_x2, MG_MXFP4, 128, 96, false, 1, 1, MG_BLOCKED, 2, 216)                     \
  X(sm90_mxfp4_n64_m48_x3, MG_MXFP4, 128, 48, false, 1, 1, MG_BLOCKED, 3, 120)                     \
  X(sm90_mxfp4_n128_m32_x2, MG_MXFP4, 128, 32, false, 2, 1, MG_BLOCKED, 2, 96)

#define MG_SM90_MXFP4_FINE_KERNELS(X)                                                              \
  X(sm90_mxfp4_g64_n128_m192, MG_MXFP4, 64, 192, true, 2, 1, MG_BLOCKED, 1, 216)                   \
  X(sm90_mxfp4_g64_n64_m48_x2, MG_MXFP4, 64, 48, false, 1, 1, MG_BLOCKED, 2, 216)                  \
  X(sm90_mxfp4_g32_n128_m192, MG_MXFP4, 32, 192, true, 2, 1, MG_BLOCKED, 1, 216)                   \
  X(sm90_mxfp4_g32_n64_m48_x2, MG_MXFP4, 32, 48, false, 1, 1, MG_BLOCKED, 2, 216)

#define MG_SM90_INT4_KERNELS(X)                                                                    \
  X(sm90_int4_n128_m160, MG_INT4, 128, 160, false, 2, 1, MG_BLOCKED, 1, 232)                       \
  X(sm90_int4_n64_m48_x3, MG_INT4, 128, 48, false, 1, 1, MG_BLOCKED, 3, 120)

/* Each of the lists is compiled on its own. */
#define MG_SM90_KERNELS(X)                                                                         \
  MG_SM90_E4M3_KERNELS(X)                                                                          \
  MG_SM90_INT8_KERNELS(X)                                                                          \
  MG_SM90_G64_KERNELS(X)                                                                           \
  MG_SM90_G32_KERNELS(X)                                                                           \
  MG_SM90_MXFP4_KERNELS(X)                                                                         \
  MG_SM90_MXFP4_FINE_KERNELS(X)                                                                    \
  MG_SM90_INT4_KERNELS(X)

#endif

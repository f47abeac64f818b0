// The one place where the SIMT GEMM multiplies and adds. docs/hook.md says how to hook into it.
#ifndef MG_KERNELS_SIMT_MULTIPLY_ACCUMULATE_CUH
#define MG_KERNELS_SIMT_MULTIPLY_ACCUMULATE_CUH

#include "kernels/cuda/threads.cuh"

// Which product this is. At the edges of a tile, indices may lie past the problem's: those operands
// are zero, and sums past its rows or columns are not stored.
struct MacSite {
  int32_t expert;
  int32_t row; // Of the input. Masked slabs count as one long matrix.
  int32_t col; // Of the output.
  int32_t k;
};

#ifdef MOEGEMM_MAC_HOOK
#include MOEGEMM_MAC_HOOK // Defines mac_hook, with the parameters of multiply_accumulate.
#endif

// Both operands are already scaled. Without a hook, the compiler drops all that computes `site`.
MG_DEVICE float multiply_accumulate([[maybe_unused]] MacSite site, float input, float weight,
                                    float sum) {
#ifdef MOEGEMM_MAC_HOOK
  return mac_hook(site, input, weight, sum);
#else
  return fmaf(input, weight, sum);
#endif
}

#endif

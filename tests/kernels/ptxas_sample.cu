// A kernel that is sound, unless it is compiled with SPILL or SERIALISE. See ptxas.sh.
#include "kernels/cuda/wgmma.cuh"

#ifdef SPILL
constexpr int KEPT = 300; // More than a thread has registers.
#else
constexpr int KEPT = 8;
#endif

__global__ void sample(volatile float *out, uint64_t a, uint64_t b) {
  float kept[KEPT];
#pragma unroll
  for (int i = 0; i < KEPT; i++)
    kept[i] = out[i];
  float product[4] = {};
  wgmma_fence();
  wgmma(product, a, b, 0);
#ifdef SERIALISE
  product[0] += kept[0]; // While the wgmma is in flight.
#endif
  wgmma(product, a, b, 1);
  wgmma_commit();
  wgmma_wait<0>();
  pin_registers<4>(product);
#pragma unroll
  for (int i = 0; i < KEPT; i++)
    out[i] = kept[i] * product[i % 4];
}

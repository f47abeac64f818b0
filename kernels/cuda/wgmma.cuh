// Warp-group matrix instructions, on operands that TMA has laid out with the 128-byte swizzle.
#ifndef MG_KERNELS_CUDA_WGMMA_CUH
#define MG_KERNELS_CUDA_WGMMA_CUH

#include "kernels/cuda/hopper.cuh"
#include "kernels/cuda/hopper.h"

// wgmma(d[N / 2], a, b, accumulate): d[64][N] (+)= a[64][32] * b[N][32], for E4M3 if `d` is of
// floats and INT8 if of integers. `a` is a descriptor, or for E4M3 four registers.
// wgmma_bf16 and wgmma_fp16 take four registers of a[64][16].
// Thread t of the group holds, at d[i], row 16 * (t / 32) + t % 32 / 4 + 8 * (i / 2 % 2) and
// column 8 * (i / 4) + 2 * (t % 4) + i % 2.
#include "wgmma_shapes.cuh"

// Descriptors count addresses in these units.
constexpr uint32_t DESCRIPTOR_UNIT_BYTES = 16;

// Drops the cluster rank, which a shared-memory address holds in its high bits.
MG_DEVICE uint32_t descriptor_units(uint32_t address) {
  return (address & 0x3FFFF) / DESCRIPTOR_UNIT_BYTES;
}

MG_DEVICE uint64_t matrix_descriptor(uint32_t units) {
  constexpr uint64_t SWIZZLE_128B = 1ULL << 62;
  constexpr uint64_t EIGHT_ROWS = MG_ROW_STEP * MG_ROW_BYTES / DESCRIPTOR_UNIT_BYTES;
  return SWIZZLE_128B | EIGHT_ROWS << 32 | units;
}

MG_DEVICE void wgmma_fence() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
MG_DEVICE void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING>
MG_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// The compiler does not know that wgmma is asynchronous. These keep uses of a value on their side
// of the wait or wgmma next to it.
MG_DEVICE void pin_register(float &value) {
  asm volatile("" : "+f"(value)::"memory");
}

template <class Integer>
MG_DEVICE void pin_register(Integer &value) {
  asm volatile("" : "+r"(value)::"memory");
}

template <int COUNT, class T>
MG_DEVICE void pin_registers(T *values) {
#pragma unroll
  for (int i = 0; i < COUNT; i++)
    pin_register(values[i]);
}

// These set values to zero just here. The compiler would do that inside the loop before.
MG_DEVICE void clear_register(float &value) {
  asm volatile("mov.b32 %0, 0;" : "=f"(value));
}

MG_DEVICE void clear_register(uint32_t &value) {
  asm volatile("mov.b32 %0, 0;" : "=r"(value));
}

template <int COUNT, class T>
MG_DEVICE void clear_registers(T *values) {
#pragma unroll
  for (int i = 0; i < COUNT; i++)
    clear_register(values[i]);
}

#endif

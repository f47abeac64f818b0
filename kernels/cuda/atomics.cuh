// Words of global memory through which CTAs hear from one another.
#ifndef MG_KERNELS_CUDA_ATOMICS_CUH
#define MG_KERNELS_CUDA_ATOMICS_CUH

#include "kernels/cuda/threads.cuh"

// Adds one and returns the count before, ordering this thread's accesses on both sides of it.
MG_DEVICE int32_t count_arrival(int32_t *counter) {
  int32_t before = 0;
  asm volatile("atom.acq_rel.gpu.global.add.s32 %0, [%1], 1;"
               : "=r"(before)
               : "l"(counter)
               : "memory");
  return before;
}

MG_DEVICE uint64_t count_arrival(uint64_t *counter) {
  uint64_t before = 0;
  asm volatile("atom.acq_rel.gpu.global.add.u64 %0, [%1], 1;"
               : "=l"(before)
               : "l"(counter)
               : "memory");
  return before;
}

MG_DEVICE uint64_t load_relaxed(const uint64_t *word) {
  uint64_t value = 0;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
}

MG_DEVICE uint64_t compare_and_swap(uint64_t *word, uint64_t expected, uint64_t value) {
  return atomicCAS((unsigned long long *)word, expected, value);
}

#endif

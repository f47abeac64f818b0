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

MG_DEVICE int32_t load_relaxed(const int32_t *word) {
  int32_t value = 0;
  asm volatile("ld.relaxed.gpu.global.s32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  return value;
}

MG_DEVICE void add_relaxed(int32_t *counter, int32_t amount) {
  asm volatile("red.relaxed.gpu.global.add.s32 [%0], %1;" ::"l"(counter), "r"(amount) : "memory");
}

// Makes the relaxed writes that follow it releasing.
MG_DEVICE void release_what_was_written() {
  asm volatile("fence.release.gpu;" ::: "memory");
}

MG_DEVICE uint64_t compare_and_swap(uint64_t *word, uint64_t expected, uint64_t value) {
  return atomicCAS((unsigned long long *)word, expected, value);
}

MG_DEVICE uint64_t exchange(uint64_t *word, uint64_t value) {
  return atomicExch((unsigned long long *)word, value);
}

// After this thread's earlier accesses, and those that it has waited for.
MG_DEVICE void store_releasing(uint64_t *word, uint64_t value) {
  asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

// Comes after a relaxed load that has seen such a store.
MG_DEVICE void acquire_what_was_seen() {
  if constexpr (ARCHITECTURE >= 90)
    asm volatile("fence.acquire.gpu;" ::: "memory");
  else
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
}

MG_DEVICE ulonglong2 load_pair_relaxed(const void *words) {
  ulonglong2 pair;
  asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
               : "=l"(pair.x), "=l"(pair.y)
               : "l"(words)
               : "memory");
  return pair;
}

#endif

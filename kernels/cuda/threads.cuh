// What every GPU kernel needs to know of its threads, and of the kernels around it.
#ifndef MG_KERNELS_CUDA_THREADS_CUH
#define MG_KERNELS_CUDA_THREADS_CUH

#include <stdint.h>

#define MG_DEVICE __device__ __forceinline__

#ifdef __CUDA_ARCH__
constexpr int ARCHITECTURE = __CUDA_ARCH__ / 10; // That the code is compiled for.
#else
constexpr int ARCHITECTURE = 90;
#endif

constexpr uint32_t ALL_LANES = 0xFFFFFFFF;
constexpr int32_t LINE_BYTES = 128; // Of L2.

MG_DEVICE uint32_t lane_id() {
  return threadIdx.x % 32;
}

// Every lane gets the same bits, if `join` commutes.
template <class T, class Join>
MG_DEVICE T across_warp(T value, Join join) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2)
    value = join(value, __shfl_xor_sync(ALL_LANES, value, distance));
  return value;
}

MG_DEVICE int32_t warp_sum(int32_t value) {
#if __CUDA_ARCH__ >= 800
  return (int32_t)__reduce_add_sync(ALL_LANES, (uint32_t)value);
#else
  return across_warp(value, [](int32_t a, int32_t b) { return a + b; });
#endif
}

MG_DEVICE uint32_t warp_max(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(ALL_LANES, value);
#else
  return across_warp(value, [](uint32_t a, uint32_t b) { return a > b ? a : b; });
#endif
}

// Each of the low four nibbles of `selectors` picks a byte of `low` and `high` or, with 8 added,
// eight times its sign. __byte_perm would mask them once more.
MG_DEVICE uint32_t select_bytes(uint32_t low, uint32_t high, uint32_t selectors) {
  asm("prmt.b32 %0, %1, %2, %0;" : "+r"(selectors) : "r"(low), "r"(high));
  return selectors;
}

template <int ID, int THREADS>
MG_DEVICE void named_sync() {
  asm volatile("bar.sync %0, %1;" ::"n"(ID), "n"(THREADS) : "memory");
}

// Counts toward a named_sync without waiting for it.
template <int ID, int THREADS>
MG_DEVICE void named_arrive() {
  asm volatile("bar.arrive %0, %1;" ::"n"(ID), "n"(THREADS) : "memory");
}

MG_DEVICE void prefetch_to_l2(const void *address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Lets L2 drop a line without writing it back. What it held is undefined from then on.
MG_DEVICE void discard_line([[maybe_unused]] const void *line) {
#if __CUDA_ARCH__ >= 800
  asm volatile("discard.global.L2 [%0], 128;" ::"l"(line) : "memory");
#endif
}

// Programmatic dependent launch. Older GPUs are launched without it.
MG_DEVICE void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Comes before reading what was written before this kernel could start, in place of that wait. The
// SM's L1 may hold an older version.
MG_DEVICE void acquire_early() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.acquire.gpu;" ::: "memory");
#endif
}

MG_DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

#endif
